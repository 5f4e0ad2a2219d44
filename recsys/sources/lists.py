"""Lists made elsewhere: a row for each place or for each list, in any table or a TREC run."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field, field_validator, model_validator

from recsys.errors import InputError
from recsys.options import Location, Options
from recsys.sources.cells import ROUNDED, Coded
from recsys.sources.columns import TIME, UNUSED, USER, Wanted, names
from recsys.sources.lists_cells import ITEMS, read_entries
from recsys.sources.lists_trec import RUN, read_trec
from recsys.sources.locate import find_files
from recsys.sources.source import Dialect
from recsys.sources.table import Origin, Table, read_table
from recsys.sources.times import BAD_TIME

USERS = (*USER, "qid", "queryid", "query", "topic")
MOST_RANK = 10**6
_ORDER = {
    "rank": names("rank position pos ranking slot rang order *rank *position"),
    "score": names("score prediction predictedrating pred probability relevance rating *score"),
}
_OFFLINE = {"context": names("context pivot")}
_ONLINE = {
    "timestamp": ("servedat", "shownat", *TIME),
    "variant": names("variant arm treatment bucket abgroup group *variant"),
    "list_id": names("listid requestid recommendationid slateid"),
}


class ListColumns(Options):
    """The headers of columns that are not recognised. "none" leaves a recognised column unused."""

    user_id: str | None = None
    """Whom the list is for."""
    item_id: str | None = None
    """The item, or the whole list of items."""
    rank: str | None = None
    """The item's place, from 1 or from 0."""
    score: str | None = None
    """Higher comes first. It is used only if there is no rank."""
    context: str | None = None
    """The context that the list was made for."""
    timestamp: str | None = None
    """When production served the list."""
    variant: str | None = None
    """Which of production's variants served it."""
    list_id: str | None = None
    """What tells production's lists apart, if user and time do not."""


class ListFormat(Dialect):
    """How a file of lists is written."""

    columns: ListColumns = Field(default_factory=ListColumns)
    """The headers of columns that are not recognised."""


class ListFile(ListFormat):
    path: Location
    """A file, a folder or a glob."""

    @model_validator(mode="before")
    @classmethod
    def _from_location(cls, given: Any) -> Any:
        return {"path": given} if isinstance(given, str) else given

    @field_validator("path")
    @classmethod
    def _local(cls, path: str) -> str:
        if "://" in path:
            raise ValueError("lists are read from this machine. Download them first.")
        return path

    def files(self) -> list[Path]:
        return find_files(self.path, Path())


@dataclass(frozen=True, eq=False)
class Listed:
    name: str
    lists: pd.DataFrame
    """A row for each: `user_id`, and where given `context`, `variant`, `list_id` and `time`."""
    places: pd.DataFrame
    """`list` (a row of `lists`), `place` (from 0) and `item_id` (categorical), in that order."""
    notes: list[str]

    def where(self, chosen: np.ndarray) -> "Listed":
        """Only some of the lists."""
        places = self.places[chosen[self.places.list]]
        places = places.assign(list=(np.cumsum(chosen) - 1)[places.list])
        return replace(self, lists=self.lists[chosen].reset_index(drop=True), places=places)


def read_lists(
    origins: Sequence[Origin], form: ListFormat, section: str, zone: str | None = None
) -> Listed:
    """Messages put `section` before an option of `form`. With a `zone`, lists need a time."""
    try:
        return _read(origins, form, zone)
    except InputError as error:
        raise InputError(re.sub(r"(?<= )source\.(?=\w)", section, str(error))) from None


def _read(origins: Sequence[Origin], form: ListFormat, zone: str | None) -> Listed:
    runs = [read_trec(origin, RUN) for origin in origins]
    trec = all(run is not None for run in runs)
    table = read_table(runs if trec else origins, _wanted(form, zone), form, "lists")
    if trec:
        table = replace(table, files=[Path(origin).name for origin in origins])
    user, (item, rows) = table.ids("user_id"), read_entries(table)
    whole = rows is not None
    rows = np.arange(len(table)) if rows is None else rows
    real = ~user.among(["", table.headers["user_id"]])
    filled = ~item.among([""])
    _refuse(table, table.malformed(), "is malformed")
    _refuse(table, user.among([""])[rows] & filled, "has no user id", rows)
    rounded = user.matching(ROUNDED)[rows] | item.matching(ROUNDED)
    _refuse(table, rounded, "has an id that was rounded by a spreadsheet or a float", rows)
    lists, number = _lists(table, user, real, zone)
    kept = filled & real[rows]
    if not kept.any():
        raise InputError(f"{table.name}: it holds no list.")
    notes, items = list(table.notes), _categorical(item)
    if whole:
        rank, score = np.arange(len(rows)) - np.searchsorted(rows, rows) + 1.0, None
    else:
        rank, score = _order(table, kept, number, notes)
    # trec_eval puts the greater id first among equal scores.
    entries = {"list": number[rows], "key": -score if rank is None else rank, "item": items.codes}
    places = _sorted(pa.table(entries).filter(kept), "descending" if trec else "ascending")
    place = _places(places, rank is not None, lists, table.name, notes)
    item_id = pd.Categorical.from_codes(places.item, dtype=items.dtype)
    return Listed(table.name, lists, places[["list"]].assign(place=place, item_id=item_id), notes)


