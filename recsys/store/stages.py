"""A stage is a folder of Parquet tables and a record of them. The record is written last."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from pydantic_core import to_jsonable_python

from recsys.store.files import file_digest, write_text
from recsys.store.keys import digest
from recsys.store.tables import Table

RECORD, LOCK = "stage.json", ".lock"
_INTENT = ".tables"
"""This file is written first, so that even an unfinished stage's files are known to be ours."""
Status = Literal["computed", "cached", "failed"]


@dataclass(frozen=True)
class StageRecord:
    """A record describes a stored stage, and what became of it in a run."""

    name: str
    status: Status
    context: str | None = None
    model: str | None = None
    folder: Path = Path()
    files: dict[str, str] = field(default_factory=dict)
    """This maps each table to its digest. The first table is the main one."""
    artifact: str = ""
    """This Markdown shows the stage in the Prefect UI."""
    facts: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    seconds: float = 0.0
    reads: dict[str, str] = field(default_factory=dict)
    """This has the state of each file and package that it read from outside the stages."""

    @property
    def path(self) -> Path | None:
        return next((_file(self.folder, name) for name in self.files), None)

    @property
    def tables(self) -> dict[str, Table]:
        return {name: Table(_file(self.folder, name), known) for name, known in self.files.items()}


def find(folder: Path) -> StageRecord | None:
    """Read the stage in a folder, unless its record or a table is missing or damaged."""
    try:
        seal, record = json.loads((folder / RECORD).read_bytes())
        tables = record["files"].items()
        whole = all(file_digest(_file(folder, name)) == known for name, known in tables)
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return None
    sound = whole and seal == digest(record)
    return StageRecord(folder.parent.name, "cached", folder=folder, **record) if sound else None


def save(
    folder: Path, tables: dict[str, Table], facts: dict[str, Any], notes: list[str], artifact: str
) -> StageRecord:
    write_text(folder / _INTENT, "\n".join(tables))
    for name, table in tables.items():
        table.store(_file(folder, name))
    files = {name: table.digest for name, table in tables.items()}
    record = {"files": files, "artifact": artifact, "facts": facts, "notes": notes}
    record = to_jsonable_python(record, fallback=lambda value: value.tolist())
    write_text(folder / RECORD, json.dumps([digest(record), record]))
    return StageRecord(folder.parent.name, "computed", folder=folder, **record)


def files_in(folder: Path) -> list[Path]:
    """List what `save` may have written in a folder."""
    try:
        tables = (folder / _INTENT).read_text(encoding="utf-8", errors="replace").splitlines()
    except FileNotFoundError:
        tables = []
    names = [*(f"{table}.parquet" for table in tables), RECORD, LOCK, _INTENT]
    return [path for path in folder.iterdir() if path.name in names]


def _file(folder: Path, table: str) -> Path:
    return folder / f"{table}.parquet"
