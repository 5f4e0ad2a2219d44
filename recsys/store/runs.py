"""A run is a folder of results. It appears in `runs/` whole or not at all."""

import json
import re
import secrets
import shutil
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from recsys.config.redaction import keyed_digest, without_secrets
from recsys.errors import InputError
from recsys.store.files import write_text
from recsys.store.workspace import FORMAT_VERSION, Workspace, refuse_newer

if TYPE_CHECKING:  # Listing the runs takes less time than importing pandas.
    import pandas as pd

    from recsys.store.stages import StageRecord

ID = re.compile(r"\d{8}T\d{6}\.\d{6}Z-[0-9a-f]{4}")
MANIFEST, REPORT = "manifest.json", "report.html"


@dataclass(frozen=True)
class Run:
    """A finished run is read from its folder: a manifest, a report and Parquet tables."""

    folder: Path

    @property
    def id(self) -> str:
        return self.folder.name

    @property
    def report(self) -> Path:
        return self.folder / REPORT

    def manifest(self) -> dict[str, Any]:
        """Read the manifest.

        Version 0.1.0 had no secret, so its digests are keyed here to compare with later ones.
        """
        manifest = self.as_written()
        if "study" in manifest and "study_file" not in manifest:
            key = Workspace(self.folder.parent.parent).secret
            manifest["study"] = without_secrets(manifest["study"], key)
            manifest["origin"] = keyed_digest(manifest.get("origin", ""), key)
        return manifest

    def as_written(self) -> dict[str, Any]:
        manifest: dict[str, Any] = json.loads((self.folder / MANIFEST).read_bytes())
        refuse_newer(manifest["format_version"], self.folder)
        return manifest

    def readable_manifest(self) -> dict[str, Any] | None:
        """Read the manifest, or give None if it is damaged."""
        try:
            return self.manifest()
        except (OSError, ValueError, KeyError, TypeError):
            return None

    def amend(self, **entries: Any) -> None:
        """Record in the manifest what happened after the run was published."""
        write_text(self.folder / MANIFEST, json.dumps(self.as_written() | entries, indent=2))

    def file(self, table: str) -> Path:
        return self.folder / f"{table}.parquet"

    def frame(self, name: str) -> "pd.DataFrame":
        from recsys.store.tables import Table

        return Table(self.file(name)).frame()


def alias_of(user: str, run_id: str, key: bytes) -> str:
    """Give a user's alias in a run's folder, which may be shared. Only `erase` looks it up."""
    return keyed_digest(f"{run_id} {user}", key)


def new_run_id() -> str:
    """Ids sort by start time."""
    return f"{datetime.now(UTC):%Y%m%dT%H%M%S.%f}Z-{secrets.token_hex(2)}"


def stage_entry(stage: "StageRecord") -> dict[str, Any]:
    return {
        "name": stage.name,
        "context": stage.context,
        "model": stage.model,
        "status": stage.status,
        "path": str(stage.path) if stage.path else None,
        "tables": list(stage.files),
        "seconds": round(stage.seconds, 3),
        "notes": stage.notes,
    }


def stage_folder(workspace: Workspace, entry: dict[str, Any]) -> Path:
    """Find a manifest's stage, in a workspace that may have moved since the run."""
    return workspace.stage(*Path(entry["path"]).parts[-3:-1])


def publish(
    workspace: Workspace, manifest: dict[str, Any], tables: dict[str, "pd.DataFrame"], report: str
) -> Run:
    from recsys.store.tables import write_table

    draft, run = workspace.drafts / manifest["id"], Run(workspace.runs / manifest["id"])
    try:
        for name, table in tables.items():
            write_table(table, draft / f"{name}.parquet")
        write_text(draft / REPORT, report)
        whole = {"format_version": FORMAT_VERSION, **manifest}
        write_text(draft / MANIFEST, json.dumps(whole, indent=2))
        workspace.runs.mkdir(exist_ok=True)
        draft.rename(run.folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    return run


def list_runs(workspace: Workspace) -> list[Run]:
    """List the finished runs, oldest first."""
    folders = sorted(path.parent for path in workspace.runs.glob(f"*/{MANIFEST}"))
    return [Run(folder) for folder in folders if ID.fullmatch(folder.name)]


def find_run(workspace: Workspace, name: str = "latest") -> Run:
    """Find a run by its id, the start or end of its id, `latest` or `previous`."""
    runs = list_runs(workspace)
    found = {"latest": runs[-1:], "previous": runs[-2:-1]}.get(
        name, [run for run in runs if run.id.startswith(name) or run.id.endswith(name)]
    )
    if len(found) != 1:
        problem = f"{len(found)} runs match" if found else "no run matches"
        raise InputError(f'{workspace.root}: {problem} "{name}". `recsys runs` lists them.')
    if found[0].readable_manifest() is None:
        raise InputError(f"{found[0].folder / MANIFEST} is damaged. Choose another run.")
    return found[0]
