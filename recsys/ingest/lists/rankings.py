"""`read_lists` turns lists that were made elsewhere into `Rankings`.

The input is any table with a row for each place or for each list, or a TREC run.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pydantic import Field, field_validator, model_validator

from recsys.config.options import Location, Options
from recsys.errors import InputError
from recsys.frames import STRING, to_pandas
from recsys.ingest.columns.cells import EncodedColumn
from recsys.ingest.columns.names import ITEM, TIME, USER, names
from recsys.ingest.columns.spec import UNUSED, ColumnSpec, by_names
from recsys.ingest.columns.table import Origin, SourceTable
from recsys.ingest.columns.times import BAD_TIME
from recsys.ingest.files.locate import find_files
from recsys.ingest.lists.entries import (
    ITEMS,
    PLURALS,
    RELATED_PLURALS,
    data_rows,
    order_keys,
    places_of,
    read_entries,
    refuse_rows,
    refuse_ties,
    sort_entries,
    tie_notes,
)
from recsys.ingest.lists.trec import ITERATION, RUN, read_by_query
from recsys.ingest.source import Dialect

USERS = (*USER, "qid", "queryid", "query", "topic")


def _of_items(adjectives: str) -> tuple[str, ...]:
    nouns = ("", "item", "product", "movie", "article", "sku", "asin")
    return tuple(
        f"{one}{noun}{end}" for one in names(adjectives) for noun in nouns for end in ("id", "")
    )


GIVEN = _of_items("given source seed anchor trigger base from query")
_RELATED = (
    *_of_items("similar related recommended rec target neighbour neighbor alsobought to"),
    *RELATED_PLURALS,
)
_BY_ITEM = (
    by_names(user_id=GIVEN, item_id=(*_RELATED, *ITEMS)),
    by_names(user_id=ITEM, item_id=(*_RELATED, *PLURALS)),
)
"""In lists by product, the header of the given item or of the listed ones must say which it is."""
_ORDER = {
    "rank": names("rank position pos ranking slot rang order *rank *position"),
    # A table of predictions may also hold the true rating, so that comes last.
    "score": names(
        "score prediction predictedrating predictedscore modelscore predrating pred predicted est "
        "estimate ypred yhat probability prob proba similarity confidence *score relevance rating"
    ),
    "distance": names("distance dist *distance"),
}
_OFFLINE = {"context": names("context pivot"), "model": names("model modelname algorithm algo")}
_ONLINE = {
    "timestamp": ("servedat", "shownat", *TIME),
    "variant": names("variant arm treatment bucket abgroup group *variant"),
    "list_id": names("listid requestid recommendationid slateid"),
}


class ListColumns(Options):
    """These name headers that are not recognised. "none" leaves a recognised column unused."""

    user_id: str | None = None
    """Whom the list is for."""
    given_item_id: str | None = None
    """In place of a user: the product on whose page the list is shown."""
    item_id: str | None = None
    """The item, or the whole list of items."""
    rank: str | None = None
    """The item's place, from 1 or from 0."""
    score: str | None = None
    """Higher comes first. Unless it is named, a rank overrules it."""
    distance: str | None = None
    """Lower comes first. Unless it is named, a rank or a score overrules it."""
    context: str | None = None
    """The context that the list was made for."""
    model: str | None = None
    """Which model made the list. One file may hold only one."""
    timestamp: str | None = None
    """When production served the list."""
    variant: str | None = None
    """Which of production's variants served it."""
    list_id: str | None = None
    """What tells production's lists apart, if user and time do not."""


class ListFormat(Dialect):
    """These options say how a file of lists is written."""

    columns: ListColumns = Field(default_factory=ListColumns)
    """The headers of columns that are not recognised."""


class ListFile(ListFormat):
    """These options say where a file of lists is, and how it is written."""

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

    def depends_on(self) -> list[Path]:
        """List the files whose content belongs in a cache key."""
        return find_files(self.path, Path())


@dataclass(frozen=True, eq=False)
class Rankings:
    """Rankings hold lists that were made elsewhere, with the ids that their file has.

    If user u is shown a and then b, and user v is shown c, the two frames are:

        lists:  user_id      places:  list  place  item_id
                u                     0     0      a
                v                     0     1      b
                                      1     0      c
    """

    name: str
    lists: pd.DataFrame
    """Each list has a row: `user_id`, and if given `context`, `variant`, `list_id` and `time`.

    The time is in nanoseconds since 1970, in UTC.
    """
    places: pd.DataFrame
    """Each listed item has a row: `list`, `place` (from 0) and `item_id` (categorical).

    `list` is a row of `lists`. The rows are sorted by list and then by place.
    """
    notes: list[str]
    by_item: bool = False
    """If this is true, the lists are for products, and `user_id` holds the given item's id."""

    def where(self, chosen: np.ndarray) -> "Rankings":
        """Keep the lists that a boolean mask of shape (lists,) chooses."""
        places = self.places[chosen[self.places.list]]
        places = places.assign(list=(np.cumsum(chosen) - 1)[places.list])
        return replace(self, lists=self.lists[chosen].reset_index(drop=True), places=places)


def read_lists(
    origins: Sequence[Origin], options: ListFormat, section: str, zone: str | None = None
) -> Rankings:
    """Read lists from files or data frames.

    Messages name the `options` with the prefix `section`, such as "lists.". Pass a `zone` for lists
    that production served, which must then each have a time.
    """
    try:
        return _read(origins, options, zone)
    except InputError as error:
        raise InputError(re.sub(r"(?<= )source\.(?=\w)", section, str(error))) from None


