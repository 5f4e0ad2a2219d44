"""What every reader gives."""

from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa

MALFORMED = "\0malformed"
"""A column that is true for rows that could not be split into cells. Absent if there are none."""
HEADER_LINES = 50
"""How far down a file its header may be."""


@dataclass(frozen=True)
class Part:
    """The wanted columns of a file or a sheet. Empty rows stay, so rows keep their numbers."""

    name: str
    header: Sequence[str]
    chosen: dict[str, int]
    """Each role's position in the header."""
    columns: dict[str, pa.ChunkedArray]
    first_row: int = 1
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))
