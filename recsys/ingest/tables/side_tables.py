"""This module reads the users and the links, and holds what all side tables have in common.

A side table is any table beside the events: the catalogue, users, links or availability.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa

from recsys.frames import STRING, to_pandas
from recsys.ingest.columns.cells import MISSING_VALUES, EncodedColumn, as_text
from recsys.ingest.columns.names import TIME, USER, Names, names, normalize, without_type
from recsys.ingest.columns.spec import UNUSED, ColumnSpec, by_names
from recsys.ingest.columns.table import Origin, SourceTable
from recsys.ingest.columns.times import BAD_TIME, NO_TIME
from recsys.ingest.files.reader import read_table
from recsys.ingest.source import Source
from recsys.ingest.tables.rejects import RowStatus
from recsys.ingest.tables.sampling import rows_in_sample
from recsys.log import ALWAYS

_FOLLOWER = ("followerid", "follower", "sourceid", "source", "truster")
_SCOUT = names(
    "scoutid scout followeeid followee followedid following friendid friend targetid target"
)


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

    @property
    def notes(self) -> list[str]:
        return self.rows.table.notes


def open_side_table(
    origins: Sequence[Origin], spec: ColumnSpec, source: Source, name: str
) -> tuple[RowStatus, list[EncodedColumn]]:
    """Read a side table, reject its rows with bad ids, and give its required columns of ids.

    The options for the events' layout, such as `source.header`, do not apply.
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
    return rows, ids


def _keep_sampled(rows: RowStatus, people: list[EncodedColumn], source: Source) -> None:
    """Leave out people outside the sample, who would pass for users with no events."""
    if source.sample < 1:
        for ids in people:
            rows.sample(rows_in_sample(ids, source.sample))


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
    _keep_sampled(rows, [ids], source)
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
    _keep_sampled(rows, [scout, user], source)
    table = rows.table
    time = np.full(len(table), NO_TIME)
    if "first_seen" in table:
        time = table.times("first_seen", source.zone)
    rows.reject(time == BAD_TIME, "unreadable time")
    time = np.where(time == NO_TIME, ALWAYS, time)
    links = to_pandas(pa.table({"user_id": user.text(), "scout_id": scout.text(), "time": time}))
    first = links[rows.kept].groupby(["user_id", "scout_id"], as_index=False).time.min()
    return SideTable(first, rows)