def _read(origins: Sequence[Origin], options: ListFormat, zone: str | None) -> Rankings:
    table, by_item = _read_table(origins, options, zone)
    trec = ITERATION in table.unused
    user, (item, entry_rows) = table.ids("user_id"), read_entries(table)
    rows = np.arange(len(table)) if entry_rows is None else entry_rows
    is_data = data_rows(table, user, item, rows)
    _expect_one_model(table, is_data)
    kept = is_data[rows] & ~item.among([""])
    if not kept.any():
        raise InputError(f"{table.name}: it holds no list.")
    lists, list_of_row = _group_lists(table, user, is_data, zone)
    notes, items = list(table.notes), _categorical(item)
    if entry_rows is None:
        named = bool(options.columns.score) or trec
        key, ranked = order_keys(table, kept, list_of_row, notes, named)
    else:
        key, ranked = np.arange(len(rows)) - np.searchsorted(rows, rows) + 1.0, True
    entries = pa.table({"list": list_of_row[rows], "key": key, "item": items.codes}).filter(kept)
    # trec_eval puts the greater id first among equal scores.
    places = sort_entries(entries, "descending" if trec else "ascending")
    if ranked:
        refuse_ties(table, places, entries, rows[kept])
    else:
        notes += tie_notes(places, table.name)
    place = places_of(places, ranked, lists, table.name, notes)
    item_id = pd.Categorical.from_codes(places.item, dtype=items.dtype)
    places = places[["list"]].assign(place=place, item_id=item_id)
    return Rankings(table.name, lists, places, notes, by_item)


def _read_table(
    origins: Sequence[Origin], options: ListFormat, zone: str | None
) -> tuple[SourceTable, bool]:
    """Return the table, and whether it is keyed by a given item.

    A given item is looked for if the options name one, or if no column is recognised as the user.
    """
    spec, given = _column_spec(options, zone), options.columns.given_item_id
    read = partial(read_by_query, origins, RUN, dialect=options, name="lists")
    if given and given != UNUSED and not zone:
        spec = replace(spec, required=_BY_ITEM[0], named={**spec.named, "user_id": given})
        try:
            return read(spec), True
        except InputError as error:
            cause = str(error).replace("columns.user_id", "columns.given_item_id")
            raise InputError(cause) from None
    try:
        return read(spec), False
    except InputError as error:
        if zone or given or "recognised as user_id" not in str(error):
            raise
        for required in _BY_ITEM:
            try:
                return read(replace(spec, required=required)), True
            except InputError as other:
                if "recognised as" not in str(other):
                    raise
        cure = "For lists by product, name its column in source.columns.given_item_id."
        raise InputError(f"{error} {cure}") from None


def _expect_one_model(table: SourceTable, is_data: np.ndarray) -> None:
    if "model" in table and len(models := _categorical(table.ids("model"))[is_data].unique()) > 1:
        raise InputError(
            f'{table.place("model")}: the lists of "{models[0]}" and "{models[1]}" would be mixed. '
            'Give each model its own file, or set source.columns.model to "none".'
        )


def _column_spec(options: ListFormat, zone: str | None) -> ColumnSpec:
    named = options.columns.model_dump(exclude_none=True)
    required = {"user_id": USERS, "item_id": ITEMS}
    optional = _ORDER | (_ONLINE if zone else _OFFLINE)
    if zone:
        required["timestamp"] = optional.pop("timestamp")
    # The order that the user names comes before any that is only recognised.
    if any(named.get(role, UNUSED) != UNUSED for role in _ORDER):
        named = dict.fromkeys(_ORDER, UNUSED) | named
    return ColumnSpec(by_names(**required), by_names(**optional), named)


def _categorical(cells: EncodedColumn) -> pd.Categorical:
    """Convert ids to a categorical whose categories are sorted as text."""
    codes, values = pd.factorize(to_pandas(cells.values), sort=True)
    return pd.Categorical.from_codes(codes.astype(np.int32)[cells.codes], values, validate=False)


def _group_lists(
    table: SourceTable, user: EncodedColumn, is_data: np.ndarray, zone: str | None
) -> tuple[pd.DataFrame, np.ndarray]:
    """Return a row for each list, and the list number of each row of the table, or -1."""
    rows = pd.DataFrame({"user_id": _categorical(user)})
    for role in ("context", "variant", "list_id"):
        if role in table:
            cells = table.ids(role)
            refuse_rows(table, cells.among([""]) & is_data, f"has no {role}")
            rows[role] = _categorical(cells)
    keys = list(rows)
    if zone:
        rows["time"] = table.times("timestamp", zone)
        refuse_rows(table, (rows.time.to_numpy() <= BAD_TIME) & is_data, "has no readable time")
        keys += [] if "list_id" in table else ["time"]
    grouped = rows[is_data].groupby(keys, observed=True, as_index=False)
    list_of_row = np.full(len(rows), -1)
    list_of_row[is_data] = grouped.ngroup()
    lists = grouped.min() if len(keys) < rows.shape[1] else grouped.size().drop(columns="size")
    return lists.astype({key: STRING for key in keys if key != "time"}), list_of_row
