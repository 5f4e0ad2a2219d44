"""The rows of the events' files as arrays, in the files' order, each kept or rejected."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.compute.threads import on_threads
from recsys.errors import InputError
from recsys.log import DAY, Kind
from recsys.sources import checks, kinds
from recsys.sources.cells import TEXT, Coded, as_text, encode, is_absent
from recsys.sources.columns import (
    CATEGORY,
    ITEM,
    RATING,
    SESSION,
    TIME,
    UNUSED,
    USER,
    Wanted,
    plain,
)
from recsys.sources.conditions import Condition
from recsys.sources.filters import meets
from recsys.sources.rows import Rows
from recsys.sources.sessions import read_sessions
from recsys.sources.source import Source
from recsys.sources.table import Origin, Table, read_table
from recsys.sources.times import EARLIEST, NO_TIME

_OPTIONAL = {
    "collected_at": ("collectedat",),
    "timestamp": TIME,
    "clock": ("time", "timeofday", "heure", "*time"),
    "rating": RATING,
    "kind": ("kind", "eventtype", "interactiontype", "actiontype", "behaviortype", "eventname"),
    "type": ("event", "action", "type", "interaction", "behavior", "behaviour", "activity"),
    "text": ("reviewtext", "text", "review", "reviewbody", "critic", "comment"),
    "category": CATEGORY,
    "session_id": SESSION,
    "quantity": ("quantity", "qty", "quantite"),
}
_VAGUE = ("note", "label", "grade")

GUEST = "guest (no user id)"


@dataclass
class RawEvents:
    rows: Rows
    user: Coded
    item: Coded
    time: np.ndarray
    undated: np.ndarray
    kind: np.ndarray
    score: np.ndarray
    held_out: np.ndarray
    session: Coded | None
    """An empty text is no session."""
    guest: np.ndarray | None
    """The rows of guests whose session is to be their user."""
    type: Coded | None
    category: Coded | None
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
    table = _read(origins, held_out, source)
    rows, notes = Rows(table, "events"), list(table.notes)
    session = read_sessions(table, notes)
    if session and "user_id" not in table:
        checks.ask_for_the_user(table, source)
        user, item = Coded(session.codes.copy(), session.values), table.ids("item_id")
    else:
        user, item = on_threads(table.ids, ("user_id", "item_id"))
    time, undated = _times(table, source.zone)
    score = _scores(table, source)
    nobody = user.among([""])
    if nobody.any():
        rows.skip(nobody & item.among([""]) & np.isnan(score) & np.isin(time, (NO_TIME, 0)))
    rows.reject(checks.repeated_headers(table, user, item), "repeated header", fault=False)
    _leave_out(rows, item, source)
    guest = checks.guests(user, source)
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
        category=encode(table.columns.pop("category")) if "category" in table else None,
        timed="timestamp" in table,
        notes=notes + checks.remarks(rows, user, item, types, source),
    )


def _read(origins: Sequence[Origin], held_out: Sequence[Origin], source: Source) -> Table:
    named = source.columns.model_dump(exclude_none=True)
    filters = {text: Condition.parse(text).column for text in source.where}
    required = {"user_id": USER, "item_id": ITEM}
    # A column that the study names must be there, under that name and no other.
    for role in named.keys() & {*required, "timestamp", "rating", "kind", "text", "session_id"}:
        if named[role] != UNUSED:
            required[role] = ("\0",)
    if named.get("timestamp") == UNUSED:
        named["clock"] = UNUSED
    optional = {role: names for role, names in _OPTIONAL.items() if role not in required}
    instead = {"user_id": "session_id"} if named.get("user_id", UNUSED) == UNUSED else {}
    wanted = Wanted(
        required | dict.fromkeys(filters, ()), optional, named | filters, instead=instead
    )
    return read_table([*origins, *held_out], wanted, source, "events")


def _times(table: Table, zone: str) -> tuple[np.ndarray, np.ndarray]:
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


def _scores(table: Table, source: Source) -> np.ndarray:
    """A column with a vague name, such as `note`, holds scores only if it has numbers."""
    if "rating" not in table:
        return np.full(len(table), np.nan)
    score, header = table.numbers("rating"), table.headers["rating"]
    if plain(header) in _VAGUE and not source.columns.rating and not np.isfinite(score).any():
        table.unused.append(table.headers.pop("rating"))
        table.unreadable.pop(header, None)
        score[:] = np.nan
    return score


def _join_clock(table: Table) -> None:
    """A log may keep the day in one column, and the time of day or the whole time in another."""
    clock, days = table.columns.pop("clock"), table.columns["timestamp"]

    def mostly(column: pa.ChunkedArray, pattern: str) -> bool:
        sample = as_text(column[:1000])
        sample = sample.filter(pc.not_equal(sample, ""))
        return (pc.mean(pc.match_substring_regex(sample, pattern)).as_py() or 0) > 0.5

    midnight = r"[ T]00:00:00(\.0+)?$"
    if mostly(days, r"\d:\d\d|^\d{9}") and not mostly(days, midnight):
        del table.headers["clock"]
    elif mostly(clock, r"^\d\d?[:h]\d\d"):
        days = pc.replace_substring_regex(as_text(days), midnight, "")
        joined = pc.binary_join_element_wise(days, as_text(clock), pa.scalar(" ", TEXT))
        table.columns["timestamp"] = joined
    elif plain(table.headers["clock"]) == "time" and mostly(clock, r"\d[ T]\d\d?:\d\d|^\d{9}"):
        table.columns["timestamp"], table.headers["timestamp"] = clock, table.headers.pop("clock")
    else:
        del table.headers["clock"]


def _leave_out(rows: Rows, item: Coded, source: Source) -> None:
    for text in dict.fromkeys(source.where):
        met, unreadable = meets(rows.table, text, source.zone)
        rows.reject(unreadable, f"unreadable for {text}")
        rows.reject(~met, f"not {text}", fault=False)
    rows.reject(item.among(source.exclude_items), "excluded item", fault=False)


def _types(table: Table, source: Source) -> Coded | None:
    """A column with a vague name, such as `type`, holds event types if its values say so."""
    if "kind" in table:
        return encode(table.columns.pop("kind"))
    listed = [plain(word) for words in source.event_types.model_dump().values() for word in words]
    if "type" in table and source.columns.kind != UNUSED:
        types = encode(table.columns.pop("type"))
        if {*kinds.USUAL, *listed} & {plain(word) for word in types.values[:1000].to_pylist()}:
            table.headers["kind"] = table.headers.pop("type")
            return types
    if "type" in table:
        table.unused.append(table.headers.pop("type"))
    if listed:
        raise InputError(
            f"{table.name}: source.event_types is set, but no column of event types is "
            f"recognised among {', '.join(table.unused) or 'its own'}. Set source.columns.kind."
        )
    return None


def _settle_kinds(
    kind: np.ndarray, score: np.ndarray, rows: Rows, source: Source, any_score: bool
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
