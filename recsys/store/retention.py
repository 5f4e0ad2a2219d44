"""Retention frees the disk of what can be computed or downloaded again.

Files are removed one by one, by the names that the product gave them, and no link is followed.
"""

import re
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import Field

from recsys.config.options import Options
from recsys.store import stages
from recsys.store.files import TEMPORARY
from recsys.store.keys import digest
from recsys.store.locks import if_unused
from recsys.store.runs import ID, MANIFEST, REPORT, list_runs, stage_folder
from recsys.store.workspace import Workspace

_KEY = re.compile("[0-9a-f]{32}")
_SNAPSHOTS = ("events.parquet", "items.parquet", "users.parquet")


class Retention(Options):
    """What stays on disk after each run. Metrics and manifests always stay."""

    runs: int = Field(10, ge=0, le=100_000)
    """Keep the stages and downloads of this many of the latest runs."""
    hours: float = Field(36, ge=0, le=100_000)
    """Also keep what an unfinished run used this recently, so that the next one can resume."""
    reports: int = Field(400, ge=1, le=100_000)
    """Keep this many of the latest reports."""


def clean(
    workspace: Workspace, retention: Retention, dry_run: bool = False, for_gates: bool = True
) -> list[int] | None:
    """Remove the files that are not needed, and return the size of each in bytes.

    During a run, which cleans when it ends, do nothing and return None.
    """
    with if_unused(workspace) as unused:
        if not unused:
            return None
        files = list(_unneeded(workspace, retention, for_gates))
        sizes = [file.stat().st_size for file in files]
        if not dry_run:
            for file in files:
                remove(file, workspace)
        return sizes


def latest_setting(workspace: Workspace) -> Retention:
    manifests = filter(None, (run.readable_manifest() for run in reversed(list_runs(workspace))))
    return next((Retention(**one["study"].get("retention", {})) for one in manifests), Retention())


def _unneeded(workspace: Workspace, retention: Retention, for_gates: bool) -> Iterator[Path]:
    runs = list_runs(workspace)[::-1]
    manifests = [manifest for run in runs if (manifest := run.readable_manifest())]
    needed = {path for one in manifests[: retention.runs] for path in _used(workspace, one)}
    if for_gates:
        needed.update(_for_gates(workspace, manifests))
    finished = {path for one in manifests for path in _used(workspace, one)}
    since = time.time() - retention.hours * 3600
    for folder, files in written(workspace):
        resumable = folder not in finished and folder.stat().st_mtime > since
        if folder not in needed and not resumable:
            yield from filter(is_real, files)
    yield from (run.report for run in runs[retention.reports :] if is_real(run.report))
    for file in [*workspace.root.glob(".*.tmp"), *workspace.memory.glob(".*.tmp")]:
        if TEMPORARY.fullmatch(file.name) and is_real(file):
            yield file


def _used(workspace: Workspace, manifest: dict[str, Any]) -> Iterator[Path]:
    yield from (stage_folder(workspace, one) for one in manifest["stages"] if one["path"])
    for path in manifest.get("inputs", ()):
        yield from (workspace.downloads / part for part in Path(path).parts if _KEY.fullmatch(part))
    # An archive is not an input itself: the tables unpacked from it are.
    yield workspace.downloads / digest(manifest["study"]["source"].get("events"))


def _for_gates(workspace: Workspace, manifests: list[dict[str, Any]]) -> Iterator[Path]:
    """Yield each watched model's values and their truth, in its latest run and its standard."""
    wanted: dict[tuple[str, str], tuple[str, str | None]] = {}
    for manifest in (one for one in manifests if not one.get("trial")):
        for label, standing in manifest.get("standings", {}).items():
            wanted.setdefault((manifest["protocol"], label), (manifest["id"], standing["against"]))
    kept: set[tuple[str | None, str | None]]
    kept = {(run, label) for (_, label), runs in wanted.items() for run in runs}
    kept |= {(run, None) for run, _ in kept}
    for manifest in manifests:
        for stage in manifest["stages"]:
            if stage["name"] in ("measure", "split") and (manifest["id"], stage["model"]) in kept:
                yield stage_folder(workspace, stage)


def written(workspace: Workspace) -> Iterator[tuple[Path, set[Path]]]:
    """Yield each folder that may be emptied, with the files that recsys may have put there."""
    for folder in workspace.stages.glob("*/*/"):
        if _KEY.fullmatch(folder.name):
            yield folder, {*stages.files_in(folder), *_temporary(folder)}
    for folder in workspace.downloads.glob("*/"):
        if _KEY.fullmatch(folder.name):
            seals = list(folder.rglob(".*.version"))
            copies = [seal.with_name(seal.stem[1:]) for seal in seals]
            snapshots = [folder / name for name in _SNAPSHOTS]
            yield folder, {*seals, *copies, *snapshots, *_temporary(folder)}
    for folder in workspace.drafts.glob("*/"):
        if ID.fullmatch(folder.name):
            tables = folder.glob("*.parquet")
            yield folder, {*tables, folder / REPORT, folder / MANIFEST, *_temporary(folder)}


def _temporary(folder: Path) -> Iterator[Path]:
    return (file for file in folder.rglob(".*.tmp") if TEMPORARY.fullmatch(file.name))


def is_real(file: Path) -> bool:
    return file.is_file() and file.resolve() == file


def remove(file: Path, workspace: Workspace) -> None:
    file.unlink()
    with suppress(OSError):  # The first folder that is not empty ends it.
        for folder in file.relative_to(workspace.root).parents[:-2]:
            (workspace.root / folder).rmdir()
