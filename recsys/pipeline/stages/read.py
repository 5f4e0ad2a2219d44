"""The stages `ingest`, `likes` and `validate` turn a source into a checked log."""

import re
import uuid
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

import numpy as np
import pandas as pd

from recsys.config.limits import seconds_in
from recsys.display import markdown
from recsys.errors import InputError, TransientError
from recsys.history.logs import KnownLog, known_logs, place_of
from recsys.ingest.files.locate import SourceFiles, download_folders, locate
from recsys.ingest.files.memory import memory_warnings
from recsys.ingest.load import RowBalance, ingest_tables
from recsys.ingest.locations import LOCATION_OPTIONS
from recsys.ingest.source import Source, origin
from recsys.ingest.tables.likes import SCALES, describe_likes, like_index, like_threshold
from recsys.ingest.tables.scale_changes import ChangedScaleError
from recsys.ingest.tables.subject import LogSubject
from recsys.ingest.validation import suite, validation
from recsys.ingest.validation.anomalies import anomalies, staleness
from recsys.ingest.validation.expectations import Expectation
from recsys.log import Events, Log, Returns
from recsys.pipeline.log_matching import match_known_log
from recsys.pipeline.resources import cached_in_slot
from recsys.pipeline.stage import Job, Result, stage, table_page
from recsys.splits.fingerprint import landmarks, plain_hashes
from recsys.splits.scope import Scope
from recsys.store.files import stamps
from recsys.store.keys import digest
from recsys.store.tables import Table
from recsys.text import percent
from recsys.training.catalogue import present


class IngestResult(Result):
    """An ingested log has the tables and facts of a `Log`, apart from its like index."""

    events: Table
    users: Table
    items: Table
    links: Table
    availability: Table
    releases: Table
    catalogued: Table | None
    extras: Table | None
    returns: Table | None = None
    vectors: Table | None = None
    """The one column has the numbers of every item's vector, an item after another."""
    rejected: Table
    counts: dict[str, int]
    active: dict[str, int]
    """This counts the users and the items that have an event."""
    balance: RowBalance
    columns: dict[str, str]
    """This maps each role of the events to the header that it was read from."""
    scale: str | None
    timezone: str
    timed: bool
    anonymous: bool
    """The log has sessions and no users, so each session is a user."""
    sample: float = 1.0
    session_gap: int
    event_types: list[str]
    graded: bool
    advice: list[str]
    subject: LogSubject = LogSubject()
    last_event: int
    landmarks: list[int]
    """These hashes of a sample of the events let a later run recognise the log."""
    valid: tuple[int, int]
    """At clock times in [from, until), in nanoseconds, the same rows are in the future."""

    def is_fresh(self, now: int) -> bool:
        return self.valid[0] <= now < self.valid[1]

    def log(self, like: np.ndarray | None = None) -> Log:
        """Decode the log. Without a like index, no event is a like."""
        like = np.zeros(self.counts["events"], bool) if like is None else like
        returns = Returns(**self.returns.arrays()) if self.returns else None
        vectors = self.vectors.arrays()["number"] if self.vectors else None
        return Log(
            events=Events.of(returns, **self.events.arrays(), like=like),
            users=self.users.frame(),
            items=self.items.frame().astype({"release": "datetime64[s]"}),
            links=self.links.frame(),
            timezone=self.timezone,
            timed=self.timed,
            session_gap=self.session_gap,
            anonymous=self.anonymous,
            sample=self.sample,
            event_types=self.event_types,
            graded=self.graded,
            availability=self.availability.frame(),
            releases=self.releases.frame(),
            catalogued=self.catalogued.frame() if self.catalogued else pd.DataFrame(),
            extras=self.extras.frame() if self.extras else pd.DataFrame(),
            vectors=None if vectors is None else vectors.reshape(self.counts["items"], -1),
        )

    def artifact(self) -> str:
        log = self.log()
        last = log.frame(log.events[-markdown.PREVIEW_ROWS :])
        # An artifact names nobody, and the likes are not known yet.
        preview = last.drop(columns=["user_id", "session_id", "like"], errors="ignore")
        blocks = [markdown.facts(self.counts), "The last events:", markdown.table(preview)]
        if len(rejected := self.rejected.frame()):
            blocks.append(markdown.table(rejected))
        notes = [f"{self.balance}.", *self.notes]
        return markdown.page("The log, as it was read", *blocks, notes=notes)


class LikeIndex(Result):
    """The like index says which events are likes, and why."""

    likes: Table
    like_above: int | float | None
    """The threshold is an int where the scale gives it, as in the keys of saved choices."""
    why: str
    like_count: int
    like_share: float

    @property
    def like(self) -> np.ndarray:
        """This boolean array, of shape (events,), is true for each event that is a like."""
        return self.likes.arrays()["like"]

    def artifact(self) -> str:
        shown = {"likes": self.like_count, "share of the events": percent(self.like_share)}
        if self.like_above is not None:
            shown["a like is a score above"] = self.like_above
        why = f"Why: {self.why}."
        return markdown.page("What counts as a like", markdown.facts(shown), notes=[why])


