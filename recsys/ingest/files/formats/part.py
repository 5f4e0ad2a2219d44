"""Every reader opens a file as `FilePart`s, each with a header and rows that come in `RowBatch`es.

A column's place is its position in the header, counted from 0. The header is found among the first
rows or made from the fields of nested records, and the names of partition folders add to it.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.errors import InputError
from recsys.ingest.columns.cells import TEXT, Column, is_list
from recsys.ingest.columns.names import INSIDE
from recsys.ingest.columns.spec import ColumnSpec

MALFORMED = -1
"""This place holds an optional boolean column, true for rows that could not be split."""
HEADER_LINES = 50
"""The header must be within so many lines of the top."""


@dataclass(frozen=True)
class RowBatch:
    """A batch holds consecutive rows. Empty rows stay, so that rows keep their numbers."""

    columns: dict[int, pa.ChunkedArray]
    """Each requested place maps to its cells, of shape (rows,)."""
    start: int = 0
    """So many rows come before. A reader that goes back to 0 withdraws its earlier batches."""
    progress: float = 1
    """Roughly this share of the part has been read by the end of the batch."""

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))


@dataclass(frozen=True)
class FilePart:
    """A part is a file, a sheet or a data frame. It is open until its reader yields the next."""

    name: str
    header: Sequence[str]
    sample: Callable[[int], Column]
    """This draws some cells of the column at a place, from the same rows for every place."""
    read: Callable[[list[int]], Iterable[RowBatch]]
    """This reads the columns at some places, in at least one batch."""
    first_row: int = 1
    """The first row of data has this number in the file, counted from 1."""
    notes: tuple[str, ...] = ()


def partition_of(path: Path) -> dict[str, str | None]:
    """Read the columns that Spark and Hive keep in folders' names, such as `item=007`, as text."""
    keys = {folder.partition("=")[0]: TEXT for folder in path.parts[:-1] if "=" in folder}
    if not keys:
        return {}
    from pyarrow import dataset

    hive = dataset.partitioning(pa.schema(keys), flavor="hive")
    return dataset.get_partition_keys(hive.parse(path.as_posix()))


def with_partition(part: FilePart, keys: dict[str, str | None], seen: dict[str, list]) -> FilePart:
    """Add the columns of a file's partition `keys` to the part.

    `seen` has each key's values in all the files, by which the key's role is judged.
    """
    width = len(part.header)
    header = [*part.header, *(key for key in keys if key not in part.header)]

    def sample(at: int) -> Column:
        if at < width:
            return part.sample(at)
        return pa.array([keys[header[at]]] * len(part.sample(0)) + seen[header[at]], TEXT)

    def read(places: list[int]) -> Iterator[RowBatch]:
        values = {at: pa.scalar(keys[header[at]], TEXT) for at in places if at >= width}
        for batch in part.read([at for at in places if at < width] or [0]):
            rows = len(batch)
            more = {at: pa.chunked_array([pa.repeat(one, rows)]) for at, one in values.items()}
            yield replace(batch, columns=batch.columns | more)

    return replace(part, header=header, sample=sample, read=read)


def header_fit(rows: Sequence[list[str]], at: int, spec: ColumnSpec) -> tuple[bool, int]:
    """Return whether row `at` names all the required columns, and how many roles it names.

    A row of data may hold a word such as "Movie". Such a row names nothing if the word comes again
    in its column, or if a full row of the same width is above it and it holds a number or names no
    more than that row.
    """
    row, found = rows[at], spec.find(rows[at])
    alike = [other for other in rows if len(other) == len(row) and other != row]
    again = all(any(other[place] == row[place] for other in alike) for place in found.values())
    above = [other for other in rows[:at] if len(other) == len(row) > 1 and all(other)]
    numbered = bool(above) and any(cell.strip().isdigit() for cell in row)
    no_better = bool(above) and len(found) <= max(len(spec.find(above[-1])), 1)
    if again or numbered or no_better:
        return False, 0
    return not spec.lacking(found), len(found)


def with_a_row_each(part: FilePart, item: int) -> FilePart:
    """If the column at the place `item` holds lists, give a row for each of their entries.

    Other lists of the same lengths, such as the items' times, are opened with them.
    """

    def read(places: list[int]) -> Iterator[RowBatch]:
        start = 0
        for batch in part.read(places):
            if is_list(batch.columns[item]):
                batch = replace(batch, columns=_entries(batch.columns, item), start=start)
                start += len(batch)
            yield batch

    return replace(part, read=read)


def _entries(columns: dict[int, pa.ChunkedArray], item: int) -> dict[int, pa.ChunkedArray]:
    def lengths(lists: pa.ChunkedArray) -> np.ndarray:
        return pc.list_value_length(lists).fill_null(0).to_numpy()

    counts = lengths(columns[item])
    rows = np.repeat(np.arange(len(counts)), counts)
    return {
        at: pc.list_flatten(one) if is_list(one) and all(lengths(one) == counts) else one.take(rows)
        for at, one in columns.items()
    }


Shape: TypeAlias = "dict[str, Shape] | list[Shape] | None"
"""A record's shape has its fields' shapes, and a list's has its entries'. A cell's is None."""


def fields_of(record: dict[str, Shape]) -> Iterator[tuple[tuple[str, ...], Shape]]:
    """Give the path and the shape of a record's fields at any depth, the outer ones first."""
    yield from (((key,), shape) for key, shape in record.items())
    for key, shape in record.items():
        if isinstance(shape, dict):
            yield from (((key, *path), inner) for path, inner in fields_of(shape))


def with_records(
    row: dict[str, Shape], spec: ColumnSpec, name: str
) -> tuple[str | None, list[str]]:
    """Give the header of nested rows, and the list whose records are the rows, if one is needed.

    A field of a record is a column, as `user.id`. Exports of analytics also hold a list of records
    in each row. For example, this row has the header `user.id, items[].id`, and is read as two:

        {"user": {"id": "u"}, "items": [{"id": 1}, {"id": 2}]}
    """

    def columns(record: dict[str, Shape]) -> dict[str, Shape]:
        fields = {".".join(path): shape for path, shape in fields_of(record)}
        return {key: one for key, one in fields.items() if spec.whole or not isinstance(one, dict)}

    if not spec.flattens and spec.fits([*row]):
        return None, [*row]
    header = columns(row)
    if spec.whole or spec.fits([*header]):
        return None, [*header]
    opened = {
        key: [*(one for one in header if one != key), *(key + INSIDE + one for one in inner)]
        for key, shape in header.items()
        if isinstance(shape, list) and isinstance(shape[0], dict) and (inner := columns(shape[0]))
    }
    fitting = [key for key in opened if spec.fits(opened[key])]
    if len(fitting) > 1:
        raise InputError(
            f'{name}: the rows could be the records of "{fitting[0]}" or of "{fitting[1]}". Name '
            f'the item in {spec.option}.item_id, as in "{opened[fitting[0]][len(header) - 1]}".'
        )
    key = next(iter(fitting or opened), None)
    return key, [*header] if key is None else opened[key]
