"""The tables beside the events: users, links, and what they have in common with the catalogue."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa

from recsys.ingest.columns.cells import ABSENT, EncodedColumn, as_text
from recsys.ingest.columns.names import TIME, USER, Names, plain, without_type
from recsys.ingest.columns.rows import RowStatus
from recsys.ingest.columns.spec import UNUSED, ColumnSpec, by_names
from recsys.ingest.columns.table import Origin, SourceTable
from recsys.ingest.columns.times import BAD_TIME, NO_TIME
from recsys.ingest.files.reader import read_table
from recsys.ingest.source import Source
from recsys.ingest.tables.sampling import rows_in_sample
from recsys.log import ALWAYS

_FOLLOWER = ("followerid", "follower", "sourceid", "source", "truster")
_SCOUT = "scoutid scout followeeid followee followedid following friendid friend targetid target"


@dataclass(frozen=True)
class SideTable:
    frame: pd.DataFrame
    rows: RowStatus
    notes: list[str]
    availability: pd.DataFrame | None = None
    """A catalogue's `item_id`, `start` and `end`, with every row of an item."""
    releases: pd.DataFrame | None = None
    """A catalogue's `item_id`, and the `time` from which it is surely out."""


def side_table(
    origins: Sequence[Origin], wanted: ColumnSpec, source: Source, name: str
) -> tuple[RowStatus, list[EncodedColumn]]:
    """A table's rows and its required ids. The options for the events' layout do not apply."""
    shared = source.columns.model_dump(exclude_none=True)
    wanted = replace(
        wanted,
        named={**getattr(source, f"{name}_columns").model_dump(exclude_none=True), **wanted.named},
        hints={
            role: one for role, one in shared.items() if one != UNUSED or role in wanted.optional
        },
        option=f"source.{name}_columns",
    )
    dialect = source.model_copy(update={"header": [], "sheets": [], "delimiter": None})
    table = read_table(origins, wanted, dialect, name)
    rows = RowStatus(table, name)
    ids = [table.ids(role) for role in wanted.required]
    empty = np.logical_and.reduce([each.among([""]) for each in ids])
    for column in table.columns.values():
        if empty.any() and column.type != pa.bool_():
            empty[empty] = np.array(as_text(column.filter(empty))) == ""
    rows.skip(empty)
    for role, each in zip(wanted.required, ids, strict=True):
        rows.reject(each.among([table.headers[role]]), "repeated header", fault=False)
        rows.reject_bad_ids(each, role)
    return rows, ids


def _keep_sampled(rows: RowStatus, people: list[EncodedColumn], source: Source) -> None:
    """Someone outside the sample would pass for a user with no events."""
    if source.sample < 1:
        for ids in people:
            rows.sample(rows_in_sample(ids, source.sample))


def own_id(events: SourceTable | None, role: str, usual: Names) -> Names:
    """The names of a table's key. In a table of tracks, `id` is likelier than `artist_id`."""
    in_the_log = role if events is None else events.headers.get(role, role)
    return plain(in_the_log), plain(role), "id", *usual


def one_row_each(frame: pd.DataFrame, name: str, notes: list[str]) -> pd.DataFrame:
    """Of several rows for one id the fullest stands, whatever their order."""
    key = frame.columns[0]
    if frame[key].is_unique:
        return frame
    frame = frame.drop_duplicates()
    gaps = (frame.isna() | frame.isin([""])).sum(axis=1)
    by_content = frame.sort_values(list(frame.columns)).index
    frame = frame.loc[gaps[by_content].sort_values(kind="stable").index]
    if len(clashes := frame[key][frame[key].duplicated()].unique()):
        example = f', such as "{clashes[0]}",' if key == "item_id" else ""
        notes.append(
            f"{name}: {len(clashes):,} ids{example} have rows that disagree. "
            "The fullest row of each is used."
        )
    return frame.drop_duplicates(key)


def read_users(origins: Sequence[Origin], source: Source, events: SourceTable) -> SideTable:
    wanted = ColumnSpec(by_names(user_id=own_id(events, "user_id", USER)), rest=True)
    rows, (ids,) = side_table(origins, wanted, source, "users")
    _keep_sampled(rows, [ids], source)
    table, notes = rows.table, list(rows.table.notes)
    users = pd.DataFrame({"user_id": ids.text().to_pandas()})[rows.kept]
    for name in [name for name in table.headers if name != "user_id"]:
        label, text = without_type(name), table.text(name).to_pandas()[rows.kept]
        users[name if label in users else label] = typed_attribute(text)
    return SideTable(one_row_each(users, table.name, notes), rows, notes)


def typed_attribute(text: pd.Series) -> pd.Series:
    """Numbers if every value is plainly one (a postcode with a leading zero is not), else text."""
    text = text.where(text != "")
    known = text[~text.str.lower().isin(ABSENT)].dropna()
    if known.empty or not known.str.fullmatch(r"-?(0|[1-9]\d{0,14})(\.\d+|,\d\d?)?").all():
        return text
    numbers = known.str.replace(",", ".").astype(float).reindex(text.index)
    return numbers.astype("Int64") if (numbers.dropna() % 1 == 0).all() else numbers


def as_compared(values: pd.Series) -> pd.Series:
    """Text in which FR is fr and 33.0 is 33, and an unknown value is empty."""
    text = values.astype("str").fillna("").str.lower()
    return text.str.replace(r"^(-?\d+)[.,]0+$", r"\1", regex=True)


def read_links(origins: Sequence[Origin], source: Source, events: SourceTable) -> SideTable:
    required = {
        "scout_id": tuple(_SCOUT.split()),
        "user_id": (*_FOLLOWER, plain(events.user_header), *USER),
    }
    wanted = ColumnSpec(by_names(**required), by_names(first_seen=("firstseen", "since", *TIME)))
    rows, (scout, user) = side_table(origins, wanted, source, "links")
    _keep_sampled(rows, [scout, user], source)
    table = rows.table
    time = np.full(len(table), NO_TIME)
    if "first_seen" in table:
        time = table.times("first_seen", source.zone)
    rows.reject(time == BAD_TIME, "unreadable time")
    links = pd.DataFrame(
        {
            "user_id": user.text().to_pandas(),
            "scout_id": scout.text().to_pandas(),
            "time": np.where(time == NO_TIME, ALWAYS, time),
        }
    )
    first = links[rows.kept].groupby(["user_id", "scout_id"], as_index=False).time.min()
    return SideTable(first, rows, list(table.notes))