class Validation(Result):
    """A validation has a row for each check of the data. A failed check stops the run."""

    validation: Table
    passed: int
    warnings: int

    def raise_if_failed(self) -> None:
        validation.refuse_failures(self.validation.frame())

    def artifact(self) -> str:
        return table_page("Checks of the data", self.validation.frame(), *self.notes)


class LogRef:
    """A `LogRef` stands for a log, which is decoded only by the stages that have to be computed.

    Cache keys hold its `digest`. Its `load` is never a lambda, so that it can be pickled.
    """

    def __init__(self, digest: str, load: Callable[[], Log]) -> None:
        self.digest, self.load = digest, load

    @classmethod
    def of(cls, log: Log) -> Self:
        """Refer to a log that is in memory already."""
        return cls(uuid.uuid4().hex, partial(_itself, log))

    @classmethod
    def of_results(cls, ingestion: IngestResult, likes: LikeIndex) -> Self:
        key = digest(ingestion, likes.likes)
        return cls(key, partial(cached_in_slot, "log", key, partial(_decode, ingestion, likes)))

    def within(self, scope: Scope) -> "LogRef":
        """Refer to the log with the study's `target` and `catalogue` applied."""
        if scope == Scope():
            return self
        return LogRef(digest(self.digest, scope), partial(_load_within, self, scope))


def _itself(log: Log) -> Log:
    return log


def _load_within(log: LogRef, scope: Scope) -> Log:
    return scope.of(log.load())


def _decode(ingestion: IngestResult, likes: LikeIndex) -> Log:
    return ingestion.log(likes.like)


@dataclass(frozen=True, eq=False)
class PreparedLog:
    """A prepared log has been ingested, has its like index and has passed validation.

    The last three fields are left out for a log that the library's caller already holds.
    """

    ingestion: IngestResult
    likes: LikeIndex
    validation: Validation
    log: LogRef
    notes: list[str]
    """These sentences are all that was said about the data."""
    located: SourceFiles = field(default_factory=partial(SourceFiles, {}))
    log_id: str = ""
    """The workspace keeps what it remembers about this log under this name."""
    same_events: Callable[[Source], bool] | None = None
    """This tells whether other options find the very same events in the same files."""


def read(
    job: Job,
    source: Source,
    like_above: float | None,
    expectations: Sequence[Expectation] = (),
    held_out: str | None = None,
    located: SourceFiles | None = None,
    guest_sessions: bool = False,
) -> PreparedLog:
    """Run the three stages on a source.

    `located` gives tables that are at hand, such as data frames, in place of the source's. With
    `guest_sessions`, each session of a guest is a user.
    """
    with download_folders(job.workspace) as (downloads, data_sets):
        located = located or job.attempt(
            "find the log", lambda: locate(source, downloads, held_out, data_sets)
        )
        ingestion, log_id, about_scale = _ingest_and_recognise(
            job, located, source, like_above is not None, guest_sessions
        )
    options = source.model_dump(mode="json", exclude={*LOCATION_OPTIONS})
    # Counts, and the dates in files' names, change every night.
    words = sorted(re.sub(r"\d[\d,.]*", "", note) for note in ingestion.routine)
    facts = options, words, ingestion.columns, ingestion.scale, ingestion.timezone, guest_sessions
    job.say(f"{ingestion.balance}.", tone=(tone := job.tone_of(log_id, "events", *facts)))
    job.add(ingestion, tone)
    job.say(
        *located.notes, *about_scale, *memory_warnings(ingestion.counts["events"], source.sample)
    )
    likes = job.submit(index_likes, ingestion.events, ingestion.scale, like_above)()
    job.add(likes, job.tone_of(log_id, "likes", likes.like_above, likes.why))
    if ingestion.timed:
        job.say(*staleness(ingestion.last_event, job.now, source, ingestion.timezone))
    log = LogRef.of_results(ingestion, likes)
    checked = job.run(validate, log, ingestion.scale, [*expectations], job.records_a_run)

    def same_events(other: Source) -> bool:
        theirs = ingest(located, other, other.scale is None, guest_sessions, now=job.now)
        return _contents(theirs) == _contents(ingestion)

    return PreparedLog(ingestion, likes, checked, log, [*job.notes], located, log_id, same_events)


def _contents(ingestion: IngestResult) -> tuple[str, bool, list[bytes]]:
    log = ingestion.log()
    columns = plain_hashes(log), log.events.value, log.events.weight, log.events.net().value
    return log.timezone, log.graded, [column.tobytes() for column in columns]


