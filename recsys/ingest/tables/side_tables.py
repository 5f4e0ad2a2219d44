"""This module reads the users, the links and the availability of items.

These and the catalogue are the side tables, which all begin with `open_side_table`.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from recsys.config.mentions import example
from recsys.config.options import nearest
from recsys.errors import InputError
from recsys.frames import STRING, to_pandas
from recsys.ingest.columns.cells import MISSING_VALUES, EncodedColumn, as_text, is_number, is_text
from recsys.ingest.columns.matching import expect_a_match
from recsys.ingest.columns.names import ITEM, TIME, USER, Names, names, normalize, without_type
from recsys.ingest.columns.spec import UNUSED, ColumnSpec, Role, by_names
from recsys.ingest.columns.table import Origin, SourceTable
from recsys.ingest.columns.times import BAD_TIME, EARLIEST, LATEST, NO_TIME
from recsys.ingest.files.reader import read_table
from recsys.ingest.source import Source
from recsys.ingest.tables.rejects import RowStatus
from recsys.ingest.tables.sampling import rows_in_sample
from recsys.log import ALWAYS, DAY, NEVER, WHOSE

_FOLLOWER = ("followerid", "follower", "sourceid", "source", "truster")
_SCOUT = names(
    "scoutid scout followeeid followee followedid following friendid friend targetid target"
)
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


@dataclass(frozen=True)
class SideTable:
    """A side table holds the parsed rows of a table beside the events, with ids still as text."""

    frame: pd.DataFrame
    """These are the rows that are kept."""
    rows: RowStatus
    availability: pd.DataFrame | None = None
    """A catalogue with dates has an `item_id`, `start` and `end` here for each of its rows."""
    releases: pd.DataFrame | None = None
    """A catalogue has each dated `item_id` here, with the `time` from which it is surely out."""
    vectors: np.ndarray | None = None
    """A table of vectors has one here for each row of `frame`: rows × numbers, as float32."""

    @property
    def notes(self) -> list[str]:
        return self.rows.table.notes


def open_side_table(
    origins: Sequence[Origin], spec: ColumnSpec, source: Source, name: str
) -> tuple[RowStatus, list[EncodedColumn]]:
    """Read a side table, reject its rows with bad ids, and give its required columns of ids.

    Excluded items are left out, and so are people outside the sample, who would pass for users with
    no events. The options for the events' layout, such as `source.header`, do not apply.
    """
    named = getattr(source, f"{name}_columns").model_dump(exclude_none=True)
    shared = source.columns.model_dump(exclude_none=True)
    hints = {role: one for role, one in shared.items() if one != UNUSED or role in spec.optional}
    spec = replace(spec, named=named, hints=hints, option=f"source.{name}_columns")
    dialect = source.model_copy(update={"header": [], "sheets": [], "delimiter": None})
    table = read_table(origins, spec, dialect, name)
    rows = RowStatus(table, name)
    ids = [table.ids(role) for role in spec.required]
    empty = np.logical_and.reduce([each.among([""]) for each in ids])
    for column in table.columns.values():
        if empty.any() and column.type != pa.bool_():
            empty[empty] = np.array(as_text(column.filter(empty))) == ""
    rows.skip(empty)
    for role, each in zip(spec.required, ids, strict=True):
        rows.reject(each.among([table.headers[role]]), "repeated header", fault=False)
        rows.reject_bad_ids(each, role)
    for role, each in zip(spec.required, ids, strict=True):
        if role == "item_id":
            rows.reject(each.among(each.spelt(source.exclude_items)), "excluded item", fault=False)
        elif source.sample < 1:
            rows.sample(rows_in_sample(each, source.sample))
    return rows, ids


def key_names(events: SourceTable | None, role: str, usual: Names) -> Names:
    """Give the names of a table's key. In a table of tracks, `id` is likelier than `artist_id`."""
    in_the_log = role if events is None else events.headers.get(role, role)
    return normalize(in_the_log), normalize(role), "id", *usual


