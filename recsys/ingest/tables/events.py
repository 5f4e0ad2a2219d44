"""The rows of the events' files as arrays, in the files' order, each kept or rejected."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.compute.threads import on_threads
from recsys.errors import InputError
from recsys.ingest.columns import kinds
from recsys.ingest.columns.cells import (
    NEGATIVE,
    ROUNDED,
    TEXT,
    EncodedColumn,
    as_text,
    encode,
    is_absent,
)
from recsys.ingest.columns.names import plain
from recsys.ingest.columns.roles import SHARED, log_columns
from recsys.ingest.columns.rows import RowStatus
from recsys.ingest.columns.spec import extra_columns
from recsys.ingest.columns.table import Origin, SourceTable
from recsys.ingest.columns.times import EARLIEST, NO_TIME
from recsys.ingest.columns.values import read_values
from recsys.ingest.files.memory import MemoryBudget
from recsys.ingest.files.reader import ReadOptions, read_table
from recsys.ingest.source import Source
from recsys.ingest.tables import checks
from recsys.ingest.tables.filters import meets
from recsys.ingest.tables.packing import packed
from recsys.ingest.tables.row_filter import rows_to_hold
from recsys.ingest.tables.sampling import events_in_sample
from recsys.ingest.tables.sessions import read_sessions
from recsys.log import DAY, Kind

GUEST = "guest (no user id)"


@dataclass
class RawEvents:
    rows: RowStatus
    user: EncodedColumn
    item: EncodedColumn
    time: np.ndarray
    undated: np.ndarray
    kind: np.ndarray
    score: np.ndarray
    held_out: np.ndarray
    session: EncodedColumn | None
    """An empty text is no session."""
    guest: np.ndarray | None
    """The rows of guests whose session is to be their user."""
    type: EncodedColumn | None
    value: np.ndarray | None
    extra: dict[str, EncodedColumn]
    described: dict[str, EncodedColumn]
    """What the rows say of their items: a `category`, a `title`."""
    timed: bool
    notes: list[str]


def read_events(
    origins: Sequence[Origin],
    held_out: Sequence[Origin],
    source: Source,
    any_score: bool,
    guest_sessions: bool,
) -> RawEvents:
    """With `any_score`, a Personalize event value is the score of whatever event carries it."""
    files = [*origins, *held_out]
    row_filter = partial(rows_to_hold, source) if source.sample < 1 else None
    keeping = ReadOptions(
        row_filter, partial(packed, source.date_format), MemoryBudget(files, source.sample)
    )
    table = read_table(files, log_columns(source), source, "events", keeping)
    rows, notes = RowStatus(table, "events"), list(table.notes)
    session = read_sessions(table, notes)
    if session and "user_id" not in table:
        user, item = EncodedColumn(session.codes.copy(), session.values), table.ids("item_id")
    else:
        user, item = on_threads(table.ids, ("user_id", "item_id"))
    time, undated = _times(table, source.zone)
    score = table.numbers("rating") if "rating" in table else np.full(len(table), np.nan)
    nobody = user.among([""])
    if nobody.any():
        rows.skip(nobody & item.among([""]) & np.isnan(score) & np.isin(time, (NO_TIME, 0)))
    rows.reject(checks.repeated_headers(table, user, item), "repeated header", fault=False)
    guest = checks.guests(user, source)
    if table.positions is not None:
        unknown = guest | user.matching(ROUNDED)
        rows.sample(events_in_sample(user, unknown, session, table.positions, source.sample))
    _leave_out(rows, item, source)
    visiting = (
        guest & ~session.among([""]) if session and guest_sessions and "user_id" in table else None
    )
    absent = guest if visiting is None else guest & ~visiting
    types = _types(table, source)
    kind = np.full(len(table), kinds.UNTYPED, np.int8)
    if types:
        kind = kinds.meanings(types, rows.kept & ~absent, source.event_types, table.place("kind"))
    rows.reject(absent, GUEST, fault=False)
    _settle_kinds(kind, score, rows, source, any_score)
    rows.reject_bad_ids(user, "user_id", but=guest)
    rows.reject_bad_ids(item, "item_id")
    rows.reject(time == NO_TIME, "no time")
    rows.reject(time <= EARLIEST + 2 * DAY, "unreadable time")
    rows.reject(checks.placeholder_times(time, rows.kept), "placeholder time, such as 0 or 1900")
    value = read_values(rows, source, notes)
    extra = extra_columns(source.extra_columns.events)
    checks.refuse_line_numbers(table, item, source)
    return RawEvents(
        rows=rows,
        user=user,
        item=item,
        time=time,
        undated=undated,
        kind=kind,
        score=score,
        held_out=np.repeat(table.origins >= len(origins), np.diff(table.starts)),
        session=session,
        guest=visiting,
        type=types,
        value=value,
        extra={name: encode(table.columns.pop(role)) for role, name in extra.items()},
        described={role: encode(table.columns.pop(role)) for role in SHARED if role in table},
        timed="timestamp" in table,
        notes=notes + checks.remarks(rows, user, item, types, source),
    )


def _times(table: SourceTable, zone: str) -> tuple[np.ndarray, np.ndarray]:
    """Each row's time, and whether that is only when it was collected."""
    if "timestamp" not in table:
        return np.zeros(len(table), np.int64), np.zeros(len(table), bool)
    if "clock" in table:
        _join_clock(table)
    time = table.times("timestamp", zone)
    if "collected_at" not in table:
        return time, np.zeros(len(table), bool)
    undated = time == NO_TIME
    return np.where(undated, table.times("collected_at", zone), time), undated


