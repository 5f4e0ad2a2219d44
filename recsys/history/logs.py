"""The logs that a workspace knows. A log is told by its events, wherever it is kept."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import Any

from recsys.ingest.places import PLACES
from recsys.ingest.source import Source
from recsys.store.keys import digest
from recsys.store.runs import Run, list_runs
from recsys.store.saved_choices import SavedChoices
from recsys.store.workspace import Workspace

Manifest = dict[str, Any]

_WHICH_EVENTS = ("sheets", "columns", "where", "event_types", "sample")
_WHERE_FROM = (*PLACES, "query", "items_query", "users_query")
_INCIDENTAL = ("database_env", "max_rejected", "stale_after_days")


@dataclass(frozen=True)
class KnownLog:
    name: str
    """It stays as the log grows or moves. What is remembered of the log is kept under it."""
    landmarks: list[int]
    places: list[str] = field(default_factory=list)
    scale: str | None = None

    def keep(self, memory: SavedChoices) -> None:
        memory.keep({self.name: asdict(self)})


def known_logs(workspace: Workspace | None, memory: SavedChoices) -> list[KnownLog]:
    """Those in the memory, which starts with the logs that version 0.1.0 evaluated."""
    logs = [KnownLog(**one) for one in memory.recall().values()]
    if logs or not workspace:
        return logs
    found = (_released_log(workspace, one["id"]) for _, one in manifests(workspace))
    logs = list({log.name: log for log in reversed([*found]) if log.landmarks}.values())
    for log in logs:
        log.keep(memory)
    return logs


def manifests(workspace: Workspace, before: str | None = None) -> Iterator[tuple[Run, Manifest]]:
    """The readable runs that started before that one, newest first."""
    for run in reversed(list_runs(workspace)):
        if (before is None or run.id < before) and (manifest := run.readable_manifest()):
            yield run, with_log(workspace, manifest)


def with_log(workspace: Workspace, manifest: Manifest) -> Manifest:
    """A manifest of version 0.1.0 does not name its log, but the workspace's memory does."""
    if "log" in manifest:
        return manifest
    name, options = _released_log(workspace, manifest["id"]).name, manifest["study"]["source"]
    return manifest | {"log": {"name": name, "reading": digest(how_read(options))}}


def place_of(origin: str | None, source: dict[str, Any]) -> str:
    """One file holds several logs if options pick different events from it."""
    return digest(origin, {key: one for key, one in _set(source).items() if key in _WHICH_EVENTS})


def how_read(source: dict[str, Any]) -> dict[str, Any]:
    """The options that could change the events of given files."""
    return {key: one for key, one in _set(source).items() if key not in _WHERE_FROM + _INCIDENTAL}


def _set(source: dict[str, Any]) -> dict[str, Any]:
    """Without the defaults, so that it stays the same when recsys gains an option."""
    return _without(source, Source(events="any").model_dump(mode="json"))


def _without(options: dict[str, Any], defaults: dict[str, Any]) -> dict[str, Any]:
    changed = {}
    for key, value in sorted(options.items()):
        if isinstance(value, dict):
            value = _without(value, defaults.get(key) or {})
        if value not in (defaults.get(key), {}):
            changed[key] = value
    return changed


def _released_log(workspace: Workspace, run_id: str) -> KnownLog:
    """Version 0.1.0 kept these under the log's place. They are read, and never written again."""
    manifest = Run(workspace.runs / run_id).as_written()
    origin, source = manifest.get("origin"), manifest["study"]["source"]
    which = {key: one for key, one in source.items() if key in _WHICH_EVENTS}
    kept, place = SavedChoices(workspace, "log", (origin, which)).recall(), place_of(origin, source)
    scale = SavedChoices(
        workspace, "scale", origin, source.get("columns", {}).get("rating")
    ).recall()
    return KnownLog(kept.get("name", place), kept.get("landmarks", []), [place], scale.get("scale"))