def _ingest_and_recognise(
    job: Job, located: SourceFiles, source: Source, has_like_above: bool, guest_sessions: bool
) -> tuple[IngestResult, str, list[str]]:
    """Ingest, and name the log. Its scale of earlier nights is kept for as long as it fits."""
    saved = job.saved_choices("logs")
    place = place_of(origin(source), source.model_dump(mode="json"))
    known, open_scale = known_logs(job.workspace, saved), not (source.scale or has_like_above)

    def on_scale(scale: str | None) -> tuple[IngestResult, KnownLog]:
        scaled = source.model_copy(update={"scale": scale})
        found = job.submit(ingest, located, scaled, has_like_above, guest_sessions, now=job.now)()
        return found, match_known_log(known, place, found.landmarks, found.log)

    try:
        ingestion, log = on_scale(source.scale)
    except ChangedScaleError:
        raise
    except InputError:
        if not (found := open_scale and _on_a_known_scale(known, on_scale)):
            raise
        ingestion, log = found
    notes = []
    if open_scale and log.scale and (tonight := ingestion.scale) and tonight != log.scale:
        with suppress(InputError):
            ingestion, _ = on_scale(log.scale)
        notes.append(
            f"The scores now look like {SCALES[tonight].words}; earlier runs found "
            f"{SCALES[log.scale].words}. Set source.scale to settle it."
        )
    scale, places = (open_scale and ingestion.scale) or log.scale, sorted({*log.places, place})
    replace(log, landmarks=ingestion.landmarks, places=places, scale=scale).keep(saved)
    return ingestion, log.name, notes


def _on_a_known_scale(
    known: list[KnownLog], on_scale: Callable[[str], tuple[IngestResult, KnownLog]]
) -> tuple[IngestResult, KnownLog] | None:
    """Try the known logs' scales on a log that cannot be read, and so is not recognised yet."""
    for scale in sorted({log.scale for log in known if log.scale}):
        with suppress(InputError):
            ingestion, log = on_scale(scale)
            if log.scale == scale:
                return ingestion, log
    return None


@stage("ingest", "read the log", meanwhile=suite.load)
def ingest(
    located: SourceFiles,
    source: Source,
    has_like_above: bool,
    guest_sessions: bool = False,
    *,
    now: int,
) -> IngestResult:
    before = stamps(located.depends_on())
    ingested = ingest_tables(located.tables, source, has_like_above, now, guest_sessions)
    if stamps(located.depends_on()) != before:
        raise TransientError("A file changed while it was read. Run again once it is written.")
    log, events = ingested.log, ingested.log.events
    frames = {"users": log.users, "items": log.items, "links": log.links}
    return IngestResult(
        events=Table({name: one for name, one in events.columns().items() if name != "like"}),
        **{name: Table(frame) for name, frame in frames.items()},
        availability=Table(log.availability),
        releases=Table(log.releases),
        catalogued=Table(log.catalogued) if len(log.catalogued) else None,
        extras=Table(log.extras) if len(log.extras) else None,
        returns=Table(vars(events.returns)) if events.returns else None,
        vectors=None if log.vectors is None else Table({"number": log.vectors.ravel()}),
        advice=[*ingested.advice],
        subject=ingested.subject,
        rejected=Table(ingested.rejected),
        counts={"events": len(events)} | {name: len(frame) for name, frame in frames.items()},
        active={
            name: int(np.count_nonzero(present(rows, len(frames[name]))))
            for name, rows in (("users", events.user), ("items", events.item))
        },
        balance=ingested.balance,
        columns=ingested.columns,
        scale=ingested.scale,
        timezone=log.timezone,
        timed=log.timed,
        anonymous="user_id" not in ingested.columns,
        sample=source.sample,
        session_gap=round(seconds_in(source.session_gap) * 1e9),
        event_types=[*log.event_types],
        graded=log.graded,
        last_event=int(events.time.max(where=~events.undated, initial=events.time[0])),
        landmarks=landmarks(log),
        valid=ingested.valid_between,
        notes=ingested.notes,
        routine=[*ingested.routine],
    )


@stage("likes", "index the likes")
def index_likes(events: Table, scale: str | None, like_above: float | None) -> LikeIndex:
    like_above, why = like_threshold(scale, like_above)
    columns = events.arrays(["kind", "score"])
    like = like_index(columns["kind"], columns["score"], like_above)
    notes = [describe_likes(like, like_above, why)]
    return LikeIndex(
        likes=Table({"like": like}),
        like_above=like_above,
        why=why,
        like_count=int(like.sum()),
        like_share=float(like.mean()),
        notes=notes,
        routine=notes,
    )


@stage("validate", "validate the log")
def validate(log: LogRef, scale: str | None, own: list[Expectation], usual: bool) -> Validation:
    """Run the study's `own` checks, and with `usual` those that confirm what ingestion promises.

    Great Expectations takes seconds to load, so only a run's record asks for the usual checks.
    """
    whole = log.load()
    checks = [*validation.usual_checks(SCALES.get(scale or "")), *own] if usual else own
    results = validation.validate(whole, checks)
    return Validation(
        validation=Table(results),
        passed=int((results.status == "passed").sum()),
        warnings=int((results.status == "warning").sum()),
        notes=validation.failures(results, "warning") + anomalies(whole),
    )
