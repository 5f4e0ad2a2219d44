"""These calls make a log for the library. They read it as every command does."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from recsys.config.options import validated
from recsys.frames import as_pandas
from recsys.ingest.files.locate import SourceFiles, locate
from recsys.ingest.load import IngestedLog
from recsys.ingest.source import Source
from recsys.ingest.tables.events import GUEST
from recsys.ingest.tables.rejects import describe_rejected
from recsys.ingest.validation.expectations import Expectation
from recsys.log import Log
from recsys.pipeline.stage import Job
from recsys.pipeline.stages.read import (
    IngestResult,
    LikeIndex,
    LogRef,
    PreparedLog,
    Validation,
    index_likes,
    read,
    validate,
)

if TYPE_CHECKING:  # Reading a log should not wait for every model to be imported.
    from recsys.study import Study

Checks = Sequence[dict[str, Any]]
"""These are checks of the data, written as a study's `expectations` are."""


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class LibraryLog(Log):
    """The library's log keeps the results of the stages that read it, for studies to reuse."""

    source: Source
    ingestion: IngestResult
    likes: LikeIndex
    validation: Validation
    with_guests: "LibraryLog | None" = None
    """If there are guests, this is the log in which each guest's session is a user."""

    def for_study(self, job: Job, study: "Study") -> PreparedLog:
        """Give what `read` would. Only the stages whose options the study sets are run again."""
        ingestion, likes, checked, log = self.ingestion, self.likes, self.validation, self
        outdated = [*ingestion.advice, *([] if study.like_above is None else likes.notes)]
        job.say(*(note for note in self.notes if note not in outdated))
        if study.like_above is not None:
            likes = job.run(index_likes, ingestion.events, ingestion.scale, study.like_above)
            log = replace(self, events=replace(self.events, like=likes.like))
        in_memory = LogRef.of(log)
        if study.expectations:
            checked = job.run(validate, in_memory, ingestion.scale, study.expectations, False)
        return PreparedLog(ingestion, likes, checked, in_memory, [*job.notes])


def log_from_frames(
    events: pd.DataFrame,
    items: pd.DataFrame | None = None,
    users: pd.DataFrame | None = None,
    links: pd.DataFrame | None = None,
    *,
    availability: pd.DataFrame | None = None,
    vectors: pd.DataFrame | None = None,
    held_out: pd.DataFrame | None = None,
    like_above: float | None = None,
    expectations: Checks = (),
    **options: Any,
) -> Log:
    """Make a log from pandas or Polars frames, or Arrow tables. `options` are of a `source`."""
    given = {"events": events, "items": items, "users": users, "links": links}
    given |= {"availability": availability, "vectors": vectors, "held_out": held_out}
    frames = {name: [as_pandas(one, True)] for name, one in given.items() if one is not None}
    located = SourceFiles(frames)
    source = validated(Source, {"events": "events", **options}, "options")
    return _log(_read(source, like_above, expectations, None, located))


def read_log(source: str | Path | Source, like_above: float | None = None, **options: Any) -> Log:
    """Read a log from a file, a folder, a glob, a URL, a data set's name, or a whole `Source`."""
    return _log(read_source(source, like_above, **options))


def read_source(
    source: str | Path | Source,
    like_above: float | None = None,
    downloads: Path | None = None,
    held_out: str | None = None,
    expectations: Checks = (),
    **options: Any,
) -> IngestedLog:
    """Read as `read_log` does, and also give the rejected rows, the row balance and the notes.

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
) -> IngestedLog:
    checks = [validated(Expectation, check, "expectations") for check in expectations]

    def log_of(guest_sessions: bool) -> tuple[PreparedLog, LibraryLog]:
        with Job() as job:
            prepared = read(job, source, like_above, checks, held_out, located, guest_sessions)
            parts: dict[str, Any] = vars(prepared.log.load()) | {
                "notes": [*prepared.notes, *prepared.ingestion.advice]
            }
        stages = {name: getattr(prepared, name) for name in ("ingestion", "likes", "validation")}
        return prepared, LibraryLog(**parts, **stages, source=source)

    prepared, log = log_of(guest_sessions=False)
    ingestion = prepared.ingestion
    rejected = ingestion.rejected.frame()
    # Whether guests count depends on the surface, which the library is told only later.
    if "session_id" in ingestion.columns and (rejected.reason == GUEST).any():
        log = replace(log, with_guests=log_of(guest_sessions=True)[1])
    notes = [*prepared.located.notes, *ingestion.notes]
    return IngestedLog(
        log, rejected, ingestion.balance, ingestion.scale, ingestion.columns, notes, ingestion.valid
    )


def _log(ingested: IngestedLog) -> Log:
    """Nothing prints the row balance here, so rows that are left out are a warning."""
    if len(ingested.rejected):
        message = f"{ingested.balance}. Rejected rows. {describe_rejected(ingested.rejected)}"
        warnings.warn(message, stacklevel=3)
    return ingested.log
