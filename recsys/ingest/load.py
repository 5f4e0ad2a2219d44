"""This module turns a source's tables into a `Log`, and accounts for every row."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd

from recsys.errors import InputError
from recsys.ingest.columns.table import Origin, SourceTable
from recsys.ingest.files.formats.parquet import stated_zone
from recsys.ingest.files.reshape import reshaped
from recsys.ingest.source import Source
from recsys.ingest.tables.assembly import assemble, check_duplicates
from recsys.ingest.tables.catalogue import (
    expect_named,
    note_genre_categories,
    note_uncatalogued,
    read_items,
)
from recsys.ingest.tables.events import GUEST, RawEvents, parse_events, read_events_table
from recsys.ingest.tables.likes import apply_scale, describe_types
from recsys.ingest.tables.rejects import RowStatus, describe_rejected, refuse_if_too_many
from recsys.ingest.tables.returns import with_sales
from recsys.ingest.tables.sampling import describe_sample
from recsys.ingest.tables.scale_changes import expect_one_scale
from recsys.ingest.tables.side_tables import SideTable, read_availability, read_links, read_users
from recsys.ingest.tables.subject import LogSubject, subject_of
from recsys.ingest.tables.values import suggest_options, with_values_and_weights
from recsys.ingest.tables.vectors import read_vectors, vectors_of
from recsys.log import HOUR, Log

CLOCK_SLACK = HOUR // 12
"""Another machine's clock may run this many nanoseconds ahead of this machine's."""
_SIDE_TABLES = {
    "items": read_items,
    "users": read_users,
    "links": read_links,
    "availability": read_availability,
    "vectors": read_vectors,
}


@dataclass(frozen=True)
class RowBalance:
    """The balance accounts for every row once, in one of its other fields."""

    rows_in: int
    kept: int
    duplicates: int
    rejected: int
    unsampled: int = 0
    returns: int = 0

    def __str__(self) -> str:
        rare = {"returns": self.returns, "outside the sample": self.unsampled}
        return (
            f"{self.rows_in:,} rows in = {self.kept:,} kept + {self.duplicates:,} duplicates "
            f"+ {self.rejected:,} rejected"
        ) + "".join(f" + {count:,} {name}" for name, count in rare.items() if count)


@dataclass(frozen=True)
class IngestedLog:
    """An ingested source is a log, with an account of how its rows were read."""

    log: Log
    """`ingest_tables` gives the log with no event marked as a like yet."""
    rejected: pd.DataFrame
    """Each rejected row of any table has its `table`, `file`, `row`, `reason` and `fault`."""
    balance: RowBalance
    """The balance counts the rows of the events alone."""
    scale: str | None
    """This names the scores' scale. It is None if there are none, or if any number is a score."""
    columns: dict[str, str]
    """Each role of the events was read from this header."""
    notes: list[str]
    valid_between: tuple[int, int]
    """The same files give this result while the clock is in [from, until), in nanoseconds."""
    advice: Sequence[str] = ()
    """These lines say what a study that sets no value, weights or target could set."""
    subject: LogSubject = field(default_factory=LogSubject)
    routine: Sequence[str] = ()
    """These of the notes say how the log was read, and warn of nothing."""


