"""`read_table` reads files of any format, or data frames, as one `SourceTable`.

Each file is opened as parts by the reader of its format. The `ColumnSpec` gives roles to a part's
columns, only those columns are read, and the parts are then joined role by role.
"""

import csv
import lzma
import re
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
from recsys.ingest.columns.names import normalize
from recsys.ingest.columns.spec import ColumnSample, ColumnSpec, Positions
from recsys.ingest.columns.table import MALFORMED_ROWS, ColumnKey, Origin, SourceTable
from recsys.ingest.files.formats.delimited import read_delimited
from recsys.ingest.files.formats.frame import read_frame
from recsys.ingest.files.formats.json_lines import read_json
from recsys.ingest.files.formats.parquet import read_parquet
from recsys.ingest.files.formats.part import (
    MALFORMED,
    FilePart,
    RowBatch,
    partition_of,
    with_a_row_each,
    with_partition,
)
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
_JSON = re.compile(rb'(?m)^(\xef\xbb\xbf)?\s*(\[\s*)?\{\s*"[^"]+"\s*:')
_DAMAGE = (pa.ArrowException, EOFError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, csv.Error)

Cells: TypeAlias = Mapping[ColumnKey, pa.ChunkedArray]
"""The columns of one batch are keyed by role, and each has the shape (rows,)."""


@dataclass(frozen=True)
class ReadOptions:
    """These options limit the memory that a large table takes while it is read."""

    row_filter: Callable[[Cells, Sequence[str], int], np.ndarray] | None = None
    """Given a batch's cells, header and start, this returns a mask of shape (rows,) to keep."""
    pack: Callable[[Cells], Cells] = dict
    """This turns the kept cells of a batch into a smaller form."""
    budget: MemoryBudget | None = None
    """The budget is checked after each batch."""


class _KeptBatch(NamedTuple):
    """This is what remains of a `RowBatch` once it is filtered and packed."""

    cells: Cells
    positions: np.ndarray | None
    start: int
    end: int
    progress: float


@dataclass(frozen=True)
class _KeptPart:
    """This is what remains of a `FilePart` once it is read. Its columns are keyed by role."""

    name: str
    header: Sequence[str]
    headers: dict[ColumnKey, str]
    columns: dict[ColumnKey, pa.ChunkedArray]
    first_row: int
    notes: tuple[str, ...]
    positions: list[np.ndarray]
    """With a row filter, each batch adds the positions of its kept rows in the part."""
    dropped_rows: int

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))


def read_table(
    origins: Sequence[Origin],
    spec: ColumnSpec,
    dialect: Dialect | None = None,
    name: str = "table",
    options: ReadOptions = ReadOptions(),
) -> SourceTable:
    """Read files or data frames as one table. `name` is what messages call a data frame."""
    dialect = dialect or Dialect()
    labels = _labels(origins, name)
    read = _read_origins(origins, labels, spec, dialect, options)
    parts = [part for some in read for part in some]
    if not parts:
        raise InputError(f"{labels[0]}: the file is empty. Export it again.")
    headers = {role: header for part in parts for role, header in part.headers.items()}
    for part in parts:
        if "user_id" in headers and "user_id" not in part.headers:
            raise spec.missing("user_id", part.header, part.name)
    used = {header for part in parts for header in part.headers.values()}
    roles = dict.fromkeys(role for part in parts for role in part.columns)
    positions = [one for part in parts for one in part.positions]
    notes = dict.fromkeys(note for part in parts for note in part.notes)
    return SourceTable(
        columns={role: _joined(parts, role) for role in roles},
        headers=headers,
        unused=[cell for cell in parts[0].header if cell.strip() and cell not in used],
        files=[part.name for part in parts],
        starts=np.cumsum([0, *map(len, parts)]),
        first_rows=np.array([part.first_row for part in parts]),
        origins=np.repeat(np.arange(len(read)), [len(some) for some in read]),
        dialect=dialect,
        notes=[*notes, *_differing_columns(parts)],
        positions=np.concatenate(positions) if options.row_filter else None,
        dropped_rows=sum(part.dropped_rows for part in parts),
    )


def _read_origins(
    origins: Sequence[Origin],
    labels: list[str],
    spec: ColumnSpec,
    dialect: Dialect,
    options: ReadOptions,
) -> list[list[_KeptPart]]:
    """Return the parts of each origin, in the order of the origins.

    The largest file is read first, and decides the roles for all the files that have its header.
    """
    chosen: dict[tuple[str, ...], Positions] = {}
    keys = [partition_of(origin) if isinstance(origin, Path) else {} for origin in origins]
    seen = {key: [*{one.get(key) for one in keys}] for key in {key for one in keys for key in one}}

    def roles(part: FilePart) -> Positions:
        if (header := tuple(part.header)) not in chosen:
            samples = [
                ColumnSample(cell, partial(part.sample, at), dialect.date_format)
                for at, cell in enumerate(header)
            ]
            chosen[header] = spec.choose(samples, part.name)
        return chosen[header]

    def watch(rows: int, progress: float) -> None:
        if options.budget:
            options.budget.check(labels[at], held + rows, (done + progress * sizes[at]) / total)

    sizes = [_size(origin) + 1 for origin in origins]
    held, done, total = 0, 0, sum(sizes)
    read: list[list[_KeptPart]] = [[] for _ in origins]
    for at in sorted(range(len(origins)), key=lambda at: -sizes[at]):
        with opened(origins[at], labels[at], spec, dialect) as parts:
            for part in (with_partition(one, keys[at], seen) for one in parts):
                places = roles(part)
                rows = with_a_row_each(part, places["item_id"]) if spec.flattens else part
                read[at].append(_read_part(rows, places, options, watch))
                held += len(read[at][-1])
        done += sizes[at]
    return read


