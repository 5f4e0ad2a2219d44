"""Files of any format, or data frames, read as one table."""

import csv
import lzma
import zipfile
import zlib
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa

from recsys.compute.threads import as_they_come
from recsys.errors import InputError
from recsys.ingest.columns.cells import PACKED, TEXT, as_text, pack
from recsys.ingest.columns.names import plain
from recsys.ingest.columns.samples import ColumnSample
from recsys.ingest.columns.spec import ColumnSpec
from recsys.ingest.columns.table import MALFORMED_ROWS, Origin, SourceTable
from recsys.ingest.files.formats.delimited import read_delimited
from recsys.ingest.files.formats.frame import read_frame
from recsys.ingest.files.formats.json_lines import read_json
from recsys.ingest.files.formats.parquet import read_parquet
from recsys.ingest.files.formats.part import MALFORMED, FilePart, RowBatch
from recsys.ingest.files.formats.partitions import partition_of, with_partition
from recsys.ingest.files.formats.unpacking import unpack
from recsys.ingest.files.formats.workbook import read_workbook
from recsys.ingest.files.memory import MemoryBudget
from recsys.ingest.source import Dialect

READERS = {
    **dict.fromkeys((".csv", ".tsv", ".tab", ".txt", ".dat", ".psv"), read_delimited),
    **dict.fromkeys((".parquet", ".pq"), read_parquet),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), read_json),
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".xlsb", ".ods"), read_workbook),
}
_DAMAGE = (pa.ArrowException, EOFError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, csv.Error)

Cells: TypeAlias = Mapping[str, pa.ChunkedArray]
"""Of a batch, by role."""


@dataclass(frozen=True)
class ReadOptions:
    """How a table that may be large is held while it is read."""

    row_filter: Callable[[Cells, Sequence[str], int], np.ndarray] | None = None
    """Which rows of a batch to hold, from its cells, the header, and where it starts."""
    pack: Callable[[Cells], Cells] = dict
    room: MemoryBudget | None = None


class _Held(NamedTuple):
    """What is kept of a `RowBatch`."""

    cells: Cells
    positions: np.ndarray | None
    start: int
    end: int
    progress: float


@dataclass(frozen=True)
class _Taken:
    """What was read of a `FilePart`, by role."""

    name: str
    header: Sequence[str]
    headers: dict[str, str]
    columns: dict[str, pa.ChunkedArray]
    first_row: int
    notes: tuple[str, ...]
    positions: list[np.ndarray]
    """Of the rows that a sieve let through."""
    passed_over: int

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))


def read_table(
    origins: Sequence[Origin],
    wanted: ColumnSpec,
    dialect: Dialect | None = None,
    name: str = "table",
    keeping: ReadOptions = ReadOptions(),
) -> SourceTable:
    """Read files or data frames as one table. `name` is what messages call a data frame."""
    dialect = dialect or Dialect()
    labels = _labels(origins, name)
    read = _read_each(origins, labels, wanted, dialect, keeping)
    parts = [part for some in read for part in some]
    if not parts:
        raise InputError(f"{labels[0]}: the file is empty. Export it again.")
    headers = {role: header for part in parts for role, header in part.headers.items()}
    for part in parts:
        if "user_id" in headers and "user_id" not in part.headers:
            raise wanted.missing("user_id", part.header, part.name)
    used = {header for part in parts for header in part.headers.values()}
    roles = dict.fromkeys(role for part in parts for role in part.columns)
    return SourceTable(
        columns={role: _joined(parts, role) for role in roles},
        headers=headers,
        unused=[cell for cell in parts[0].header if cell.strip() and cell not in used],
        files=[part.name for part in parts],
        starts=np.cumsum([0, *map(len, parts)]),
        first_rows=np.array([part.first_row for part in parts]),
        origins=np.repeat(np.arange(len(read)), [len(some) for some in read]),
        dialect=dialect,
        notes=[*dict.fromkeys(note for part in parts for note in part.notes), *_unlike(parts)],
        positions=np.concatenate([one for part in parts for one in part.positions])
        if keeping.row_filter
        else None,
        passed_over=sum(part.passed_over for part in parts),
    )


