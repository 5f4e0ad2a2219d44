"""A log in one call, for notebooks and tests. It takes the same path as a study's."""

import time
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
import platformdirs

from recsys.config.options import validated
from recsys.log import Log
from recsys.quality.ingest import Ingested, ingest, ingest_tables
from recsys.quality.likes import like_index, threshold
from recsys.quality.rejects import describe
from recsys.sources.locate import locate
from recsys.sources.source import Source


def log_from_frames(
    events: pd.DataFrame,
    items: pd.DataFrame | None = None,
    users: pd.DataFrame | None = None,
    links: pd.DataFrame | None = None,
    *,
    held_out: pd.DataFrame | None = None,
    like_above: float | None = None,
    **options: Any,
) -> Log:
    """A log from data frames. `options` are those of a study's `source`, such as `timezone`."""
    given = {"events": events, "items": items, "users": users, "links": links, "held_out": held_out}
    tables = {name: [frame] for name, frame in given.items() if frame is not None}
    source = validated(Source, {"events": "events", **options}, "options")
    ingested = ingest_tables(tables, source, like_above is not None, time.time_ns())
    return _log(with_likes(ingested, like_above))


def read_log(source: str | Path | Source, like_above: float | None = None, **options: Any) -> Log:
    """A log from a file, a folder, a glob, a URL, the name of a data set, or a whole `Source`."""
    return _log(read_source(source, like_above, **options))


def read_source(
    source: str | Path | Source,
    like_above: float | None = None,
    downloads: Path | None = None,
    held_out: str | None = None,
    **options: Any,
) -> Ingested:
    """As `read_log`, with the rejected rows, the row balance and the notes."""
    if not isinstance(source, Source):
        source = validated(Source, {"events": str(source), **options}, "options")
    downloads = downloads or platformdirs.user_cache_path("recsys") / "downloads"
    located = locate(source, downloads, held_out)
    ingested = ingest(located, source, like_above is not None, time.time_ns())
    return replace(with_likes(ingested, like_above), notes=[*located.notes, *ingested.notes])


def with_likes(ingested: Ingested, like_above: float | None) -> Ingested:
    events = ingested.log.events
    like = like_index(events.kind, events.score, threshold(ingested.scale, like_above)[0])
    return replace(ingested, log=replace(ingested.log, events=replace(events, like=like)))


def _log(ingested: Ingested) -> Log:
    """Nothing prints the row balance here, so unusable rows are a warning."""
    if len(faults := ingested.rejected[ingested.rejected.fault]):
        warnings.warn(f"Rejected rows. {describe(faults)}", stacklevel=3)
    return ingested.log
