"""This module reads `source.vectors`, which has a vector of the user's own for each item.

Beside the id, a vector is one column of lists, or a column for each of its numbers:

    item_id,vector              item_id,x,y
    mug,"[0.5, -1]"             mug,0.5,-1
"""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from recsys.errors import InputError
from recsys.frames import to_pandas
from recsys.ids import rows_of
from recsys.ingest.columns.cells import as_text, is_list, is_text
from recsys.ingest.columns.matching import expect_a_match
from recsys.ingest.columns.names import ITEM
from recsys.ingest.columns.spec import ColumnSpec, by_names
from recsys.ingest.columns.table import Origin, SourceTable
from recsys.ingest.source import Source
from recsys.ingest.tables.side_tables import SideTable, key_names, open_side_table

_ROW_NUMBERS = re.compile(r"__index_level_\d+__|Unnamed: \d+|index")
_CURE = "Beside the id, give one column of lists of numbers, or only columns of numbers."


def read_vectors(origins: Sequence[Origin], source: Source, events: SourceTable) -> SideTable:
    """Read each item's vector. A table with any faulty vector is refused."""
    spec = ColumnSpec(by_names(item_id=key_names(events, "item_id", ITEM)), rest=True)
    rows, (cells,) = open_side_table(origins, spec, source, "vectors")
    table, ids = rows.table, to_pandas(cells.text())[rows.kept]
    names = [one for one in table.roles if one != "item_id" and not _ROW_NUMBERS.fullmatch(one)]
    if ids.empty or not names:
        raise InputError(f"{table.name}: it holds no vector. {_CURE}")

    def refuse(faulty: np.ndarray, fault: str) -> None:
        if faulty.any():
            raise InputError(f'{table.name}: the item "{ids[faulty].iloc[0]}" {fault}')

    refuse(ids.duplicated().to_numpy(), "has several rows. Keep one vector for each item.")
    lists = [name for name in names if _holds_lists(table.columns[name])]
    if len(lists) > 1:
        raise InputError(f'{table.name}: both "{lists[0]}" and "{lists[1]}" hold lists. Keep one.')
    if lists:
        column = _as_lists(table.columns[lists[0]].filter(rows.kept))
        sizes = pc.list_value_length(column).fill_null(0).to_numpy()
        size = np.bincount(sizes[sizes > 0], minlength=2)[1:].argmax() + 1
        refuse(sizes != size, f"has no vector of {size} numbers. Give all the same length.")
        values = _numbers(pc.list_flatten(column), table.place(lists[0])).reshape(-1, size)
    else:
        columns = (
            _numbers(table.columns[one].filter(rows.kept), table.place(one)) for one in names
        )
        values = np.column_stack([*columns])
    refuse(~np.isfinite(values).all(axis=1), "has an empty or infinite number. Remove its row.")
    return SideTable(ids.to_frame("item_id"), rows, vectors=values)


def vectors_of(given: SideTable, items: pd.Series) -> np.ndarray:
    """Give the vectors in the order of the log's `items`, with zeros for an item that has none."""
    assert given.vectors is not None
    name, rows = given.rows.table.name, rows_of(items, given.frame.item_id)
    expect_a_match(name, "item", given.frame.item_id, items, "the log")
    vectors = given.vectors[rows]
    vectors[rows < 0] = 0
    given.notes.append(
        f"{name}: {vectors.any(axis=1).sum():,} of the {len(items):,} items have a vector, of "
        f"{vectors.shape[1]} numbers. If a model made them from data later than a pivot, as a "
        "public text model may have, they can give away which items became hits."
    )
    return vectors


def _holds_lists(column: pa.ChunkedArray) -> bool:
    in_text = is_text(column) and pc.any(pc.match_substring_regex(column, r"^\s*\[\s*[-\d.]"))
    return is_list(column) or bool(in_text and in_text.as_py())


def _as_lists(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Split text such as "[0.5, -1]", or "[0.5 -1]" as NumPy prints it."""
    if is_list(column):
        return column
    inside = pc.utf8_trim(as_text(column), "[] \n")
    return pa.chunked_array([pc.split_pattern_regex(inside, r"[,\s]+")])


def _numbers(cells: pa.ChunkedArray, place: str) -> np.ndarray:
    """Give float32 numbers, with NaN for an empty cell."""
    if is_text(cells):
        text = pc.replace_substring(as_text(cells), ",", ".")
        cells = pc.if_else(pc.equal(text, ""), None, text)
    try:
        return np.asarray(cells.cast(pa.float32(), safe=False))
    except pa.ArrowException:
        raise InputError(f"{place}: it holds something other than numbers. {_CURE}") from None
