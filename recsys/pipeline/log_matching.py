"""A log is matched to those of earlier runs by its events, so that it keeps its history."""

from collections.abc import Callable
from contextlib import suppress
from itertools import islice
from typing import Any

from pydantic import ValidationError

from recsys.errors import InputError
from recsys.history.logs import KnownLog, how_read, manifests
from recsys.ingest.source import Source
from recsys.log import Log
from recsys.splits.fingerprint import shared_past
from recsys.store.keys import digest
from recsys.store.workspace import Workspace

SAME_LOG = 0.8
"""A log at a new place must share this much of its past with a known log."""
_MOST_REREADS = 3


def match_known_log(
    known: list[KnownLog], place: str, marks: list[int], load: Callable[[], Log]
) -> KnownLog:
    """Find the known log that this one continues, or name a new one.

    At its own place a log may be cut or corrected at will. Elsewhere it must be the same.
    """
    shared = {log.name: len({*marks} & {*log.landmarks}) for log in known}
    alike = [log for log in known if shared[log.name]]
    alike.sort(key=lambda log: (place not in log.places, -shared[log.name]))
    for log in alike:
        if place in log.places or shared_past(load(), log.landmarks) >= SAME_LOG:
            return log
    return KnownLog(digest(place, marks), marks)


def reading_of(
    workspace: Workspace, name: str, source: dict[str, Any], same_events: Callable[[Source], bool]
) -> str:
    """Name the way a log is read. The name stays when an option changes and no event does."""
    options, others = how_read(source), dict[str, dict[str, Any]]()
    for _, manifest in manifests(workspace):
        if manifest["log"]["name"] == name:
            theirs, reading = how_read(manifest["study"]["source"]), str(manifest["log"]["reading"])
            if theirs == options:
                return reading
            others.setdefault(reading, theirs)
    for reading, theirs in islice(others.items(), _MOST_REREADS):
        with suppress(InputError, ValidationError):
            if same_events(Source(events="any", max_rejected=1, **theirs)):
                return reading
    return digest(options)
