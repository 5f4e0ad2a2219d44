"""What every reader gives."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import pyarrow as pa

from recsys.ingest.columns.cells import Column

MALFORMED = -1
"""The place of a column that is true for rows that could not be split into cells, if any."""


@dataclass(frozen=True)
class RowBatch:
    """Consecutive rows of some columns, by place. Empty rows stay, so rows keep their numbers."""

    columns: dict[int, pa.ChunkedArray]
    start: int = 0
    """How many rows come before. A reader that goes back to 0 takes back what it has given."""
    progress: float = 1
    """Roughly what share of the part has been read by its end."""

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))


@dataclass(frozen=True)
class FilePart:
    """A file or a sheet, open until its reader goes on to the next."""

    name: str
    header: Sequence[str]
    sample: Callable[[int], Column]
    """Some cells of the column at a place, from the same rows for each."""
    read: Callable[[list[int]], Iterable[RowBatch]]
    """The columns at some places, in at least one batch."""
    first_row: int = 1
    notes: tuple[str, ...] = ()
