"""What every reader gives."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import pyarrow as pa

from recsys.sources.cells import Column

MALFORMED = -1
"""The place of a column that is true for rows that could not be split into cells, if any."""


@dataclass(frozen=True)
class Part:
    """A file or a sheet, open until its reader goes on to the next."""

    name: str
    header: Sequence[str]
    sample: Callable[[int], Column]
    """Some cells of the column at a place, from the same rows for each."""
    read: Callable[[list[int]], dict[int, pa.ChunkedArray]]
    """The whole columns at some places. Empty rows stay, so rows keep their numbers."""
    first_row: int = 1
    notes: tuple[str, ...] = ()