def one_row_each(frame: pd.DataFrame, table: SourceTable) -> pd.DataFrame:
    """Keep the fullest row of each id in the first column, whatever the order of the rows."""
    key = frame.columns[0]
    if frame[key].is_unique:
        return frame
    frame = frame.drop_duplicates()
    gaps = (frame.isna() | frame.eq("")).sum(axis=1)
    by_content = frame.sort_values(list(frame.columns)).index
    frame = frame.loc[gaps[by_content].sort_values(kind="stable").index]
    if len(clashes := frame[key][frame[key].duplicated()].unique()):
        example = f', such as "{clashes[0]}",' if key == "item_id" else ""
        table.notes.append(
            f"{table.name}: {len(clashes):,} ids{example} have rows that disagree. "
            "The fullest row of each is used."
        )
    return frame.drop_duplicates(key)


def read_users(origins: Sequence[Origin], source: Source, events: SourceTable) -> SideTable:
    """Read `user_id`, and every other column as an attribute."""
    spec = ColumnSpec(by_names(user_id=key_names(events, "user_id", USER)), rest=True)
    rows, (ids,) = open_side_table(origins, spec, source, "users")
    table = rows.table
    users = pd.DataFrame({"user_id": to_pandas(ids.text())})[rows.kept]
    for name in [name for name in table.roles if name != "user_id"]:
        label, text = without_type(name), to_pandas(table.text(name))[rows.kept]
        users[name if label in users else label] = typed_attribute(text)
    return SideTable(one_row_each(users, table), rows)


def typed_attribute(text: pd.Series) -> pd.Series:
    """Give numbers if every value is plainly one, or else text. The postcode 01000 is text."""
    text = text.where(text != "")
    known = text[~text.str.lower().isin(MISSING_VALUES)].dropna()
    if known.empty or not known.str.fullmatch(r"-?(0|[1-9]\d{0,14})(\.\d+|,\d\d?)?").all():
        return text
    numbers = known.str.replace(",", ".").astype(float).reindex(text.index)
    return numbers.astype("Int64") if (numbers.dropna() % 1 == 0).all() else numbers


def comparable_text(values: pd.Series) -> pd.Series:
    """Give text for comparing, in which FR is fr, 33.0 is 33 and an unknown value is empty."""
    text = values.astype(STRING).fillna("").str.lower()
    return text.str.replace(r"^(-?\d+)[.,]0+$", r"\1", regex=True)


def read_links(origins: Sequence[Origin], source: Source, events: SourceTable) -> SideTable:
    """Read who follows whom: `user_id`, `scout_id`, and the `time` when that was first seen."""
    required = by_names(scout_id=_SCOUT, user_id=(*_FOLLOWER, normalize(events.user_header), *USER))
    spec = ColumnSpec(required, by_names(first_seen=("firstseen", "since", *TIME)))
    rows, (scout, user) = open_side_table(origins, spec, source, "links")
    table = rows.table
    time = np.full(len(table), NO_TIME)
    if "first_seen" in table:
        time = table.times("first_seen", source.zone)
    rows.reject(time == BAD_TIME, "unreadable time")
    time = np.where(time == NO_TIME, ALWAYS, time)
    links = to_pandas(pa.table({"user_id": user.text(), "scout_id": scout.text(), "time": time}))
    first = links[rows.kept].groupby(["user_id", "scout_id"], as_index=False).time.min()
    return SideTable(first, rows)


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
                "table has no such column. Remove it, add it to source.users or, if it holds the "
                "dates, name it in source.availability_columns. "
                f"{nearest(header, [*users])}"
            )
        if pd.api.types.is_numeric_dtype(users[name]):
            numbers = pd.to_numeric(rows[column].str.replace(",", "."), errors="coerce")
            cells = comparable_text(numbers).mask(numbers.isna(), rows[column])
            rows = rows.assign(**{column: cells})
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
