"""When each item can be had, and by whom."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from recsys.config.mentions import example
from recsys.config.options import nearest
from recsys.errors import InputError
from recsys.ingest.columns.cells import as_text, is_number, is_text
from recsys.ingest.columns.matching import expect_a_match
from recsys.ingest.columns.names import ITEM, names, plain
from recsys.ingest.columns.rows import RowStatus
from recsys.ingest.columns.spec import ColumnSpec, by_names
from recsys.ingest.columns.table import Origin, SourceTable
from recsys.ingest.columns.times import BAD_TIME, EARLIEST, LATEST, NO_TIME
from recsys.ingest.source import Source
from recsys.ingest.tables.side_tables import SideTable, as_compared, own_id, side_table
from recsys.log import ALWAYS, DAY, NEVER, WHOSE

DATES = {
    "available_from": "availablefrom availablesince validfrom",
    "available_until": "availableuntil availableto validuntil validto",
}
_IN_ITS_OWN_TABLE = {
    "available_from": "startdate datefrom fromdate start from",
    "available_until": "enddate dateto todate end until to",
}
_NO_DATE = r"(?i)^(0|-1|0000-?00-?00.*|-?infinity|(2[1-9]|[3-9]\d)\d\d1231(\d{6})?)$"
"""How systems write "no limit". As numbers, 0 and 99991231 would be times in the 1970s."""


def read_dates(ids: pd.Series, rows: RowStatus, zone: str) -> pd.DataFrame:
    """`item_id`, `start` and `end` of each row that is kept."""
    table, times = rows.table, []
    for role in DATES:
        times.append(_limits(table, role, zone))
        rows.reject(times[-1] == BAD_TIME, f"unreadable {role}")
    start, end = times
    start[start <= EARLIEST + DAY] = ALWAYS
    end[(end == NO_TIME) | (end >= LATEST - DAY)] = NEVER
    return pd.DataFrame({"item_id": ids, "start": start, "end": end})[rows.kept]


def _limits(table: SourceTable, role: str, zone: str) -> np.ndarray:
    if role not in table:
        return np.full(len(table), NO_TIME)
    if is_text(column := table.columns[role]) or is_number(column):
        none = pc.match_substring_regex(as_text(column), _NO_DATE)
        table.columns[role] = pc.if_else(none, pa.scalar(None, column.type), column)
    return table.times(role, zone)


def read_availability(origins: Sequence[Origin], source: Source, events: SourceTable) -> SideTable:
    """The dates, and under `WHOSE` each other column, which limits a row to some users."""
    dates = by_names(**{role: names(f"{DATES[role]} {_IN_ITS_OWN_TABLE[role]}") for role in DATES})
    wanted = ColumnSpec(by_names(item_id=own_id(events, "item_id", ITEM)), dates, rest=True)
    rows, (ids,) = side_table(origins, wanted, source, "availability")
    table = rows.table
    rows.reject(ids.among(source.exclude_items), "excluded item", fault=False)
    listed, items = rows.kept, ids.text().to_pandas()
    # A row with an unreadable date opens nothing. Without it, its item would be open to all.
    closed = pd.DataFrame({"item_id": items, "start": NEVER, "end": NEVER})
    frame = pd.concat([read_dates(items, rows, source.zone), closed[listed & ~rows.kept]])
    for name in [name for name in table.headers if name not in ("item_id", *DATES)]:
        cells = as_compared(table.text(name).to_pandas()[listed])
        frame[WHOSE + name] = cells.mask(cells.isin(["null", "\\n"]), "")
    return SideTable(frame, rows, list(table.notes))


def matched(given: SideTable, log_items: pd.Series, users: pd.DataFrame) -> pd.DataFrame:
    """Its rows under the users' own names for their columns.

    A table that fits nobody, or no item, would silently empty every list or change none.
    """
    rows, place = given.frame, given.rows.table.name
    if len(rows):
        expect_a_match(place, "item", rows.item_id.drop_duplicates(), log_items, "the log")
    theirs = {plain(name): name for name in users}
    for column in [name for name in rows if name.startswith(WHOSE)]:
        header = column.removeprefix(WHOSE)
        if (name := header if header in users else theirs.get(plain(header))) is None:
            raise InputError(
                f'{place}: its column "{header}" would limit a row to some users, and the users\' '
                f"table has no such column. Remove it, add it to source.users or, if it holds the "
                "dates, name it in source.availability_columns. "
                f"{nearest(header, [*users])}"
            )
        if pd.api.types.is_numeric_dtype(users[name]):
            numbers = pd.to_numeric(rows[column].str.replace(",", "."), errors="coerce")
            rows = rows.assign(**{column: as_compared(numbers).mask(numbers.isna(), rows[column])})
        named, held = set(rows[column].unique()) - {""}, set(as_compared(users[name]).unique())
        given.notes.extend(_unmet(named, held, name, place))
        rows = rows.rename(columns={column: WHOSE + name})
    return rows


def _unmet(named: set[str], held: set[str], name: str, place: str) -> list[str]:
    """A note on the values that no user has, or an error if they cannot be meant so."""
    if not (unmet := sorted(named - held)):
        return []
    noun = name.removesuffix("_id")
    for value in unmet:
        if value in ("all", "any", "*") or held & {*re.split(r"\s*[|,;]\s*", value)} - {""}:
            raise InputError(
                f'{place}: no user has the {name} "{example(value, noun)}". Write a row for each '
                "value, or leave the cell empty for everyone."
            )
    asked, had = example(unmet[0], noun), example(max(held), noun)
    if not named & held:
        raise InputError(
            f'{place}: no user has any {name} that it names, such as "{asked}". Theirs '
            f'look like "{had}". Write them in the same way in both.'
        )
    return [
        f'{place}: no user has {len(unmet):,} of its values of {name}, such as "{asked}", so '
        "their rows make nothing available."
    ]
