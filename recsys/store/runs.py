"""A run is a folder of results. It appears in `runs/` whole or not at all."""

import json
import secrets
import shutil
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import pandas as pd

from recsys.errors import InputError
from recsys.store.stages import Stage, write_table
from recsys.store.workspace import Workspace

FORMAT_VERSION = 1
MANIFEST, REPORT = "manifest.json", "report.html"


@dataclass(frozen=True)
class Run:
    folder: Path

    @property
    def id(self) -> str:
        return self.folder.name

    @property
    def report(self) -> Path:
        return self.folder / REPORT

    def manifest(self) -> dict[str, Any]:
        manifest: dict[str, Any] = json.loads((self.folder / MANIFEST).read_bytes())
        if manifest["format_version"] > FORMAT_VERSION:
            raise InputError(
                f"{self.folder} has format version {manifest['format_version']}, and this recsys "
                f"reads up to {FORMAT_VERSION}. Upgrade recsys, or use another workspace."
            )
        return manifest

    def readable_manifest(self) -> dict[str, Any] | None:
        """None if it is damaged."""
        try:
            return self.manifest()
        except (OSError, ValueError, KeyError, TypeError):
            return None

    def file(self, table: str) -> Path:
        return self.folder / f"{table}.parquet"

    def frame(self, name: str) -> pd.DataFrame:
        return pd.read_parquet(self.file(name))


def new_run_id() -> str:
    """Ids sort by start time."""
    return f"{datetime.now(UTC):%Y%m%dT%H%M%S.%f}Z-{secrets.token_hex(2)}"


def stage_entry(stage: Stage) -> dict[str, Any]:
    return {
        "name": stage.name,
        "context": stage.context,
        "model": stage.model,
        "status": stage.status,
        "path": str(stage.path) if stage.path else None,
        "seconds": round(stage.seconds, 3),
        "notes": stage.notes,
    }


def publish(
    workspace: Workspace, manifest: dict[str, Any], tables: dict[str, pd.DataFrame], report: str
) -> Run:
    draft, run = workspace.root / "drafts" / manifest["id"], Run(workspace.runs / manifest["id"])
    try:
        for name, table in tables.items():
            write_table(table, draft / f"{name}.parquet")
        (draft / REPORT).write_text(report, encoding="utf-8")
        whole = {"format_version": FORMAT_VERSION, **manifest}
        (draft / MANIFEST).write_text(json.dumps(whole, indent=2), encoding="utf-8")
        workspace.runs.mkdir(exist_ok=True)
        draft.rename(run.folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    return run


def list_runs(workspace: Workspace) -> list[Run]:
    """Oldest first."""
    return [Run(path.parent) for path in sorted(workspace.runs.glob(f"*/{MANIFEST}"))]
