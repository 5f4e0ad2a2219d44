"""This module reads Parquet files as pandas, Spark and Hive write them."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from zoneinfo import ZoneInfo

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from recsys.errors import InputError
from recsys.ingest.columns.cells import Column
from recsys.ingest.columns.names import INSIDE
from recsys.ingest.columns.spec import ColumnSpec, draw_rows
from recsys.ingest.files.formats.part import FilePart, RowBatch, Shape, with_records
from recsys.ingest.files.formats.unpacking import ANY_RATIO_BYTES, refuse_bomb
from recsys.ingest.source import Dialect

BATCH_ROWS = 2**18
BATCH_BYTES = 2**24
_SAMPLED_GROUPS = 4


def read_parquet(path: Path, name: str, spec: ColumnSpec, dialect: Dialect) -> Iterator[FilePart]:
    """Open a Parquet file as one part."""
    # In nanoseconds, Spark's 9999-12-31 would wrap round to 1816.
    options = {"pre_buffer": False, "buffer_size": 2**20, "coerce_int96_timestamp_unit": "us"}
    with pq.ParquetFile(path, **options) as file:
        row = {field.name: _shape(field.type) for field in file.schema_arrow}
        key, header = with_records(row, spec, name)
        header += [one for one in row if file.schema_arrow.names.count(one) > 1]
        table = _ParquetTable(file, name, path.stat().st_size, header, key)
        yield FilePart(name, header, table.sample, table.read)


def _shape(kind: pa.DataType) -> Shape:
    if pa.types.is_struct(kind):
        return {field.name: _shape(field.type) for field in kind}
    return [_shape(kind.value_type)] if isinstance(kind, pa.ListType | pa.LargeListType) else None


def _with_fields(name: str, column: pa.Array) -> dict[str, pa.Array]:
    """Give a column, and any fields of its records at any depth, by their dotted names."""
    found = {name: column}
    for at, field in enumerate(column.type if pa.types.is_struct(column.type) else ()):
        found |= _with_fields(f"{name}.{field.name}", pc.struct_field(column, [at]))
    return found


def stated_zone(path: Path) -> str | None:
    """Return the time zone that a Parquet file's writer, such as the scraper, gave for the log."""
    try:
        zone = (pq.read_schema(path).metadata or {})[b"recsys.timezone"].decode()
        return ZoneInfo(zone).key
    except (KeyError, ValueError, OSError):
        return None


def stated_rows(path: Path) -> int:
    """Return the rows in a Parquet file's footer, or 0 for any other file.

    A file with list columns also gives 0, since its records may be fewer than its rows.
    """
    try:
        about = pq.read_metadata(path)
        return 0 if any(leaf.max_repetition_level for leaf in about.schema) else about.num_rows
    except (ValueError, OSError, pa.ArrowException):
        return 0


@dataclass(frozen=True)
class _ParquetTable:
    """An open Parquet file is sampled and read through the `header` that was made for it."""

    file: pq.ParquetFile
    name: str
    size: int
    """The file has this many bytes."""
    header: list[str]
    record_list: str | None
    """If the rows are the records of a list, this column holds the list."""

    def read(self, places: list[int]) -> Iterator[RowBatch]:
        total, start = self.file.metadata.num_rows, 0
        refuse_bomb(self.name, self.size, total * 8 * len(places))
        for pieces in self._piece_groups(places):
            columns = map(pa.chunked_array, zip(*pieces, strict=True))
            end = start + sum(len(piece[0]) for piece in pieces)
            progress = end / total if 0 < end < total else 1
            yield RowBatch(dict(zip(places, columns, strict=True)), start, progress)
            start = end

    def _piece_groups(self, places: list[int]) -> Iterator[list[list[pa.Array]]]:
        """Group the small pieces in which text is decoded into batches of about `BATCH_BYTES`."""
        pieces, decoded, given = [], 0, 0
        for piece in self._batches(places, [*range(self.file.num_row_groups)]):
            decoded += sum(column.nbytes for column in piece)
            refuse_bomb(self.name, self.size, decoded)
            pieces.append(piece)
            if decoded - given >= BATCH_BYTES:
                yield pieces
                pieces, given = [], decoded
        if pieces:
            yield pieces

    def sample(self, place: int) -> Column:
        groups = draw_rows(self.file.num_row_groups, _SAMPLED_GROUPS).tolist()
        chunks, decoded = [], 0
        for (chunk,) in self._batches([place], groups):
            chunks.append(chunk)
            if (decoded := decoded + chunk.nbytes) > ANY_RATIO_BYTES // 4:
                break
        column = pa.chunked_array(chunks)
        return column.take(draw_rows(len(column)))

    def _batches(self, places: list[int], groups: list[int]) -> Iterator[list[pa.Array]]:
        """Decode some row groups in pieces, since whole columns take twice their size."""
        names = [self.header[at] for at in places]
        if doubled := [name for name in names if self.header.count(name) > 1]:
            raise InputError(
                f'{self.name}: two columns are called "{doubled[0]}". Rename or remove one. In a '
                "query, list the columns in place of *, and rename with AS."
            )
        inside = f"{self.record_list}{INSIDE}"
        stored = [name for name in names if not name.startswith(inside)]
        stored += [self.record_list] if self.record_list else []
        schema = self.file.schema_arrow
        empty = pa.record_batch([pa.nulls(0, kind) for kind in schema.types], schema=schema)
        batches = self.file.iter_batches(self._batch_rows(stored), groups, stored)
        in_utc = {leaf.path for leaf in self.file.schema if leaf.physical_type == "INT96"}
        for batch in batches if self.file.metadata.num_rows else [empty]:
            columns: dict[str, pa.Array] = {}
            for name, column in zip(batch.column_names, batch.columns, strict=True):
                columns |= _with_fields(name, column)
            if self.record_list:
                records = columns.pop(self.record_list)
                rows, fields = pc.list_parent_indices(records), pc.list_flatten(records)
                columns = {name: column.take(rows) for name, column in columns.items()}
                columns |= _with_fields(inside.removesuffix("."), fields)
            for name in in_utc & columns.keys():
                columns[name] = columns[name].cast(pa.timestamp("us", "UTC"))
            yield [columns[name] for name in names]

    def _batch_rows(self, stored: list[str]) -> int:
        """Return the rows of a piece: few for text, since one stored text may fill every row."""
        texts = [leaf.path for leaf in self.file.schema if leaf.physical_type == "BYTE_ARRAY"]
        if any(path == name or path.startswith(f"{name}.") for path in texts for name in stored):
            return max(self.file.metadata.num_rows // 500, 256)
        return BATCH_ROWS