def _read_each(
    origins: Sequence[Origin],
    labels: list[str],
    wanted: ColumnSpec,
    dialect: Dialect,
    keeping: ReadOptions,
) -> list[list[_Taken]]:
    """Of the files with one header, the largest decides the roles, so that all are read alike."""
    chosen: dict[tuple[str, ...], dict[str, int]] = {}
    keys = [partition_of(origin) if isinstance(origin, Path) else {} for origin in origins]
    seen = {key: [*{one.get(key) for one in keys}] for key in {key for one in keys for key in one}}

    def roles(part: FilePart) -> dict[str, int]:
        if (header := tuple(part.header)) not in chosen:
            samples = [
                ColumnSample(cell, partial(part.sample, at), dialect.date_format)
                for at, cell in enumerate(header)
            ]
            chosen[header] = wanted.choose(samples, part.name)
        return chosen[header]

    def watch(rows: int, progress: float) -> None:
        if keeping.room:
            keeping.room.check(labels[at], held + rows, (done + progress * sizes[at]) / total)

    sizes = [_size(origin) + 1 for origin in origins]
    held, done, total = 0, 0, sum(sizes)
    read: list[list[_Taken]] = [[] for _ in origins]
    for at in sorted(range(len(origins)), key=lambda at: -sizes[at]):
        with (
            _explained(labels[at]),
            closing(_parts(origins[at], labels[at], wanted, dialect)) as parts,
        ):
            for part in (with_partition(one, keys[at], seen) for one in parts):
                read[at].append(_take(part, roles(part), keeping, watch))
                held += len(read[at][-1])
        done += sizes[at]
    return read


def _take(
    part: FilePart, roles: dict[str, int], keeping: ReadOptions, watch: Callable[[int, float], None]
) -> _Taken:
    places = roles | {MALFORMED_ROWS: MALFORMED}

    def hold(batch: RowBatch) -> _Held:
        cells = {
            role: _plain(batch.columns[at]) for role, at in places.items() if at in batch.columns
        }
        end, positions = batch.start + len(batch), None
        if keeping.row_filter:
            chosen = keeping.row_filter(cells, part.header, batch.start)
            cells = {role: column.filter(chosen) for role, column in cells.items()}
            positions = (np.flatnonzero(chosen) + batch.start).astype(np.min_scalar_type(end))
        return _Held(keeping.pack(cells), positions, batch.start, end, batch.progress)

    batches: list[_Held] = []
    rows = 0
    for held in as_they_come(hold, part.read(sorted(set(roles.values())))):
        if held.start == 0:
            batches, rows = [], 0
        batches.append(held)
        rows += len(next(iter(held.cells.values())))
        watch(rows, held.progress)
    return _Taken(
        name=part.name,
        header=part.header,
        headers={role: part.header[at] for role, at in roles.items()},
        columns={
            role: _one_type([one.cells[role] for one in batches]) for role in batches[0].cells
        },
        first_row=part.first_row,
        notes=part.notes,
        positions=[one.positions for one in batches if one.positions is not None],
        passed_over=batches[-1].end - rows,
    )


def _plain(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """A file's own dictionary may hold values that no kept row has."""
    return column.cast(column.type.value_type) if pa.types.is_dictionary(column.type) else column


def _size(origin: Origin) -> int:
    return origin.stat().st_size if isinstance(origin, Path) and origin.exists() else 0


def _unlike(parts: list[_Taken]) -> list[str]:
    """An export that gains, loses or renames a column may have changed its meaning."""
    read = {part.name: {*map(plain, part.headers.values())} for part in parts}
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


def _parts(
    origin: Origin, name: str, wanted: ColumnSpec, dialect: Dialect
) -> Generator[FilePart, None, None]:
    if isinstance(origin, pd.DataFrame):
        yield read_frame(origin, name)
        return
    with TemporaryDirectory() as scratch:
        path = unpack(origin, name, Path(scratch))
        with path.open("rb") as file:
            other = read_parquet if file.read(4) == b"PAR1" else read_delimited
        yield from READERS.get(path.suffix.lower(), other)(path, name, wanted, dialect)


@contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except (*_DAMAGE, UnicodeError, OSError) as error:
        cause = getattr(error, "strerror", None) or str(error).partition("\n")[0][:200]
        undecodable = isinstance(error, UnicodeError) or "UTF8" in cause
        cure = "Set source.encoding" if undecodable else "Check that it is whole and named rightly"
        raise InputError(f"{name}: it cannot be read ({cause}). {cure}.") from None


def _joined(parts: list[_Taken], role: str) -> pa.ChunkedArray:
    return _one_type(
        [part.columns.get(role, pa.chunked_array([pa.nulls(len(part))])) for part in parts]
    )


def _one_type(pieces: list[pa.ChunkedArray]) -> pa.ChunkedArray:
    """One column from several, as text if they differ in type. Empty cells fit any."""
    filled = [piece.type for piece in pieces if piece.null_count < len(piece)]
    types = set(filled or [piece.type for piece in pieces if piece.type != pa.null()][:1])
    if len(types) > 1:
        types = {PACKED if PACKED in types else TEXT}
    common = types.pop() if types else pa.null()
    converted = (_as_type(piece, common) for piece in pieces if len(piece))
    return pa.chunked_array([chunk for piece in converted for chunk in piece.chunks], common)


def _as_type(piece: pa.ChunkedArray, common: pa.DataType) -> pa.ChunkedArray:
    if piece.type == common:
        return piece
    if common not in (TEXT, PACKED):
        return pa.chunked_array([pa.nulls(len(piece), common)])
    text = pa.chunked_array([as_text(piece)])
    return pack(text) if common == PACKED else text
