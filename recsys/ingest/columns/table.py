"""The wanted columns of any table files, under the names of their roles."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from recsys.errors import InputError
from recsys.ingest.columns.cells import TEXT, EncodedColumn, as_text, read_ids, read_numbers
from recsys.ingest.columns.times import BAD_TIME, read_times
from recsys.ingest.source import Dialect

MALFORMED_ROWS = "\0malformed"

Origin: TypeAlias = Path | pd.DataFrame


@dataclass(frozen=True)
class SourceTable:
    """Rows of one or more files. A column is given out once, so that its memory is freed."""

    columns: dict[str, pa.ChunkedArray]
    headers: dict[str, str]
    """What the files call each role."""
    unused: list[str]
    """The other headers."""
    files: list[str]
    starts: np.ndarray
    """Where each file's rows start, then the number of rows."""
    first_rows: np.ndarray
    origins: np.ndarray
    """For each file, its position among the origins; a workbook can give several."""
    dialect: Dialect
    notes: list[str]
    positions: np.ndarray | None = None
    """If rows were passed over while reading: each row's position in its file."""
    passed_over: int = 0
    unreadable: dict[str, str] = field(default_factory=dict)
    """By header, the first cell that was not a number or not a time."""

    def __len__(self) -> int:
        return int(self.starts[-1])

    def __contains__(self, role: str) -> bool:
        return role in self.headers

    @property
    def name(self) -> str:
        others = len(self.files) - 1
        return f"{self.files[0]} and {others} more" if others else self.files[0]

    @property
    def user_header(self) -> str:
        """In a log with no users, each session is one."""
        return self.headers.get("user_id") or self.headers["session_id"]

    def place(self, role: str) -> str:
        return f'{self.name}, column "{self.headers[role]}"'

    def account(self) -> str:
        """Which column is what."""
        read = [
            f'{role} from "{name}"' for role, name in self.headers.items() if role.isidentifier()
        ]
        more = ", ..." * (len(self.unused) > 12)
        unused = f"; left unused {', '.join(self.unused[:12])}{more}" if self.unused else ""
        return f"{self.name}: read {', '.join(read)}{unused}. source.columns can change this."

    def ids(self, role: str) -> EncodedColumn:
        ids = read_ids(self.columns[role])
        several = pc.match_substring_regex(ids.values, r"^(\[.*,.*\]|\{.*:.*,.*\})$")
        if pa.types.is_nested(self.columns[role].type) or (pc.mean(several).as_py() or 0) > 0.5:
            raise InputError(
                f"{self.place(role)}: its cells hold several values. "
                "Write a row, or a line of JSON, for each one."
            )
        self._give_up(role)
        return ids

    def text(self, role: str) -> pa.Array:
        """Trimmed text; all "" if there is no such column."""
        return as_text(self.columns.pop(role, pa.nulls(len(self), TEXT)))

    def numbers(self, role: str, large: bool = False) -> np.ndarray:
        """NaN where a cell is empty, and infinity where it is not a number."""
        numbers = read_numbers(self.columns[role], self.place(role), self.dialect.decimal, large)
        self._give_up(role, np.isinf(numbers))
        return numbers

    def times(self, role: str, zone: str) -> np.ndarray:
        """Nanoseconds in UTC, or `times.NO_TIME` or `times.BAD_TIME`."""
        times = read_times(self.columns[role], self.place(role), zone, self.dialect.date_format)
        self._give_up(role, times == BAD_TIME)
        return times

    def _give_up(self, role: str, unreadable: np.ndarray | None = None) -> None:
        if unreadable is not None and unreadable.any():
            cell = as_text(self.columns[role].slice(int(unreadable.argmax()), 1))[0].as_py()
            self.unreadable[self.headers[role]] = cell[:60]
        del self.columns[role]
        # Arrow keeps freed memory for itself, where NumPy cannot use it.
        pa.default_memory_pool().release_unused()

    def malformed(self) -> np.ndarray:
        """Which rows have more cells than the header, or are not valid JSON."""
        if MALFORMED_ROWS not in self.columns:
            return np.zeros(len(self), bool)
        return np.array(pc.fill_null(self.columns[MALFORMED_ROWS], False))

    def whereabouts(self, rows: np.ndarray) -> pd.DataFrame:
        """The `file` of some rows, and their `row` in it as a spreadsheet would number it."""
        file = np.searchsorted(self.starts, rows, side="right") - 1
        within = rows - self.starts[file] if self.positions is None else self.positions[rows]
        return pd.DataFrame(
            {
                "file": pd.Categorical(self.files).take(file),
                "row": within + self.first_rows[file],
            }
        )