def ingest_tables(
    tables: Mapping[str, Sequence[Origin]],
    source: Source,
    has_like_above: bool,
    now: int,
    guest_sessions: bool = False,
) -> IngestedLog:
    """Read the `events`, any `held_out` events and any side tables into a log.

    `has_like_above` is true if the study sets `like_above`, so that any number can be a score.
    `now` is the clock, in nanoseconds. With `guest_sessions`, each session of a guest is a user.
    """
    events = tables["events"]
    if source.timezone is None and isinstance(events[0], Path) and (zone := stated_zone(events[0])):
        source = source.model_copy(update={"timezone": zone})
    reshaping: list[str] = []
    with reshaped(tables, source, reshaping) as (events, held_out):
        table = read_events_table([*events, *held_out], source)
    raw = parse_events(table, len(events), source, has_like_above, guest_sessions)
    rows = raw.rows
    valid_between = _reject_future(raw, now)
    scale = apply_scale(rows, raw.score, source, has_like_above)
    if raw.timed:
        expect_one_scale(raw, source.zone, is_stated=has_like_above or bool(source.scale))
    refuse_if_too_many(rows, source.max_rejected, raw.time if raw.timed else None)
    rows.set_aside(raw.returned)
    rejected, usable = rows.rejected(), int(np.count_nonzero(rows.kept))
    if not usable:
        raise _no_event_error(rows, rejected)

    side = _read_side_tables(tables, source, table)
    log, sales = assemble(raw, side, source)
    log = with_values_and_weights(log, source, table.notes)
    if "vectors" in side:
        log = replace(log, vectors=vectors_of(side["vectors"], log.items.item_id))
    kept = len(log.events)
    left_out = len(rejected), rows.unsampled, sales.return_rows
    balance = RowBalance(rows.count, kept, usable - kept, *left_out)
    table.notes.extend(check_duplicates(log, balance.duplicates, rows, source))
    log = with_sales(log, sales, source, table)
    rejected = _concat_rejected([rejected, *(one.rows.rejected() for one in side.values())])

    reading = _describe_reading(raw, side)
    notes = [describe_sample(source.sample, "links" in side)] if source.sample < 1 else []
    notes += [*reshaping, *reading, *table.notes, *(n for one in side.values() for n in one.notes)]
    if "items" in side:
        notes += note_uncatalogued(log, side["items"].frame.item_id)
    if len(rejected):
        notes.append(f"Rejected rows. {describe_rejected(rejected)}")
    advice, subject = suggest_options(log, table, source), subject_of(log, raw, source)
    return IngestedLog(
        log, rejected, balance, scale, table.roles, notes, valid_between, advice, subject, reading
    )


def _reject_future(raw: RawEvents, now: int) -> tuple[int, int]:
    """Reject events in the future, and give the clock times at which the same ones would be."""
    future, kept = raw.time > now + CLOCK_SLACK, raw.rows.kept
    raw.rows.reject(future, "time in the future")
    latest = raw.time.max(where=kept & ~future, initial=0)
    soonest = raw.time.min(where=kept & future, initial=np.iinfo(np.int64).max)
    return int(latest) - CLOCK_SLACK, int(soonest) - CLOCK_SLACK


def _no_event_error(rows: RowStatus, rejected: pd.DataFrame) -> InputError:
    nobody = "The sample holds nobody. Raise source.sample." * (rows.unsampled > 0)
    returns = f"{len(rows.returns):,} rows are returns. " * (len(rows.returns) > 0)
    cause = (
        f"{returns}{describe_rejected(rejected)} {nobody}".strip() or "It has a header and no rows."
    )
    if "session_id" in rows.table and GUEST in set(rejected.reason):
        cause += " Set source.columns.user_id to none to take each session for a user."
    return InputError(f"{rows.table.name}: no event is left to evaluate on. {cause}")


def _read_side_tables(
    tables: Mapping[str, Sequence[Origin]], source: Source, events: SourceTable
) -> dict[str, SideTable]:
    """Read and check the side tables that are given."""
    given = [name for name in _SIDE_TABLES if tables.get(name)]
    side = {name: _SIDE_TABLES[name](tables[name], source, events) for name in given}
    for table in side.values():
        refuse_if_too_many(table.rows, source.max_rejected)
    if source.extra_columns.items and "items" not in side:
        raise InputError("source.extra_columns.items needs a catalogue. Name it in source.items.")
    expect_named(source, [events, side["items"].rows.table] if "items" in side else [events])
    return side


def _describe_reading(raw: RawEvents, side: Mapping[str, SideTable]) -> list[str]:
    """Say how the log was read, so that a wrong reading is seen."""
    notes = [raw.rows.table.account()]
    if raw.type:
        notes.append(describe_types(raw.type, raw.rows.kept))
    if "items" in side and "category" not in raw.item_fields:
        notes += note_genre_categories(side["items"].frame)
    tables = [raw.rows.table, *(one.rows.table for one in side.values())]
    return notes + [note for table in tables for note in table.routine]


def _concat_rejected(frames: list[pd.DataFrame]) -> pd.DataFrame:
    frames = [frame for frame in frames if len(frame)] or frames[:1]
    joined = pd.concat(frames, ignore_index=True)
    return joined.astype(dict.fromkeys(("table", "file", "reason"), "category"))