def _wanted(form: ListFormat, zone: str | None) -> Wanted:
    named = form.columns.model_dump(exclude_none=True)
    required, optional = (
        {"user_id": USERS, "item_id": ITEMS},
        _ORDER | (_ONLINE if zone else _OFFLINE),
    )
    if zone:
        required["timestamp"] = optional.pop("timestamp")
    # A column that is named must be there, under that name and no other.
    for role in [*required, *optional]:
        if named.get(role, UNUSED) != UNUSED:
            required[role] = ("\0",)
            optional.pop(role, None)
    return Wanted(required, optional, named)


def _refuse(table: Table, bad: np.ndarray, cause: str, rows: np.ndarray | None = None) -> None:
    """Leaving a row out would move the items after it up, so no row is ever left out."""
    if (at := np.flatnonzero(bad)).size:
        file, row = table.whereabouts(at[:1] if rows is None else rows[at[:1]]).iloc[0]
        others = f", like {len(at) - 1:,} more" if len(at) > 1 else ""
        raise InputError(f"{file}: row {row} {cause}{others}. Mend or remove it.")


def _categorical(cells: Coded) -> pd.Categorical:
    """With the categories sorted as text."""
    codes, values = pd.factorize(cells.values.to_pandas(), sort=True)
    return pd.Categorical.from_codes(codes.astype(np.int32)[cells.codes], values, validate=False)


def _lists(
    table: Table, user: Coded, real: np.ndarray, zone: str | None
) -> tuple[pd.DataFrame, np.ndarray]:
    """A row for each list, and the list of each of the table's rows."""
    rows = pd.DataFrame({"user_id": _categorical(user)})
    for role in ("context", "variant", "list_id"):
        if role in table:
            cells = table.ids(role)
            _refuse(table, cells.among([""]) & real, f"has no {role}")
            rows[role] = _categorical(cells)
    keys = list(rows)
    if zone:
        rows["time"] = table.times("timestamp", zone)
        _refuse(table, (rows.time.to_numpy() <= BAD_TIME) & real, "has no readable time")
        keys += [] if "list_id" in table else ["time"]
    grouped = rows[real].groupby(keys, observed=True, as_index=False)
    number = np.full(len(rows), -1)
    number[real] = grouped.ngroup()
    lists = grouped.min() if len(keys) < rows.shape[1] else grouped.size().drop(columns="size")
    return lists.astype({key: "str" for key in keys if key != "time"}), number


def _order(
    table: Table, kept: np.ndarray, number: np.ndarray, notes: list[str]
) -> tuple[np.ndarray | None, np.ndarray | None]:
    """Each row's rank, or else its score."""
    if "rank" in table:
        rank = table.numbers("rank")
        whole = (rank >= 0) & (rank <= MOST_RANK) & (rank == np.round(rank))
        _refuse(table, kept & ~whole, f"has a rank that is no whole number up to {MOST_RANK:,}")
        return rank, None
    if "score" in table:
        score = table.numbers("score")
        _refuse(table, kept & ~(score < np.inf), "has a score that is not a number")
        return None, score
    unused = (
        f" If one of {', '.join(table.unused[:12])} gives it, name it in columns.rank."
        if table.unused
        else ""
    )
    notes.append(f"{table.name} has no rank or score, so its rows give the order.{unused}")
    return pd.Series(number).groupby(number).cumcount().to_numpy() + 1.0, None


def _sorted(entries: pa.Table, ties: str) -> pd.DataFrame:
    """In order, with equal rows counted once."""
    keys = [("list", "ascending"), ("key", "ascending"), ("item", ties)]
    places = entries.take(pc.sort_indices(entries, keys)).to_pandas()
    again = np.logical_and.reduce([_same_as_before(places[name]) for name in places])
    return places[~again].reset_index(drop=True) if again.any() else places


def _same_as_before(column: pd.Series) -> np.ndarray:
    values = column.to_numpy()
    return np.r_[False, values[1:] == values[:-1]]


def _places(
    places: pd.DataFrame, ranked: bool, lists: pd.DataFrame, name: str, notes: list[str]
) -> np.ndarray:
    """A rank is a place, so a gap in the ranks is an empty place."""
    follows, rows = _same_as_before(places.list), np.arange(len(places))
    in_turn = rows - np.maximum.accumulate(np.where(follows, 0, rows))
    if not ranked:
        return in_turn
    if (tied := follows & _same_as_before(places.key)).any():
        user, rank = lists.user_id[places.list[tied.argmax()]], places.key[tied.argmax()]
        column = "list_id" if "time" in lists else "context"
        raise InputError(
            f'{name}: user "{user}" has two items at rank {rank:g}. If these are two lists, tell '
            f"them apart by a column called {column}, or give each model its own file."
        )
    place = (places.key - min(places.key.min(), 1)).to_numpy(np.int64)
    if "time" in lists and np.mean(place[~follows] > 0) > 0.5:
        raise InputError(
            f"{name}: most lists have no first place. The rows of one list must have the same "
            "time, or the same value in a column called list_id."
        )
    if gaps := places.list[place != in_turn].nunique():
        notes.append(f"{name}: {gaps:,} lists skip a rank, which counts as an empty place.")
    return place
