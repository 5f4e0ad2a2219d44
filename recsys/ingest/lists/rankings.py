"""`read_lists` turns lists that were made elsewhere into `Rankings`.

The input is a TREC run, or any table whose item column holds one item or a whole list in each cell.
That column is split into entries, so these two tables give the same entries, a, b and c:

    user,item        user,items
    u,a              u,"[a, b]"
    u,b              v,[c]
    v,c

An entry's place in its list comes from a rank, a score or a distance, or else from the order of the
entries.
"""

import ast
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field, field_validator, model_validator

from recsys.config.options import Location, Options
from recsys.errors import InputError
from recsys.frames import STRING, to_pandas
from recsys.ingest.columns.cells import ROUNDED_ID, TEXT, EncodedColumn, is_missing, read_ids
from recsys.ingest.columns.names import ITEM, TIME, USER, names, normalize
from recsys.ingest.columns.roles import SESSIONS
from recsys.ingest.columns.spec import UNUSED, ColumnSpec, Role, UnrecognisedColumnError, by_names
from recsys.ingest.columns.table import Origin, SourceTable
from recsys.ingest.columns.times import BAD_TIME
from recsys.ingest.files.locate import find_files
from recsys.ingest.lists.trec import ITERATION, RUN, read_by_query
from recsys.ingest.source import Dialect, Source
from recsys.ingest.tables.ids import find_guests

_PLURALS = names(
    "items itemids itemlist recommendeditems recommendations recs products productids movies "
    "movieids list ranking topk slate predictions prediction"
)
_RELATED_PLURALS = names(
    "similaritems relateditems similarproducts relatedproducts recommendedproducts alsobought "
    "alsobuy alsoviewed alsoview boughttogether similar related neighbours neighbors"
)
ITEMS = (*ITEM, "docno", "docid", "recommendeditem", "recommendeditemid", *_PLURALS)
_BRACKETED = r"(?s)^(\[.*\]|\(.*\)|\{[^:]*\})?$"
"""This matches a list, a tuple, or an array as PostgreSQL writes it."""
MAX_RANK = 10**6
_ENTRY = ColumnSpec({"item_id": Role((*ITEMS, "id"))})
USERS = (*USER, "qid", "queryid", "query", "topic")


def _of_items(adjectives: str) -> tuple[str, ...]:
    nouns = ("", "item", "product", "movie", "article", "sku", "asin")
    return tuple(
        f"{one}{noun}{end}" for one in names(adjectives) for noun in nouns for end in ("id", "")
    )


