"""Every reader opens a file as `FilePart`s, whose rows come in `RowBatch`es.

A column's place is its position in the part's header, counted from 0.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pyarrow as pa

from recsys.ingest.columns.cells import TEXT, Column

MALFORMED = -1
"""This place holds an optional boolean column, true for rows that could not be split."""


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