def _join_clock(table: SourceTable) -> None:
    days = pc.replace_substring_regex(table.text("timestamp"), r"[ T]00:00(:00(\.0+)?)?Z?$", "")
    joined = pc.binary_join_element_wise(days, table.text("clock"), pa.scalar(" ", TEXT))
    table.columns["timestamp"] = joined


def _leave_out(rows: RowStatus, item: EncodedColumn, source: Source) -> None:
    for text in dict.fromkeys(source.where):
        met, unreadable = meets(rows.table, text, source.zone)
        rows.reject(unreadable, f"unreadable for {text}")
        rows.reject(~met, f"not {text}", fault=False)
    rows.reject(item.among(source.exclude_items), "excluded item", fault=False)
    if "quantity" in rows.table:
        returned = encode(rows.table.columns.pop("quantity")).matching(NEGATIVE)
        rows.reject(returned, "return (a negative quantity)", fault=False)


def _types(table: SourceTable, source: Source) -> EncodedColumn | None:
    if "kind" in table:
        return encode(table.columns.pop("kind"))
    if any(source.event_types.model_dump().values()):
        raise InputError(
            f"{table.name}: source.event_types is set, but no column of event types is "
            f"recognised among {', '.join(table.unused) or 'its own'}. Set source.columns.kind."
        )
    return None


def _settle_kinds(
    kind: np.ndarray, score: np.ndarray, rows: RowStatus, source: Source, any_score: bool
) -> None:
    """Turn the types' meanings into kinds, in place. Only reviews and critics keep a score."""
    table = rows.table
    if plain(table.headers.get("rating", "")) == "eventvalue" and not any_score:
        score[kind == kinds.ACTION] = np.nan
    unscored = np.isnan(score)
    kind[(kind == kinds.ACTION) & unscored] = Kind.INTERACTION
    if "rating" not in table:
        kind[kind == kinds.UNTYPED] = Kind.INTERACTION
    kind[kind < kinds.IGNORED] = Kind.REVIEW
    scored = (kind == Kind.REVIEW.value) | (kind == Kind.CRITIC.value)
    if "text" in table:
        written = [~np.array(is_absent(as_text(c))) for c in table.columns.pop("text").chunks]
        kind[scored & np.concatenate([np.empty(0, bool), *written])] = Kind.CRITIC
    for answer, chosen in ((source.no_score, unscored), (source.zero_score, score == 0)):
        if answer in kinds.MEANINGS:
            kind[scored & chosen] = kinds.MEANINGS[answer]
            scored &= ~chosen
    score[~scored] = np.nan
    rows.reject(kind == kinds.IGNORED, "ignored by the study", fault=False)
    rows.reject(scored & unscored, "no score")
    rows.reject(np.isinf(score), "unreadable score")
