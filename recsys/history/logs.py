"""A workspace knows each log that it has read by its events, wherever the log is kept."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import Any

from recsys.ingest.locations import LOCATION_OPTIONS
from recsys.ingest.source import Source
from recsys.store.keys import digest
from recsys.store.runs import Run, list_runs
from recsys.store.saved_choices import SavedChoices
from recsys.store.workspace import Workspace

Manifest = dict[str, Any]

_WHICH_EVENTS = ("sheets", "reshape", "columns", "where", "event_types", "sample")
_WHERE_FROM = (*LOCATION_OPTIONS, "query", "items_query", "users_query")
_NOT_HOW_READ = (*_WHERE_FROM, "database_env", "max_rejected", "stale_after_days")


@dataclass(frozen=True)
class KnownLog:
    """A known log is what the workspace remembers in order to recognise a log again."""

    name: str
    """The name stays as the log grows or moves, and the log's saved choices are kept under it."""
    landmarks: list[int]
    """These hashes of some of its events tell it from other logs."""
    places: list[str] = field(default_factory=list)
    """The log has been read at these places, each as `place_of` gives it."""
    scale: str | None = None
    """Its scores were found to be on this scale."""

    def keep(self, saved: SavedChoices) -> None:
        saved.keep({self.name: asdict(self)})


def known_logs(workspace: Workspace | None, saved: SavedChoices) -> list[KnownLog]:
    """List the saved logs. If none is saved, start with those that version 0.1.0 evaluated."""
    logs = [KnownLog(**one) for one in saved.recall().values()]
    if logs or not workspace:
        return logs
    found = (_log_of_first_release(workspace, one["id"]) for _, one in manifests(workspace))
    logs = list({log.name: log for log in reversed([*found]) if log.landmarks}.values())
    for log in logs:
        log.keep(saved)
    return logs


def manifests(workspace: Workspace, before: str | None = None) -> Iterator[tuple[Run, Manifest]]:
    """Yield the readable runs and their manifests, newest first, from `before` a run's id."""
    for run in reversed(list_runs(workspace)):
        if (before is None or run.id < before) and (manifest := run.readable_manifest()):
            yield run, with_log(workspace, manifest)


def with_log(workspace: Workspace, manifest: Manifest) -> Manifest:
    """Add the log to a manifest of version 0.1.0, which named it only in the saved choices."""
    if "log" in manifest:
        return manifest
    name = _log_of_first_release(workspace, manifest["id"]).name
    reading = digest(how_read(manifest["study"]["source"]))
    return manifest | {"log": {"name": name, "reading": reading}}


def place_of(origin: str | None, source: dict[str, Any]) -> str:
    """Hash where a log is, with the options that pick events: one file can hold several logs."""
    return digest(origin, _which_events(_options_set(source)))


def how_read(source: dict[str, Any]) -> dict[str, Any]:
    """Pick the options that could change which events are read from the same files."""
    return {key: one for key, one in _options_set(source).items() if key not in _NOT_HOW_READ}


def _which_events(source: dict[str, Any]) -> dict[str, Any]:
    return {key: one for key, one in source.items() if key in _WHICH_EVENTS}


def _options_set(source: dict[str, Any]) -> dict[str, Any]:
    """Leave out the defaults, so that the result stays the same when recsys gains an option."""
    return _without(source, Source(events="any").model_dump(mode="json"))


def _without(options: dict[str, Any], defaults: dict[str, Any]) -> dict[str, Any]:
    changed = {}
    for key, value in sorted(options.items()):
        if isinstance(value, dict):
            value = _without(value, defaults.get(key) or {})
        if value not in (defaults.get(key), {}):
            changed[key] = value
    return changed


def _log_of_first_release(workspace: Workspace, run_id: str) -> KnownLog:
    """Read what version 0.1.0 saved under the log's place. It is never written there again."""
    manifest = Run(workspace.runs / run_id).as_written()
    origin, source = manifest.get("origin"), manifest["study"]["source"]
    rating = source.get("columns", {}).get("rating")
    kept = SavedChoices(workspace, "log", (origin, _which_events(source))).recall()
    scale = SavedChoices(workspace, "scale", origin, rating).recall().get("scale")
    place = place_of(origin, source)
    return KnownLog(kept.get("name", place), kept.get("landmarks", []), [place], scale)
