"""The item column of a file is split into entries, and each entry gets a place in its list.

A cell holds one item or a whole list, so these two tables give the same entries, a, b and c:

    user,item        user,items
    u,a              u,"[a, b]"
    u,b              v,[c]
    v,c

The place comes from a rank, a score or a distance, or else from the order of the entries.
"""

import ast
import json
import re
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from recsys.errors import InputError
from recsys.frames import to_pandas
from recsys.ingest.columns.cells import ROUNDED_ID, TEXT, EncodedColumn, is_missing, read_ids
from recsys.ingest.columns.names import ITEM, names, normalize
from recsys.ingest.columns.spec import ColumnSpec, Role
from recsys.ingest.columns.table import SourceTable

PLURALS = names(
    "items itemids itemlist recommendeditems recommendations recs products productids movies "
    "movieids list ranking topk slate predictions prediction"
)
RELATED_PLURALS = names(
    "similaritems relateditems similarproducts relatedproducts recommendedproducts alsobought "
    "alsobuy alsoviewed alsoview boughttogether similar related neighbours neighbors"
)
ITEMS = (*ITEM, "docno", "docid", "recommendeditem", "recommendeditemid", *PLURALS)
_BRACKETED = r"(?s)^(\[.*\]|\(.*\)|\{[^:]*\})?$"
"""This matches a list, a tuple, or an array as PostgreSQL writes it."""
MAX_RANK = 10**6
_ENTRY = ColumnSpec({"item_id": Role((*ITEMS, "id"))})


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
        elif normalize(table.headers["item_id"]) in (*PLURALS, *RELATED_PLURALS) and not ordered:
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
    table: SourceTable, user: EncodedColumn, item: EncodedColumn, rows: np.ndarray
) -> np.ndarray:
    """Return a mask, of shape (rows,), of all but empty lines, repeated headers and totals.

    `rows` has the row of each entry. A row that is damaged is refused.
    """
    nobody = user.among([""])
    refuse_rows(table, table.malformed(), "is malformed")
    refuse_rows(table, nobody[rows] & ~item.among([""]), "has no user id", rows)
    rounded = user.matching(ROUNDED_ID)[rows] | item.matching(ROUNDED_ID)
    refuse_rows(table, rounded, "has an id that was rounded by a spreadsheet or a float", rows)
    header = user.among([table.headers["user_id"]])
    header[rows[~item.among([table.headers["item_id"]])]] = False
    total = user.matching("(?i)^(grand )?totals?:?$")
    total[rows[~item.among([""])]] = False
    return ~(nobody | header | total)


def refuse_rows(
    table: SourceTable, bad: np.ndarray, cause: str, rows: np.ndarray | None = None
) -> None:
    """Raise at the first `bad` row, or at the first `bad` entry if `rows` has each entry's row.

    No row is ever left out instead, since that would move the items after it up.
    """
    if (at := np.flatnonzero(bad)).size:
        file, row = table.file_and_row(at[:1] if rows is None else rows[at[:1]]).iloc[0]
        others = f", like {len(at) - 1:,} more" if len(at) > 1 else ""
        raise InputError(f"{file}: row {row} {cause}{others}. Mend or remove it.")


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


def order_keys(
    table: SourceTable, kept: np.ndarray, number: np.ndarray, notes: list[str], named: bool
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
                _suspect_ranks(table, notes)
            notes.append(f"{table.place(role)} gives the order, {first} first.")
            return sign * value, False
    others = ", ".join(table.unused[:12])
    cure = (
        f" If one of {others} should, name it in columns.rank or columns.score." if others else ""
    )
    notes.append(f"{table.name} has no rank or score, so its rows give the order.{cure}")
    return pd.Series(number).groupby(number).cumcount().to_numpy() + 1.0, True


def _may_be_ranks(value: np.ndarray, number: np.ndarray) -> bool:
    """Tell whether each list's values are 1, 2, 3 and so on, without the highest first."""
    if (first := value.min()) not in (0, 1) or (value % 1).any():
        return False
    lists = pd.Series(value - first + 1).groupby(number)
    return bool((lists.rank(method="first") == lists.obj).all() and (lists.diff() > 0).any())


def _suspect_ranks(table: SourceTable, notes: list[str]) -> None:
    """Refuse scores that look like ranks, or only warn if their column is called "score"."""
    doubt = f"{table.place('score')}: each list's values count up one by one, as ranks do."
    if normalize(table.headers["score"]) != "score":
        raise InputError(
            f"{doubt} Name it in source.columns.rank if the lowest comes first, or in "
            "source.columns.score if the highest does."
        )
    notes.append(f"{doubt} If they are ranks, name it in columns.rank.")


def tie_notes(places: pd.DataFrame, name: str) -> list[str]:
    """Warn if equal scores leave item ids to settle the order."""
    tied = _tied(places)
    count = np.count_nonzero(tied | np.roll(tied, -1))
    note = (
        f"{name}: {count:,} of {len(places):,} places are tied with another of their list, and "
        "item ids settle their order. Give a rank to settle it yourself."
    )
    return [note] if count else []


def refuse_ties(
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


def sort_entries(entries: pa.Table, by_id: str) -> pd.DataFrame:
    """Sort by `list`, `key` and `item`, the last in the direction `by_id`, and drop repeats."""
    keys = [("list", "ascending"), ("key", "ascending"), ("item", by_id)]
    places = to_pandas(entries.take(pc.sort_indices(entries, keys)))
    again = np.logical_and.reduce([_same_as_before(places[name]) for name in places])
    return places[~again].reset_index(drop=True) if again.any() else places


def _same_as_before(column: pd.Series) -> np.ndarray:
    values = column.to_numpy()
    return np.r_[False, values[1:] == values[:-1]]


def places_of(
    places: pd.DataFrame, ranked: bool, lists: pd.DataFrame, name: str, notes: list[str]
) -> np.ndarray:
    """Return each entry's place, counted from 0. A gap in the ranks is an empty place."""
    follows, rows = _same_as_before(places.list), np.arange(len(places))
    in_turn = rows - np.maximum.accumulate(np.where(follows, 0, rows))
    if not ranked:
        return in_turn
    place = (places.key - min(places.key.min(), 1)).to_numpy(np.int64)
    if "time" in lists and np.mean(place[~follows] > 0) > 0.5:
        raise InputError(
            f"{name}: most lists have no first place. The rows of one list must have the same "
            "time, or the same value in a column called list_id."
        )
    if gaps := places.list[place != in_turn].nunique():
        notes.append(f"{name}: {gaps:,} lists skip a rank, which counts as an empty place.")
    return place
