"""The wanted columns of any table files, under the names of their roles."""

import csv
import lzma
import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from recsys.errors import InputError
from recsys.sources.cells import TEXT, Coded, as_text, read_ids, read_numbers
from recsys.sources.columns import Wanted, plain
from recsys.sources.formats.columnar import read_frame, read_parquet
from recsys.sources.formats.delimited import read_delimited
from recsys.sources.formats.json_lines import read_json
from recsys.sources.formats.part import MALFORMED, Part
from recsys.sources.formats.unpacking import unpack
from recsys.sources.formats.workbook import read_workbook
from recsys.sources.source import Dialect
from recsys.sources.times import BAD_TIME, read_times

READERS = {
    **dict.fromkeys((".csv", ".tsv", ".tab", ".txt", ".dat", ".psv"), read_delimited),
    **dict.fromkeys((".parquet", ".pq"), read_parquet),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), read_json),
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".xlsb", ".ods"), read_workbook),
}
_DAMAGE = (pa.ArrowException, EOFError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, csv.Error)

Origin: TypeAlias = Path | pd.DataFrame


@dataclass(frozen=True)
class Table:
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

    def ids(self, role: str) -> Coded:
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

    def numbers(self, role: str) -> np.ndarray:
        """NaN where a cell is empty, and infinity where it is not a number."""
        numbers = read_numbers(self.columns[role], self.place(role), self.dialect.decimal)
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
        if MALFORMED not in self.columns:
            return np.zeros(len(self), bool)
        return np.array(pc.fill_null(self.columns[MALFORMED], False))

    def whereabouts(self, rows: np.ndarray) -> pd.DataFrame:
        """The `file` of some rows, and their `row` in it as a spreadsheet would number it."""
        file = np.searchsorted(self.starts, rows, side="right") - 1
        return pd.DataFrame(
            {
                "file": pd.Categorical(self.files).take(file),
                "row": rows - self.starts[file] + self.first_rows[file],
            }
        )


def read_table(
    origins: Sequence[Origin], wanted: Wanted, dialect: Dialect | None = None, name: str = "table"
) -> Table:
    """Read files or data frames as one table. `name` is what messages call a data frame."""
    dialect = dialect or Dialect()
    labels = _labels(origins, name)
    read = [_parts(*each, wanted, dialect) for each in zip(origins, labels, strict=True)]
    parts = [part for some in read for part in some]
    if not parts:
        raise InputError(f"{labels[0]}: the file is empty. Export it again.")
    headers = {role: part.header[at] for part in parts for role, at in part.chosen.items()}
    used = {part.header[at] for part in parts for at in part.chosen.values()}
    roles = dict.fromkeys(role for part in parts for role in part.columns)
    return Table(
        columns={role: _joined(parts, role) for role in roles},
        headers=headers,
        unused=[cell for cell in parts[0].header if cell.strip() and cell not in used],
        files=[part.name for part in parts],
        starts=np.cumsum([0, *map(len, parts)]),
        first_rows=np.array([part.first_row for part in parts]),
        origins=np.repeat(np.arange(len(read)), [len(some) for some in read]),
        dialect=dialect,
        notes=[*dict.fromkeys(note for part in parts for note in part.notes), *_unlike(parts)],
    )


def _unlike(parts: list[Part]) -> list[str]:
    """An export that gains, loses or renames a column may have changed its meaning."""
    read = {part.name: {plain(part.header[at]) for at in part.chosen.values()} for part in parts}
    first = parts[0].name
    for name, headers in read.items():
        if differing := sorted(headers ^ read[first]):
            return [f"{first} and {name} differ in their columns: {', '.join(differing[:8])}."]
    return []


def _labels(origins: Sequence[Origin], name: str) -> list[str]:
    """File names, with as many folders as it takes to tell them apart."""
    paths = [(name,) if isinstance(each, pd.DataFrame) else each.parts for each in origins]
    depth = 1
    while len({path[-depth:] for path in paths}) < len(set(paths)):
        depth += 1
    return [str(Path(*path[-depth:])) for path in paths]


def _parts(origin: Origin, name: str, wanted: Wanted, dialect: Dialect) -> list[Part]:
    if isinstance(origin, pd.DataFrame):
        return [read_frame(origin, name, wanted)]
    try:
        with TemporaryDirectory() as scratch:
            path = unpack(origin, name, Path(scratch))
            return READERS.get(path.suffix.lower(), read_delimited)(path, name, wanted, dialect)
    except (*_DAMAGE, UnicodeError, OSError) as error:
        cause = getattr(error, "strerror", None) or str(error).partition("\n")[0][:200]
        undecodable = isinstance(error, UnicodeError) or "UTF8" in cause
        cure = "Set source.encoding" if undecodable else "Check that it is whole and named rightly"
        raise InputError(f"{name}: it cannot be read ({cause}). {cure}.") from None


def _joined(parts: list[Part], role: str) -> pa.ChunkedArray:
    """One column from every part, as text if the parts give it different types."""
    given = [part.columns[role] for part in parts if role in part.columns]
    types = {column.type for column in given if len(column)} or {given[0].type}
    common = next(iter(types)) if len(types) == 1 else TEXT
    chunks: list[pa.Array] = []
    for part in filter(len, parts):
        column = part.columns[role] if role in part.columns else pa.nulls(len(part), common)
        column = column if column.type == common else as_text(column)
        chunks += column.chunks if isinstance(column, pa.ChunkedArray) else [column]
    return pa.chunked_array(chunks, common)
