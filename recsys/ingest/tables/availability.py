"""This module reads when each item is available, and to which users."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from recsys.config.mentions import example
from recsys.config.options import nearest
from recsys.errors import InputError
from recsys.frames import to_pandas
from recsys.ingest.columns.cells import as_text, is_number, is_text
from recsys.ingest.columns.matching import expect_a_match
from recsys.ingest.columns.names import ITEM, names, normalize
from recsys.ingest.columns.spec import ColumnSpec, Role, by_names
from recsys.ingest.columns.table import Origin, SourceTable
from recsys.ingest.columns.times import BAD_TIME, EARLIEST, LATEST, NO_TIME
from recsys.ingest.source import Source
from recsys.ingest.tables.rejects import RowStatus
from recsys.ingest.tables.side_tables import SideTable, comparable_text, key_names, open_side_table
from recsys.log import ALWAYS, DAY, NEVER, WHOSE

PERIOD_NAMES = {
    "available_from": names("availablefrom availablesince validfrom"),
    "available_until": names("availableuntil availableto validuntil validto"),
}
"""The two ends of a period of availability have these names in any table."""
_IN_ITS_OWN_TABLE = {
    "available_from": names("startdate datefrom fromdate start from"),
    "available_until": names("enddate dateto todate end until to"),
}
_NO_DATE = r"(?i)^(0|-1|0000-?00-?00.*|-?infinity|(2[1-9]|[3-9]\d)\d\d1231(\d{6})?)$"
"""Systems write "no limit" so. As numbers, 0 and 99991231 would be times in the 1970s."""


def read_periods(ids: pd.Series, rows: RowStatus, zone: str) -> pd.DataFrame:
    """Give the `item_id`, `start` and `end` of each kept row, and reject unreadable dates."""
    table, times = rows.table, []
    for role in PERIOD_NAMES:
        times.append(_read_limit(table, role, zone))
        rows.reject(times[-1] == BAD_TIME, f"unreadable {role}")
    start, end = times
    start[start <= EARLIEST + DAY] = ALWAYS
    end[(end == NO_TIME) | (end >= LATEST - DAY)] = NEVER
    return pd.DataFrame({"item_id": ids, "start": start, "end": end})[rows.kept]


def _read_limit(table: SourceTable, role: str, zone: str) -> np.ndarray:
    if role not in table:
        return np.full(len(table), NO_TIME)
    if is_text(column := table.columns[role]) or is_number(column):
        none = pc.match_substring_regex(as_text(column), _NO_DATE)
        table.columns[role] = pc.if_else(none, pa.scalar(None, column.type), column)
    return table.times(role, zone)


def read_availability(origins: Sequence[Origin], source: Source, events: SourceTable) -> SideTable:
    """Read the periods, and under `WHOSE` each other column, which limits a row to some users."""
    dates = {role: Role(usual + _IN_ITS_OWN_TABLE[role]) for role, usual in PERIOD_NAMES.items()}
    spec = ColumnSpec(by_names(item_id=key_names(events, "item_id", ITEM)), dates, rest=True)
    rows, (ids,) = open_side_table(origins, spec, source, "availability")
    table = rows.table
    rows.reject(ids.among(source.exclude_items), "excluded item", fault=False)
    listed, items = rows.kept, to_pandas(ids.text())
    # A row with an unreadable date opens nothing. Without it, its item would be open to all.
    closed = pd.DataFrame({"item_id": items, "start": NEVER, "end": NEVER})
    frame = pd.concat([read_periods(items, rows, source.zone), closed[listed & ~rows.kept]])
    for name in [name for name in table.roles if name not in ("item_id", *PERIOD_NAMES)]:
        cells = comparable_text(to_pandas(table.text(name))[listed])
        frame[WHOSE + name] = cells.mask(cells.isin(["null", "\\n"]), "")
    return SideTable(frame, rows)


def match_to_log(given: SideTable, log_items: pd.Series, users: pd.DataFrame) -> pd.DataFrame:
    """Give the rows of availability, with the names that the users' table has for its columns.

    A table that fits no user or no item stops the run, since it would silently empty every list or
    change none.
    """
    rows, place = given.frame, given.rows.table.name
    if len(rows):
        expect_a_match(place, "item", rows.item_id.drop_duplicates(), log_items, "the log")
    user_columns = {normalize(name): name for name in users}
    for column in [name for name in rows if name.startswith(WHOSE)]:
        header = column.removeprefix(WHOSE)
        if (name := header if header in users else user_columns.get(normalize(header))) is None:
            raise InputError(
                f'{place}: its column "{header}" would limit a row to some users, and the users\' '
                f"table has no such column. Remove it, add it to source.users or, if it holds the "
                "dates, name it in source.availability_columns. "
                f"{nearest(header, [*users])}"
            )
        if pd.api.types.is_numeric_dtype(users[name]):
            numbers = pd.to_numeric(rows[column].str.replace(",", "."), errors="coerce")
            rows = rows.assign(
                **{column: comparable_text(numbers).mask(numbers.isna(), rows[column])}
            )
        named, held = set(rows[column].unique()) - {""}, set(comparable_text(users[name]).unique())
        given.notes.extend(_check_values(named, held, name, place))
        rows = rows.rename(columns={column: WHOSE + name})
    return rows


def _check_values(named: set[str], held: set[str], name: str, place: str) -> list[str]:
    """Note the `named` values that no user holds, or stop if they cannot be meant so."""
    if not (unmatched := sorted(named - held)):
        return []
    noun = name.removesuffix("_id")
    for value in unmatched:
        if value in ("all", "any", "*") or held & {*re.split(r"\s*[|,;]\s*", value)} - {""}:
            raise InputError(
                f'{place}: no user has the {name} "{example(value, noun)}". Write a row for each '
                "value, or leave the cell empty for everyone."
            )
    asked, had = example(unmatched[0], noun), example(max(held), noun)
    if not named & held:
        raise InputError(
            f'{place}: no user has any {name} that it names, such as "{asked}". Theirs '
            f'look like "{had}". Write them in the same way in both.'
        )
    return [
        f'{place}: no user has {len(unmatched):,} of its values of {name}, such as "{asked}", so '
        "their rows make nothing available."
    ]
