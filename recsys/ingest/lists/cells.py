"""A column of items, whose cells hold one item each or a whole list."""

import ast
import json
import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.errors import InputError
from recsys.ingest.columns.cells import ROUNDED, TEXT, EncodedColumn, is_absent, read_ids
from recsys.ingest.columns.names import ITEM, names, plain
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
"""A list, a tuple, or an array as PostgreSQL writes it."""
_ENTRY = ColumnSpec({"item_id": Role((*ITEMS, "id"))})


def read_entries(table: SourceTable) -> tuple[EncodedColumn, np.ndarray | None]:
    """The items and, if cells hold lists, the row that each comes from."""
    column, place = table.columns.pop("item_id"), table.place("item_id")
    if not pa.types.is_nested(column.type):
        cells = read_ids(column)
        text = cells.values
        filled = pc.if_else(is_absent(text), "", text)
        bracketed = pc.all(pc.match_substring_regex(filled, _BRACKETED)).as_py()
        ordered = "rank" in table or "score" in table or "distance" in table
        if bracketed and pc.any(pc.match_substring_regex(filled, r"^\[|,")).as_py():
            lists = pa.array([_parse(cell, place) for cell in filled.to_pylist()], pa.list_(TEXT))
        elif plain(table.headers["item_id"]) in (*PLURALS, *RELATED_PLURALS) and not ordered:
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


def real_rows(
    table: SourceTable, user: EncodedColumn, item: EncodedColumn, rows: np.ndarray
) -> np.ndarray:
    """All but empty lines, repeated headers and totals. `rows` has the row of each item."""
    nobody = user.among([""])
    refuse(table, table.malformed(), "is malformed")
    refuse(table, nobody[rows] & ~item.among([""]), "has no user id", rows)
    rounded = user.matching(ROUNDED)[rows] | item.matching(ROUNDED)
    refuse(table, rounded, "has an id that was rounded by a spreadsheet or a float", rows)
    header = user.among([table.headers["user_id"]])
    header[rows[~item.among([table.headers["item_id"]])]] = False
    total = user.matching("(?i)^(grand )?totals?:?$")
    total[rows[~item.among([""])]] = False
    return ~(nobody | header | total)


def refuse(table: SourceTable, bad: np.ndarray, cause: str, rows: np.ndarray | None = None) -> None:
    """Leaving a row out would move the items after it up, so no row is ever left out."""
    if (at := np.flatnonzero(bad)).size:
        file, row = table.whereabouts(at[:1] if rows is None else rows[at[:1]]).iloc[0]
        others = f", like {len(at) - 1:,} more" if len(at) > 1 else ""
        raise InputError(f"{file}: row {row} {cause}{others}. Mend or remove it.")


def _item_field(fields: list[str], place: str) -> int:
    if "item_id" not in (found := _ENTRY.find(fields)):
        raise _ENTRY.missing("item_id", fields, place)
    return found["item_id"]


def _parse(cell: str, place: str) -> list[str | None]:
    """A list as JSON, Python or NumPy writes it."""
    cell = f"[{cell[1:-1]}]"
    try:
        entries = json.loads(cell, parse_int=str, parse_float=str)
    except (ValueError, RecursionError):
        entries = _printed(cell, place)
    return [_id_of(entry, place) for entry in entries]


def _printed(cell: str, place: str) -> list[Any]:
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
    """An entry is an id, an object with one, or a pair of an id and its score."""
    if isinstance(entry, dict):
        entry = [*entry.values()][_item_field([*map(str, entry)], place)]
    elif isinstance(entry, list | tuple):
        entry = next(iter(entry), None)
    return None if entry is None else str(entry)