GIVEN = _of_items("given source seed anchor trigger base from query")
_RELATED = (
    *_of_items("similar related recommended rec target neighbour neighbor alsobought to"),
    *_RELATED_PLURALS,
)
_BY_USER = by_names(user_id=USERS, item_id=ITEMS)
_BY_ITEM = (
    by_names(given_item_id=GIVEN, item_id=(*_RELATED, *ITEMS)),
    by_names(given_item_id=ITEM, item_id=(*_RELATED, *_PLURALS)),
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
_OFFLINE = {
    "context": names("context pivot"),
    "model": names("model modelname algorithm algo"),
    "session_id": SESSIONS,
}
VARIANT = names("variant arm treatment bucket abgroup group *variant")
SERVED_AT = ("servedat", "shownat", *TIME)
_ONLINE = {"variant": VARIANT, "list_id": names("listid requestid recommendationid slateid")}


class ListColumns(Options):
    """These name headers that are not recognised. "none" leaves a recognised column unused."""

    user_id: str | None = None
    """Whom the list is for."""
    session_id: str | None = None
    """The visit or the order that the list is for, in place of a user or as well."""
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
    clicked: str | None = None
    """Whether the item that production listed was clicked."""
    experiment: str | None = None
    """Which A/B test the row belongs to. One file may hold only one."""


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
    """Each list has a row: `user_id`, and any `session_id`, `context`, `variant` and `list_id`.

    In lists by session alone, the session is the user too. Production's lists also have a `time`,
    which is in nanoseconds since 1970, in UTC.
    """
    places: pd.DataFrame
    """Each listed item has a row: `list`, `place` (from 0) and `item_id` (categorical).

    `list` is a row of `lists`. The rows are sorted by list and then by place.
    """
    notes: list[str]
    by_item: bool = False
    """If this is true, the lists are for products, and `user_id` holds the given item's id."""

    def expect_one_for_each_user(self) -> None:
        """Stop if a user has lists for several sessions, where only users can be told apart."""
        if "session_id" in self.lists and self.lists.user_id.duplicated().any():
            raise InputError(
                f"{self.name}: a user has lists for several sessions, which would be merged. Keep "
                "one for each user, or give `recsys score` a truth with the same sessions."
            )

    def where(self, chosen: np.ndarray) -> "Rankings":
        """Keep the lists that a boolean mask of shape (lists,) chooses."""
        places = self.places[chosen[self.places.list]]
        places = places.assign(list=(np.cumsum(chosen) - 1)[places.list])
        return replace(self, lists=self.lists[chosen].reset_index(drop=True), places=places)


def read_lists(
    origins: Sequence[Origin],
    options: ListFormat,
    section: str,
    zone: str | None = None,
    source: Source | None = None,
) -> Rankings:
    """Read lists from files or data frames.

    Messages name the `options` with the prefix `section`, such as "lists.". Pass a `zone` for lists
    that production served, which must then each have a time. With the log's `source`, the
    lists of its guests are left out.
    """
    with errors_naming(section):
        return _read(origins, options, zone, source)


@contextmanager
def errors_naming(section: str) -> Iterator[None]:
    """Make the errors of the table reader name the options of this section, not the source's."""
    try:
        yield
    except InputError as error:
        option = rf"(?<= )source\.(?=({'|'.join(Source.model_fields)})\b)"
        raise InputError(re.sub(option, section, str(error))) from None


def _read(
    origins: Sequence[Origin], options: ListFormat, zone: str | None, source: Source | None
) -> Rankings:
    table = _read_table(origins, options, zone)
    trec, by_item = ITERATION in table.unused, "given_item_id" in table
    user, (item, entry_rows) = table.ids(_owner(table)), read_entries(table)
    rows = np.arange(len(table)) if entry_rows is None else entry_rows
    is_data = data_rows(table, user, item, rows, source)
    _expect_one_model(table, is_data)
    kept = is_data[rows] & ~item.among([""])
    if not kept.any():
        raise InputError(f"{table.name}: it holds no list.")
    lists, list_of_row = _group_lists(table, user, is_data, zone)
    items = categorical(item)
    if entry_rows is None:
        key, ranked = _order_keys(table, kept, list_of_row, bool(options.columns.score) or trec)
    else:
        key, ranked = np.arange(len(rows)) - np.searchsorted(rows, rows) + 1.0, True
    entries = pa.table({"list": list_of_row[rows], "key": key, "item": items.codes}).filter(kept)
    # trec_eval puts the greater id first among equal scores.
    places = _sort_entries(entries, "descending" if trec else "ascending")
    if ranked:
        _refuse_ties(table, places, entries, rows[kept])
    place = _places_by_rank(table, places) if ranked else _places_by_score(table, places)
    item_id = pd.Categorical.from_codes(places.item, dtype=items.dtype)
    places = places[["list"]].assign(place=place, item_id=item_id)
    return Rankings(table.name, lists, places, table.notes, by_item)


def _read_table(origins: Sequence[Origin], options: ListFormat, zone: str | None) -> SourceTable:
    """Read a table that has either a `user_id` or a `given_item_id`.

    A given item is looked for if the options name one, or if no column is recognised as the user.
    """
    named, given = options.columns.model_dump(exclude_none=True), options.columns.given_item_id
    # The order that the user names comes before any that is only recognised.
    if any(named.get(role, UNUSED) != UNUSED for role in _ORDER):
        named = dict.fromkeys(_ORDER, UNUSED) | named
    optional = by_names(**_ORDER, **(_ONLINE if zone else _OFFLINE))

    def read(required: dict[str, Role]) -> SourceTable:
        return read_by_query(origins, RUN, ColumnSpec(required, optional, named), options, "lists")

    if zone:
        return read(_BY_USER | by_names(timestamp=SERVED_AT))
    if given:
        return read(_BY_USER if given == UNUSED else _BY_ITEM[0])
    try:
        return read(_BY_USER)
    except UnrecognisedColumnError as error:
        if error.role != "user_id":
            raise
        for required in () if "user_id" in named else _BY_ITEM:
            with suppress(UnrecognisedColumnError):
                return read(required)
        with suppress(UnrecognisedColumnError):
            table = read(by_names(session_id=SESSIONS, item_id=ITEMS))
            table.columns["user_id"] = table.columns["session_id"]
            return replace(table, headers={"user_id": table.headers["session_id"], **table.headers})
        cure = "For lists by product, name its column in source.columns.given_item_id."
        raise InputError(f"{error} {cure}") from None


def _owner(table: SourceTable) -> str:
    """Return the role of the column that says whom, or which product, a list is for."""
    return "user_id" if "user_id" in table else "given_item_id"


def _expect_one_model(table: SourceTable, is_data: np.ndarray) -> None:
    if "model" in table and len(models := categorical(table.ids("model"))[is_data].unique()) > 1:
        raise InputError(
            f'{table.place("model")}: the lists of "{models[0]}" and "{models[1]}" would be mixed. '
            'Give each model its own file, or set source.columns.model to "none".'
        )


def categorical(cells: EncodedColumn) -> pd.Categorical:
    """Convert ids to a categorical whose categories are sorted as text."""
    codes, values = pd.factorize(to_pandas(cells.values), sort=True)
    return pd.Categorical.from_codes(codes.astype(np.int32)[cells.codes], values, validate=False)


def _group_lists(
    table: SourceTable, user: EncodedColumn, is_data: np.ndarray, zone: str | None
) -> tuple[pd.DataFrame, np.ndarray]:
    """Return a row for each list, and the list number of each row of the table, or -1."""
    rows = pd.DataFrame({"user_id": categorical(user)})
    for role in ("context", "variant", "list_id"):
        if role in table:
            cells = table.ids(role)
            refuse_rows(table, cells.among([""]) & is_data, f"has no {role}")
            rows[role] = categorical(cells)
    if "session_id" in table:
        rows["session_id"] = categorical(table.ids("session_id"))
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


def read_entries(table: SourceTable) -> tuple[EncodedColumn, np.ndarray | None]:
    """Return each entry's item and its row, of shape (entries,).

    The rows are None if each cell holds one item.
    """
    column, place = table.columns.pop("item_id"), table.place("item_id")
    if not pa.types.is_nested(column.type):
        cells = read_ids(column)
        text = cells.values
        filled = pc.if_else(is_missing(text), "", text)
        bracketed = pc.all(pc.match_substring_regex(filled, _BRACKETED)).as_py()
        ordered = "rank" in table or "score" in table or "distance" in table
        if bracketed and pc.any(pc.match_substring_regex(filled, r"^\[|,")).as_py():
            parsed = [_parse_list(cell, place) for cell in filled.to_pylist()]
            lists = pa.array(parsed, pa.list_(TEXT))
        elif normalize(table.headers["item_id"]) in (*_PLURALS, *_RELATED_PLURALS) and not ordered:
            marks = (mark for mark in "|;," if pc.any(pc.match_substring(text, mark)).as_py())
            lists = pc.split_pattern_regex(text, re.escape(next(marks, "")) or r"\s+")
        else:
            return cells, None
        column = pa.chunked_array([lists.take(cells.codes)])
    if pa.types.is_struct(column.type):
        raise InputError(f"{place}: a cell must hold an item's id or a list of them.")
    lists = column.combine_chunks()
    entries = pc.list_flatten(lists)
    if pa.types.is_struct(entries.type):
        entries = entries.field(_item_field(entries.type.names, place))
    return read_ids(entries), np.array(pc.list_parent_indices(lists))


def data_rows(
    table: SourceTable,
    user: EncodedColumn,
    item: EncodedColumn,
    rows: np.ndarray,
    source: Source | None = None,
) -> np.ndarray:
    """Return a mask, of shape (rows,), of all but empty lines, repeated headers and totals.

    `rows` has the row of each entry. A row that is damaged is refused. So is one with no user,
    unless a `source` says who the guests are: their rows are then left out.
    """
    nobody = find_guests(user, source) if source else user.among([""])
    refuse_rows(table, table.malformed(), "is malformed")
    if not source:
        refuse_rows(table, nobody[rows] & ~item.among([""]), "has no user id", rows)
    rounded = user.matching(ROUNDED_ID)[rows] | item.matching(ROUNDED_ID)
    refuse_rows(table, rounded, "has an id that was rounded by a spreadsheet or a float", rows)
    header = user.among([table.headers[_owner(table)]])
    header[rows[~item.among([table.headers["item_id"]])]] = False
    total = user.matching("(?i)^(grand )?totals?:?$")
    total[rows[~item.among([""])]] = False
    return ~(nobody | header | total)


def refuse_rows(
    table: SourceTable,
    bad: np.ndarray,
    cause: str,
    rows: np.ndarray | None = None,
    cure: str = "Mend or remove it.",
) -> None:
    """Raise at the first `bad` row, or at the first `bad` entry if `rows` has each entry's row.

    No row is ever left out instead, since that would move the items after it up.
    """
    if (at := np.flatnonzero(bad)).size:
        file, row = table.file_and_row(at[:1] if rows is None else rows[at[:1]]).iloc[0]
        others = f", like {len(at) - 1:,} more" if len(at) > 1 else ""
        raise InputError(f"{file}: row {row} {cause}{others}. {cure}")


def _item_field(fields: list[str], place: str) -> int:
    if "item_id" not in (found := _ENTRY.find(fields)):
        raise _ENTRY.missing("item_id", fields, place)
    return found["item_id"]


def _parse_list(cell: str, place: str) -> list[str | None]:
    """Parse a list as JSON, Python or NumPy writes it."""
    cell = f"[{cell[1:-1]}]"
    try:
        entries = json.loads(cell, parse_int=str, parse_float=str)
    except (ValueError, RecursionError):
        entries = _parse_repr(cell, place)
    return [_id_of(entry, place) for entry in entries]


def _parse_repr(cell: str, place: str) -> list[Any]:
    cell = re.sub(r"np\.\w+\(([^()]*)\)", r"\1", cell)
    if re.search(r"[\s,]\.\.\.[\s,]", cell):
        raise InputError(f'{place}: a list was shortened with "..." when it was printed.')
    words = re.findall(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|[^\s,]+""", cell[1:-1])
    try:
        if any(word[0] in "({[" for word in words):
            return list(ast.literal_eval(cell))
        return [ast.literal_eval(word) if word[0] in "'\"" else word for word in words]
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        raise InputError(f"{place}: {cell[:60]} is not a list. Write it as JSON.") from None


def _id_of(entry: Any, place: str) -> str | None:
    """Return the id of an entry, which is an id, an object with one, or an id and its score."""
    if isinstance(entry, dict):
        entry = [*entry.values()][_item_field([*map(str, entry)], place)]
    elif isinstance(entry, list | tuple):
        entry = next(iter(entry), None)
    return None if entry is None else str(entry)


def _order_keys(
    table: SourceTable, kept: np.ndarray, number: np.ndarray, named: bool
) -> tuple[np.ndarray, bool]:
    """Return the key that sorts each list, of shape (rows,), and whether the key is a rank.

    `kept` marks the rows that count, and `number` has each row's list. A score that the user has
    `named` is never suspected of being a rank.
    """
    if "rank" in table:
        rank = table.numbers("rank")
        whole = (rank >= 0) & (rank <= MAX_RANK) & (rank == np.round(rank))
        refuse_rows(table, kept & ~whole, f"has a rank that is no whole number up to {MAX_RANK:,}")
        return rank, True
    for role, sign, first in (("score", -1, "highest"), ("distance", 1, "lowest")):
        if role in table:
            value = table.numbers(role)
            refuse_rows(table, kept & ~(value < np.inf), f"has a {role} that is not a number")
            if role == "score" and not named and _may_be_ranks(value[kept], number[kept]):
                _suspect_ranks(table)
            table.notes.append(f"{table.place(role)} gives the order, {first} first.")
            return sign * value, False
    others = ", ".join(table.unused[:12])
    cure = f" If one of {others} should, name it in columns.rank or columns.score." * bool(others)
    table.notes.append(f"{table.name} has no rank or score, so its rows give the order.{cure}")
    return pd.Series(number).groupby(number).cumcount().to_numpy() + 1.0, True


def _may_be_ranks(value: np.ndarray, number: np.ndarray) -> bool:
    """Tell whether each list's values are 1, 2, 3 and so on, without the highest first."""
    if (first := value.min()) not in (0, 1) or (value % 1).any():
        return False
    lists = pd.Series(value - first + 1).groupby(number)
    return bool((lists.rank(method="first") == lists.obj).all() and (lists.diff() > 0).any())


def _suspect_ranks(table: SourceTable) -> None:
    """Refuse scores that look like ranks, or only warn if their column is called "score"."""
    doubt = f"{table.place('score')}: each list's values count up one by one, as ranks do."
    if normalize(table.headers["score"]) != "score":
        raise InputError(
            f"{doubt} Name it in source.columns.rank if the lowest comes first, or in "
            "source.columns.score if the highest does."
        )
    table.notes.append(f"{doubt} If they are ranks, name it in columns.rank.")


def _refuse_ties(
    table: SourceTable, places: pd.DataFrame, entries: pa.Table, rows: np.ndarray
) -> None:
    """Refuse two items at one rank of a list. `rows` has the row of each entry.

    Reports quote the error, so it names no user.
    """
    if (tied := _tied(places)).any():
        number, rank = places.list[tied.argmax()], places.key[tied.argmax()]
        theirs = (entries["list"].to_numpy() == number) & (entries["key"].to_numpy() == rank)
        file, row = table.file_and_row(rows[theirs][-1:]).iloc[0]
        column = "list_id" if "timestamp" in table else "context"
        raise InputError(
            f"{file}: row {row} is in a list with two items at rank {rank:g}. If these are two "
            f"lists, tell them apart by a column called {column}, or give each model its own file."
        )


def _tied(places: pd.DataFrame) -> np.ndarray:
    return _same_as_before(places.list) & _same_as_before(places.key)


def _sort_entries(entries: pa.Table, by_id: str) -> pd.DataFrame:
    """Sort by `list`, `key` and `item`, the last in the direction `by_id`, and drop repeats."""
    keys = [("list", "ascending"), ("key", "ascending"), ("item", by_id)]
    places = to_pandas(entries.take(pc.sort_indices(entries, keys)))
    again = np.logical_and.reduce([_same_as_before(places[name]) for name in places])
    return places[~again].reset_index(drop=True) if again.any() else places


def _same_as_before(column: pd.Series) -> np.ndarray:
    values = column.to_numpy()
    return np.r_[False, values[1:] == values[:-1]]


def _places_by_score(table: SourceTable, places: pd.DataFrame) -> np.ndarray:
    """Return each entry's place, from 0, and warn if equal scores leave ids to settle the order."""
    tied = _tied(places)
    if count := np.count_nonzero(tied | np.roll(tied, -1)):
        table.notes.append(
            f"{table.name}: {count:,} of {len(places):,} places are tied with another of their "
            "list, and item ids settle their order. Give a rank to settle it yourself."
        )
    return _in_turn(places)


def _places_by_rank(table: SourceTable, places: pd.DataFrame) -> np.ndarray:
    """Return each entry's place, from 0. A gap in the ranks is an empty place."""
    place, in_turn = (places.key - min(places.key.min(), 1)).to_numpy(np.int64), _in_turn(places)
    if "timestamp" in table and np.mean(place[in_turn == 0] > 0) > 0.5:
        raise InputError(
            f"{table.name}: most lists have no first place. The rows of one list must have the "
            "same time, or the same value in a column called list_id."
        )
    if gaps := places.list[place != in_turn].nunique():
        skipping = f"{gaps:,} lists skip a rank, which counts as an empty place."
        table.notes.append(f"{table.name}: {skipping}")
    return place


def _in_turn(places: pd.DataFrame) -> np.ndarray:
    """Number the sorted entries of each list from 0."""
    rows = np.arange(len(places))
    return rows - np.maximum.accumulate(np.where(_same_as_before(places.list), 0, rows))