def _read_part(
    part: FilePart, roles: Positions, options: ReadOptions, watch: Callable[[int, float], None]
) -> _KeptPart:
    places = roles | {MALFORMED_ROWS: MALFORMED}

    def hold(batch: RowBatch) -> _KeptBatch:
        cells = {role: batch.columns[at] for role, at in places.items() if at in batch.columns}
        cells = {role: _without_dictionary(column) for role, column in cells.items()}
        end, positions = batch.start + len(batch), None
        if options.row_filter:
            chosen = options.row_filter(cells, part.header, batch.start)
            cells = {role: column.filter(chosen) for role, column in cells.items()}
            positions = (np.flatnonzero(chosen) + batch.start).astype(np.min_scalar_type(end))
        return _KeptBatch(options.pack(cells), positions, batch.start, end, batch.progress)

    kept: list[_KeptBatch] = []
    rows = 0
    for held in as_they_come(hold, part.read(sorted(set(roles.values())))):
        if held.start == 0:
            kept, rows = [], 0
        kept.append(held)
        rows += len(next(iter(held.cells.values())))
        watch(rows, held.progress)
    columns = {role: _concatenate([one.cells[role] for one in kept]) for role in kept[0].cells}
    return _KeptPart(
        name=part.name,
        header=part.header,
        headers={role: part.header[at] for role, at in roles.items()},
        columns=columns,
        first_row=part.first_row,
        notes=part.notes,
        positions=[one.positions for one in kept if one.positions is not None],
        dropped_rows=kept[-1].end - rows,
    )


def _without_dictionary(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Decode a dictionary column, since a file's dictionary may hold values of no kept row."""
    return column.cast(column.type.value_type) if pa.types.is_dictionary(column.type) else column


def _size(origin: Origin) -> int:
    return origin.stat().st_size if isinstance(origin, Path) and origin.exists() else 0


def _differing_columns(parts: list[_KeptPart]) -> list[str]:
    """Warn if the files differ in their columns, since the export may have changed its meaning."""
    read = {part.name: {*map(normalize, part.headers.values())} for part in parts}
    first = parts[0].name
    for name, headers in read.items():
        if differing := sorted(headers ^ read[first]):
            return [f"{first} and {name} differ in their columns: {', '.join(differing[:8])}."]
    return []


def _labels(origins: Sequence[Origin], name: str) -> list[str]:
    """Return the files' names, with as many folders as it takes to tell them apart."""
    paths = [(name,) if isinstance(each, pd.DataFrame) else each.parts for each in origins]
    depth = 1
    while len({path[-depth:] for path in paths}) < len(set(paths)):
        depth += 1
    return [str(Path(*path[-depth:])) for path in paths]


def _parts(
    origin: Origin, name: str, spec: ColumnSpec, dialect: Dialect
) -> Generator[FilePart, None, None]:
    """Open an origin with the reader for its ending. With an unknown one, its start decides."""
    if isinstance(origin, pd.DataFrame):
        yield read_frame(origin, name)
        return
    with TemporaryDirectory() as scratch:
        path = unpack(origin, name, Path(scratch))
        with path.open("rb") as file:
            start = file.read(300)
        other = read_parquet if start.startswith(b"PAR1") else read_delimited
        reader = READERS.get(path.suffix.lower(), other)
        is_json = reader is read_delimited and _JSON.search(start) and not dialect.header
        yield from (read_json if is_json else reader)(path, name, spec, dialect)


@contextmanager
def opened(
    origin: Origin, name: str, spec: ColumnSpec, dialect: Dialect
) -> Iterator[Iterator[FilePart]]:
    """Yield an origin's parts, and turn a damaged file's errors into an `InputError`."""
    try:
        with closing(_parts(origin, name, spec, dialect)) as parts:
            yield parts
    except (*_DAMAGE, UnicodeError, OSError) as error:
        cause = getattr(error, "strerror", None) or str(error).partition("\n")[0][:200]
        undecodable = isinstance(error, UnicodeError) or "UTF8" in cause
        cure = "Set source.encoding" if undecodable else "Check that it is whole and named rightly"
        raise InputError(f"{name}: it cannot be read ({cause}). {cure}.") from None


def _joined(parts: list[_KeptPart], role: ColumnKey) -> pa.ChunkedArray:
    pieces = [part.columns.get(role, pa.chunked_array([pa.nulls(len(part))])) for part in parts]
    return _concatenate(pieces)


def _concatenate(pieces: list[pa.ChunkedArray]) -> pa.ChunkedArray:
    """Join pieces into one column, as text if they differ in type. Empty cells fit any type."""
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
