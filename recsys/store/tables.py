"""Stages hand each other tables, which are stored as Parquet."""

import uuid
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from recsys.frames import to_pandas
from recsys.store.files import file_digest, replacing

Arrays = dict[str, np.ndarray]


class Table:
    """A table is in memory when it is made, and refers to its Parquet file once it is stored."""

    def __init__(self, content: pd.DataFrame | pa.Table | Arrays | Path, digest: str = "") -> None:
        if isinstance(content, pd.DataFrame):
            content = pa.Table.from_pandas(content, preserve_index=False, nthreads=1)
        self._content = content
        self._arrays = content if isinstance(content, dict) else None
        self.digest = digest or uuid.uuid4().hex
        """The digest is that of the file. A table in memory equals no other."""

    def store(self, path: Path) -> None:
        """Arrays stay in memory too, since the log that is used next is made of them."""
        self.digest, self._content = write_table(self.arrow(), path), path

    def __getstate__(self) -> dict[str, Any]:
        """A stored table travels as its path alone."""
        return vars(self) | ({"_arrays": None} if isinstance(self._content, Path) else {})

    @cached_property
    def columns(self) -> list[str]:
        stored = isinstance(self._content, Path)
        return list((pq.read_schema(self._content) if stored else self.arrow().schema).names)

    def arrow(self, columns: list[str] | None = None) -> pa.Table:
        if isinstance(self._content, Path):
            with pq.ParquetFile(self._content) as file:
                return file.read(columns)
        whole = pa.table(self._content) if isinstance(self._content, dict) else self._content
        return whole if columns is None else whole.select(columns)

    def frame(self, columns: list[str] | None = None) -> pd.DataFrame:
        return to_pandas(self.arrow(columns))

    def numbers(self, columns: list[str]) -> Arrays:
        """Read many short columns at once, with NaN for a gap.

        `arrays` is slower, but spares memory.
        """
        return dict(zip(columns, map(np.asarray, self.arrow(columns).columns), strict=True))

    def arrays(self, columns: list[str] | None = None) -> Arrays:
        """Give back the arrays that this table was made of."""
        if self._arrays is not None:
            return self._arrays
        if not isinstance(self._content, Path):
            return self.numbers(columns or self.columns)
        with pq.ParquetFile(self._content) as file:
            return {name: _column(file, name) for name in columns or file.schema.names}


def _column(file: pq.ParquetFile, name: str) -> np.ndarray:
    """Read a row group at a time, so that Arrow never holds a second copy of the column."""
    column = np.empty(file.metadata.num_rows, file.schema_arrow.field(name).type.to_pandas_dtype())
    start = 0
    for group in range(file.num_row_groups):
        part = file.read_row_group(group, [name], use_threads=False)[name]
        column[start : start + len(part)] = part.to_numpy()
        start += len(part)
    return column


def write_table(table: pd.DataFrame | pa.Table, path: Path) -> str:
    """Write a Parquet file whole or not at all, and return its digest."""
    if isinstance(table, pd.DataFrame):
        table = pa.Table.from_pandas(table, preserve_index=False)
    types = dict(zip(table.column_names, table.schema.types, strict=True))
    # For wide numbers, finding the distinct values or compressing costs more than all the rest.
    packed = [name for name, kind in types.items() if kind in (pa.int32(), pa.int64())]
    others = [name for name in types if name not in packed]
    # Each row group repeats a column's whole dictionary, so a table of ids gets only one.
    has_ids = any(map(pa.types.is_dictionary, types.values()))
    with replacing(path) as temporary:
        pq.write_table(
            table,
            temporary,
            row_group_size=1 << 26 if has_ids else 1 << 20,
            column_encoding=dict.fromkeys(packed, "DELTA_BINARY_PACKED"),
            use_dictionary=[name for name in others if not pa.types.is_floating(types[name])],
            compression=dict.fromkeys(others, "snappy") | dict.fromkeys(packed, "none"),
            write_statistics=False,
            dictionary_pagesize_limit=1 << 30,
        )
        return file_digest(temporary)
