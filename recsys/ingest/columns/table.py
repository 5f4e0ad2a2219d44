"""A `SourceTable` holds the chosen columns of one or more files, before they are parsed."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from recsys.errors import InputError
from recsys.ingest.columns.cells import TEXT, EncodedColumn, as_text, encode, read_ids, read_numbers
from recsys.ingest.columns.suggestions import MANUAL
from recsys.ingest.columns.times import BAD_TIME, read_times
from recsys.ingest.source import Dialect

MALFORMED_ROWS = "\0malformed"
"""Under this key, a reader marks the rows that it could not split into cells."""

Origin: TypeAlias = Path | pd.DataFrame
"""A table is read from files or from data frames."""


@dataclass(frozen=True)
class OptionColumn:
    """An option such as `source.value` names this column by its header, for a use of its own."""

    option: str
    header: str
    position: int = 0
    """This is the column's position in the option's list, which may name a header twice."""


ColumnKey: TypeAlias = str | OptionColumn
"""A table holds a column under its role, such as "item_id", or under the option that names it."""


@dataclass(frozen=True)
class SourceTable:
    """A source table holds the rows of one or more files, one file after another.

    The methods that parse a column also remove it from `columns`, so that its memory is freed. So
    each column can be taken once.
    """

    columns: dict[ColumnKey, pa.ChunkedArray]
    headers: dict[ColumnKey, str]
    """The files have these headers for the columns, also for those that have been taken."""
    unused: list[str]
    """The files also have these headers, whose columns were not read."""
    files: list[str]
    starts: np.ndarray
    """These are the files' first rows and then the number of rows, of shape (files + 1,)."""
    first_rows: np.ndarray
    """A spreadsheet gives each file's first row of data this number: shape (files,)."""
    origins: np.ndarray
    """Each file comes from the `Origin` at this position: shape (files,). Each sheet is a file."""
    dialect: Dialect
    notes: list[str]
    """The user is told these things about the table. Whatever parses it adds its own."""
    routine: list[str] = field(default_factory=list)
    """These further notes say how the table was read, and warn of nothing."""
    positions: np.ndarray | None = None
    """Each row has this position in its file: shape (rows,). It is None if every row was held."""
    dropped_rows: int = 0
    """This many rows were outside the sample, and were dropped while the files were read."""
    unreadable: dict[str, str] = field(default_factory=dict)
    """This holds, by header, the first cell that was not a number or not a time."""

    def __len__(self) -> int:
        return int(self.starts[-1])

    def __contains__(self, key: ColumnKey) -> bool:
        return key in self.headers

    @property
    def name(self) -> str:
        others = len(self.files) - 1
        return f"{self.files[0]} and {others} more" if others else self.files[0]

    @property
    def roles(self) -> dict[str, str]:
        """These are the headers of the columns that have a role, by role."""
        return {key: header for key, header in self.headers.items() if isinstance(key, str)}

    @property
    def user_header(self) -> str:
        """This is the header of the users. In a log with no users, each session is one."""
        return self.headers.get("user_id") or self.headers["session_id"]

    def place(self, key: ColumnKey) -> str:
        """Name the file and the column, for the start of a message."""
        return f'{self.name}, column "{self.headers[key]}"'

    def account(self) -> str:
        """Tell the user which column was read for which role."""
        read = [f'{role} from "{header}"' for role, header in self.roles.items()]
        more = ", ..." * (len(self.unused) > 12)
        unused = f"; left unused {', '.join(self.unused[:12])}{more}" if self.unused else ""
        return f"{self.name}: read {', '.join(read)}{unused}. source.columns can change this."

    def ids(self, key: ColumnKey) -> EncodedColumn:
        """Take a column as ids, or stop if its cells hold several each."""
        ids = read_ids(self.columns[key])
        several = pc.match_substring_regex(ids.values, r"^(\[.*,.*\]|\{.*:.*,.*\})$")
        if pa.types.is_nested(self.columns[key].type) or (pc.mean(several).as_py() or 0) > 0.5:
            raise InputError(
                f"{self.place(key)}: its cells hold several values. "
                f"source.reshape can make a row for each one. {MANUAL}"
            )
        self._release(key)
        return ids

    def text(self, key: ColumnKey) -> pa.Array:
        """Take a column as trimmed text. A column that the table lacks is all ""."""
        return as_text(self.columns.pop(key, pa.nulls(len(self), TEXT)))

    def numbers(self, key: ColumnKey, large: bool = False) -> np.ndarray:
        """Take a column as numbers: NaN for an empty cell, and infinity for an unreadable one."""
        numbers = read_numbers(self.columns[key], self.place(key), self.dialect.decimal, large)
        self._release(key, np.isinf(numbers))
        return numbers

    def times(self, key: ColumnKey, zone: str) -> np.ndarray:
        """Take a column as nanoseconds in UTC, or `NO_TIME` or `BAD_TIME`."""
        times = read_times(self.columns[key], self.place(key), zone, self.dialect.date_format)
        self._release(key, times == BAD_TIME)
        return times

    def encoded(self, key: ColumnKey) -> EncodedColumn:
        """Take a column as its distinct texts."""
        return encode(self.columns.pop(key))

    def _release(self, key: ColumnKey, unreadable: np.ndarray | None = None) -> None:
        """Free a column that has been parsed, and keep its first unreadable cell for messages."""
        if unreadable is not None and unreadable.any():
            cell = as_text(self.columns[key].slice(int(unreadable.argmax()), 1))[0].as_py()
            self.unreadable[self.headers[key]] = cell[:60]
        del self.columns[key]
        # Arrow keeps freed memory for itself, where NumPy cannot use it.
        pa.default_memory_pool().release_unused()

    def malformed(self) -> np.ndarray:
        """Mark the rows that have more cells than the header, or that are not valid JSON."""
        if MALFORMED_ROWS not in self.columns:
            return np.zeros(len(self), bool)
        return np.array(pc.fill_null(self.columns[MALFORMED_ROWS], False))

    def file_and_row(self, rows: np.ndarray) -> pd.DataFrame:
        """Give the `file` of some rows, and their `row` in it as a spreadsheet would number it."""
        file = np.searchsorted(self.starts, rows, side="right") - 1
        within = rows - self.starts[file] if self.positions is None else self.positions[rows]
        names = pd.Categorical(self.files).take(file)
        return pd.DataFrame({"file": names, "row": within + self.first_rows[file]})
