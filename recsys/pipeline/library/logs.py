"""A log in one call, for notebooks and tests. It is read as every command reads it."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from recsys.config.options import validated
from recsys.ingest.files.locate import SourceFiles, locate
from recsys.ingest.load import Ingested
from recsys.ingest.source import Source
from recsys.ingest.tables.events import GUEST
from recsys.ingest.tables.rejects import describe
from recsys.ingest.validation.expectations import Expectation
from recsys.log import Log
from recsys.pipeline.job import Job
from recsys.pipeline.reading import (
    Ingestion,
    LikeIndex,
    LogRef,
    Reading,
    Validation,
    index_likes,
    read,
    validate,
)

Checks = Sequence[dict[str, Any]]
"""A study's `expectations`."""


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class ReadLog(Log):
    """It keeps what a report says of how it was read."""

    source: Source
    ingestion: Ingestion
    likes: LikeIndex
    validation: Validation
    with_guests: "ReadLog | None" = None
    """If there are guests: the log in which each one's session is a user."""

    def reading(self, job: Job, like_above: float | None, checks: list[Expectation]) -> Reading:
        """As `read` would give it. With a `like_above`, the likes are indexed again."""
        got, likes, log = self.ingestion, self.likes, self
        outdated = [*got.advice, *([] if like_above is None else likes.notes)]
        job.say(*(note for note in self.notes if note not in outdated))
        if like_above is not None:
            likes = job.run(index_likes, got.events, got.scale, like_above)
            log = replace(self, events=replace(self.events, like=likes.likes.arrays()["like"]))
        at_hand = LogRef.of(log)
        checked = (
            job.run(validate, at_hand, got.scale, checks, False) if checks else self.validation
        )
        return Reading(
            SourceFiles({}), got, likes, checked, at_hand, [*job.notes], "", lambda _: False
        )


def log_from_frames(
    events: pd.DataFrame,
    items: pd.DataFrame | None = None,
    users: pd.DataFrame | None = None,
    links: pd.DataFrame | None = None,
    *,
    availability: pd.DataFrame | None = None,
    held_out: pd.DataFrame | None = None,
    like_above: float | None = None,
    expectations: Checks = (),
    **options: Any,
) -> Log:
    """A log from data frames. `options` are those of a study's `source`, such as `timezone`."""
    given = {"events": events, "items": items, "users": users, "links": links}
    given |= {"availability": availability, "held_out": held_out}
    located = SourceFiles({name: [frame] for name, frame in given.items() if frame is not None})
    source = validated(Source, {"events": "events", **options}, "options")
    return _log(_read(source, like_above, expectations, None, located))


def read_log(source: str | Path | Source, like_above: float | None = None, **options: Any) -> Log:
    """A log from a file, a folder, a glob, a URL, the name of a data set, or a whole `Source`."""
    return _log(read_source(source, like_above, **options))


def read_source(
    source: str | Path | Source,
    like_above: float | None = None,
    downloads: Path | None = None,
    held_out: str | None = None,
    expectations: Checks = (),
    **options: Any,
) -> Ingested:
    """As `read_log`, with the rejected rows, the row balance and the reader's notes.

    `downloads` is a folder in which to keep copies of URLs, so that they are fetched only once.
    """
    if not isinstance(source, Source):
        given = {"events": source, **options}
        spelt = {key: str(one) if isinstance(one, Path) else one for key, one in given.items()}
        source = validated(Source, spelt, "options")
    located = locate(source, downloads, held_out) if downloads else None
    return _read(source, like_above, expectations, held_out, located)


def _read(
    source: Source,
    like_above: float | None,
    expectations: Checks,
    held_out: str | None,
    located: SourceFiles | None,
) -> Ingested:
    checks = [validated(Expectation, check, "expectations") for check in expectations]

    def log_of(guest_sessions: bool) -> tuple[Reading, ReadLog]:
        with Job() as job:
            reading = read(job, source, like_above, checks, held_out, located, guest_sessions)
            parts: dict[str, Any] = vars(reading.log.load()) | {
                "notes": [*reading.notes, *reading.ingestion.advice]
            }
        stages = {name: getattr(reading, name) for name in ("ingestion", "likes", "validation")}
        return reading, ReadLog(**parts, **stages, source=source)

    reading, log = log_of(guest_sessions=False)
    got = reading.ingestion
    rejected = got.rejected.frame()
    # Whether guests count depends on the surface, which the library is told only later.
    if "session_id" in got.columns and (rejected.reason == GUEST).any():
        log = replace(log, with_guests=log_of(guest_sessions=True)[1])
    notes = [*reading.located.notes, *got.notes]
    return Ingested(log, rejected, got.balance, got.scale, got.columns, notes, got.valid)


def _log(ingested: Ingested) -> Log:
    """Nothing prints the row balance here, so rows that are left out are a warning."""
    if len(ingested.rejected):
        message = f"{ingested.balance}. Rejected rows. {describe(ingested.rejected)}"
        warnings.warn(message, stacklevel=3)
    return ingested.log
