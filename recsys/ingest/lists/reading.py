"""Lists made elsewhere: a row for each place or for each list, in any table or a TREC run."""

import re
from collections.abc import Callable, Sequence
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
from recsys.ingest.columns.cells import EncodedColumn
from recsys.ingest.columns.names import ITEM, TIME, USER, names
from recsys.ingest.columns.spec import UNUSED, ColumnSpec, by_names
from recsys.ingest.columns.table import Origin, SourceTable
from recsys.ingest.columns.times import BAD_TIME
from recsys.ingest.files.locate import find_files
from recsys.ingest.lists.cells import (
    ITEMS,
    PLURALS,
    RELATED_PLURALS,
    read_entries,
    real_rows,
    refuse,
)
from recsys.ingest.lists.order import in_order, order_keys, places_of, refuse_ties, ties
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
_BY_ITEM = ((GIVEN, (*_RELATED, *ITEMS)), (ITEM, (*_RELATED, *PLURALS)))
"""The names of the given item and of the listed ones. One of the two must say which it is."""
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
    """The headers of columns that are not recognised. "none" leaves a recognised column unused."""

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

    def depends_on(self) -> list[Path]:
        return find_files(self.path, Path())


@dataclass(frozen=True, eq=False)
class Rankings:
    name: str
    lists: pd.DataFrame
    """A row for each: `user_id`, and where given `context`, `variant`, `list_id` and `time`."""
    places: pd.DataFrame
    """`list` (a row of `lists`), `place` (from 0) and `item_id` (categorical), in that order."""
    notes: list[str]
    by_item: bool = False
    """The lists are for products, and `user_id` holds the given item's id."""

    def where(self, chosen: np.ndarray) -> "Rankings":
        """Only some of the lists."""
        places = self.places[chosen[self.places.list]]
        places = places.assign(list=(np.cumsum(chosen) - 1)[places.list])
        return replace(self, lists=self.lists[chosen].reset_index(drop=True), places=places)


def read_lists(
    origins: Sequence[Origin], form: ListFormat, section: str, zone: str | None = None
) -> Rankings:
    """Messages put `section` before an option of `form`. With a `zone`, lists need a time."""
    try:
        return _read(origins, form, zone)
    except InputError as error:
        raise InputError(re.sub(r"(?<= )source\.(?=\w)", section, str(error))) from None


def _read(origins: Sequence[Origin], form: ListFormat, zone: str | None) -> Rankings:
    table, by_item = _table(origins, form, zone)
    trec = ITERATION in table.unused
    user, (item, owners) = table.ids("user_id"), read_entries(table)
    rows = np.arange(len(table)) if owners is None else owners
    real = real_rows(table, user, item, rows)
    _expect_one_model(table, real)
    kept = real[rows] & ~item.among([""])
    if not kept.any():
        raise InputError(f"{table.name}: it holds no list.")
    lists, number = _lists(table, user, real, zone)
    notes, items = list(table.notes), _categorical(item)
    if owners is None:
        key, ranked = order_keys(table, kept, number, notes, named=bool(form.columns.score) or trec)
    else:
        key, ranked = np.arange(len(rows)) - np.searchsorted(rows, rows) + 1.0, True
    entries = pa.table({"list": number[rows], "key": key, "item": items.codes}).filter(kept)
    # trec_eval puts the greater id first among equal scores.
    places = in_order(entries, "descending" if trec else "ascending")
    if ranked:
        refuse_ties(table, places, entries, rows[kept])
    else:
        notes += ties(places, table.name)
    place = places_of(places, ranked, lists, table.name, notes)
    item_id = pd.Categorical.from_codes(places.item, dtype=items.dtype)
    places = places[["list"]].assign(place=place, item_id=item_id)
    return Rankings(table.name, lists, places, notes, by_item)


def _table(
    origins: Sequence[Origin], form: ListFormat, zone: str | None
) -> tuple[SourceTable, bool]:
    """And whether it is keyed by the given item, which is tried if no column is a user's."""
    wanted, given = _wanted(form, zone), form.columns.given_item_id
    read = partial(read_by_query, origins, RUN, dialect=form, name="lists")
    if given and given != UNUSED and not zone:
        wanted = replace(wanted, named={**wanted.named, "user_id": given})
        try:
            return read(_by_item(wanted, *_BY_ITEM[0])), True
        except InputError as error:
            cause = str(error).replace("columns.user_id", "columns.given_item_id")
            raise InputError(cause) from None
    try:
        return read(wanted), False
    except InputError as error:
        if zone or given or "recognised as user_id" not in str(error):
            raise
        for keys in _BY_ITEM:
            if (table := _if_recognised(read, _by_item(wanted, *keys))) is not None:
                return table, True
        cure = "For lists by product, name its column in source.columns.given_item_id."
        raise InputError(f"{error} {cure}") from None


def _if_recognised(
    read: Callable[[ColumnSpec], SourceTable], wanted: ColumnSpec
) -> SourceTable | None:
    try:
        return read(wanted)
    except InputError as error:
        if "recognised as" not in str(error):
            raise
        return None


def _by_item(wanted: ColumnSpec, given: tuple[str, ...], listed: tuple[str, ...]) -> ColumnSpec:
    return replace(wanted, required=by_names(user_id=given, item_id=listed))


def _expect_one_model(table: SourceTable, real: np.ndarray) -> None:
    if "model" in table and len(models := _categorical(table.ids("model"))[real].unique()) > 1:
        raise InputError(
            f'{table.place("model")}: the lists of "{models[0]}" and "{models[1]}" would be mixed. '
            'Give each model its own file, or set source.columns.model to "none".'
        )


def _wanted(form: ListFormat, zone: str | None) -> ColumnSpec:
    named = form.columns.model_dump(exclude_none=True)
    required = {"user_id": USERS, "item_id": ITEMS}
    optional = _ORDER | (_ONLINE if zone else _OFFLINE)
    if zone:
        required["timestamp"] = optional.pop("timestamp")
    # The order that the user names comes before any that is only recognised.
    if any(named.get(role, UNUSED) != UNUSED for role in _ORDER):
        named = dict.fromkeys(_ORDER, UNUSED) | named
    return ColumnSpec(by_names(**required), by_names(**optional), named)


def _categorical(cells: EncodedColumn) -> pd.Categorical:
    """With the categories sorted as text."""
    codes, values = pd.factorize(cells.values.to_pandas(), sort=True)
    return pd.Categorical.from_codes(codes.astype(np.int32)[cells.codes], values, validate=False)


def _lists(
    table: SourceTable, user: EncodedColumn, real: np.ndarray, zone: str | None
) -> tuple[pd.DataFrame, np.ndarray]:
    """A row for each list, and the list of each of the table's rows."""
    rows = pd.DataFrame({"user_id": _categorical(user)})
    for role in ("context", "variant", "list_id"):
        if role in table:
            cells = table.ids(role)
            refuse(table, cells.among([""]) & real, f"has no {role}")
            rows[role] = _categorical(cells)
    keys = list(rows)
    if zone:
        rows["time"] = table.times("timestamp", zone)
        refuse(table, (rows.time.to_numpy() <= BAD_TIME) & real, "has no readable time")
        keys += [] if "list_id" in table else ["time"]
    grouped = rows[real].groupby(keys, observed=True, as_index=False)
    number = np.full(len(rows), -1)
    number[real] = grouped.ngroup()
    lists = grouped.min() if len(keys) < rows.shape[1] else grouped.size().drop(columns="size")
    return lists.astype({key: "str" for key in keys if key != "time"}), number
