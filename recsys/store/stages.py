"""A stage is a folder of Parquet tables and a record of them. The record is written last."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from pydantic_core import to_jsonable_python

from recsys.store.files import file_digest, replacing, write_text
from recsys.store.keys import digest

RECORD, LOCK = "stage.json", ".lock"
_INTENT = ".tables"
"""Written first, so that even the files of an unfinished stage are known to be ours."""
Status = Literal["computed", "cached", "failed"]


@dataclass(frozen=True, eq=False)
class Output:
    """What computing a stage gives."""

    tables: dict[str, pd.DataFrame | pa.Table]
    """The first is the main one."""
    artifact: str
    """Markdown that shows the stage in the Prefect UI."""
    facts: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    """Sentences for the terminal and the report."""


@dataclass(frozen=True)
class Stage:
    """A reference to a stored stage. Tasks pass these, never tables."""

    name: str
    status: Status
    context: str | None = None
    model: str | None = None
    folder: Path | None = None
    files: dict[str, str] = field(default_factory=dict)
    """The digest of each table."""
    artifact: str = ""
    facts: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    seconds: float = 0.0

    @property
    def digest(self) -> str:
        """Of the content, for the keys of later stages."""
        return digest(self.files, self.facts)

    @property
    def path(self) -> Path | None:
        return self.file(next(iter(self.files))) if self.files else None

    def file(self, table: str) -> Path:
        assert self.folder is not None, "a failed stage has no tables"
        return self.folder / f"{table}.parquet"

    def table(self, name: str) -> pa.Table:
        with pq.ParquetFile(self.file(name)) as file:
            return file.read()

    def frame(self, name: str) -> pd.DataFrame:
        return self.table(name).to_pandas()


def find(folder: Path) -> dict[str, Any] | None:
    """The record in a stage's folder, unless it or a table is missing or damaged."""
    try:
        seal, record = json.loads((folder / RECORD).read_bytes())
        tables = record["files"].items()
        whole = all(file_digest(folder / f"{name}.parquet") == known for name, known in tables)
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return None
    return record if whole and seal == digest(record) else None


def save(folder: Path, output: Output) -> dict[str, Any]:
    write_text(folder / _INTENT, "\n".join(output.tables))
    files = {
        name: write_table(one, folder / f"{name}.parquet") for name, one in output.tables.items()
    }
    record = {"files": files, "artifact": output.artifact, "facts": output.facts}
    record = to_jsonable_python(
        record | {"notes": output.notes}, fallback=lambda value: value.tolist()
    )
    write_text(folder / RECORD, json.dumps([digest(record), record]))
    return record


def files_in(folder: Path) -> list[Path]:
    """What `save` may have written there."""
    try:
        tables = (folder / _INTENT).read_text(encoding="utf-8", errors="replace").splitlines()
    except FileNotFoundError:
        tables = []
    names = [*(f"{table}.parquet" for table in tables), RECORD, LOCK, _INTENT]
    return [path for path in folder.iterdir() if path.name in names]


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
