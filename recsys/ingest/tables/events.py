"""This module parses the events' files into arrays, and keeps or rejects each row."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.compute.threads import on_threads
from recsys.errors import InputError
from recsys.ingest.columns.cells import ROUNDED_ID, TEXT, EncodedColumn, is_text, pack
from recsys.ingest.columns.names import UNTYPED
from recsys.ingest.columns.roles import ITEM_ROLES, extra_columns, filter_columns, log_columns
from recsys.ingest.columns.table import ColumnKey, OptionColumn, Origin, SourceTable
from recsys.ingest.columns.times import (
    BAD_TIME,
    EARLIEST,
    NO_TIME,
    cast_simple_times,
    has_pattern,
    read_times,
)
from recsys.ingest.files.memory import MemoryBudget
from recsys.ingest.files.reader import Cells, ReadOptions, read_table
from recsys.ingest.source import Condition, Source
from recsys.ingest.tables.ids import (
    find_guests,
    marks_only_purchases,
    note_lost_zeros,
    note_placeholder_users,
    read_sessions,
    refuse_line_numbers,
    repeated_headers,
)
from recsys.ingest.tables.likes import read_types, settle_kinds, type_meanings
from recsys.ingest.tables.rejects import RowStatus
from recsys.ingest.tables.sampling import events_in_sample, rows_to_hold
from recsys.ingest.tables.values import checked_values, read_amounts
from recsys.log import DAY, Kind

GUEST = "guest (no user id)"
"""A guest's row is rejected for this reason."""
_REPETITIVE = ("user_id", "item_id", "session_id", "rating", "kind", "category", "title")
_MIDNIGHT = r"[ T]00:00(:00(\.0+)?)?Z?$"
_MOST_STEPS = 10**9
"""Each step adds a nanosecond to its time, so all of them stay within one second."""
_YEAR = 365 * DAY
_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


@dataclass
class RawEvents:
    """Raw events are the parsed rows of the files, in the files' order, rejected ones included.

    Every array and every encoded column has the shape (rows,).
    """

    rows: RowStatus
    """This says which rows are kept, and holds the table that they come from."""
    user: EncodedColumn
    item: EncodedColumn
    time: np.ndarray
    """Each row has its time in int64 nanoseconds since 1970 in UTC, or 0 in a log with none."""
    undated: np.ndarray
    """This is true for each row whose time is only when it was collected."""
    kind: np.ndarray
    """Each kept row has its `Kind`, as int8."""
    score: np.ndarray
    """Each review and critic has its score on the log's scale, and other rows have NaN."""
    held_out: np.ndarray
    """This is true for each row that comes from the test file of a `given` split."""
    session: EncodedColumn | None
    """Each row has its session's id, or "" if it has none."""
    guest_session: np.ndarray | None
    """This is true for each row of a guest whose session is to stand for the user."""
    type: EncodedColumn | None
    """Each row has the log's own word for its type of event."""
    value: np.ndarray | None
    """Each row has the product of the columns of `source.value`, as float64 in their unit."""
    currency: str
    """The values are in this currency. It is empty if the files do not say."""
    quantity: np.ndarray | None
    """Each row has its quantity or NaN, as float64. It is None unless the log has returns."""
    position: np.ndarray | None
    """Each row has its place in its slate or NaN, as float32."""
    returned: np.ndarray
    """This is true for each row that is a return. Its `value` has no sign."""
    extra: dict[str, EncodedColumn]
    """These are the columns of `source.extra_columns.events`, by header."""
    item_fields: dict[str, EncodedColumn]
    """The rows may give their item's `category` and `title`."""
    guest_prefix: str = ""
    """Once guests have been named after their sessions, their ids start with this text."""

    @property
    def timed(self) -> bool:
        return "timestamp" in self.rows.table


def read_events_table(origins: Sequence[Origin], source: Source) -> SourceTable:
    """Read the events' columns a batch at a time, and hold only the sample, in packed form."""
    row_filter = partial(rows_to_hold, source) if source.sample < 1 else None
    budget = MemoryBudget(origins, source.sample)
    options = ReadOptions(row_filter, partial(packed, source.date_format), budget)
    return read_table(origins, log_columns(source), source, "events", options)


def packed(date_format: str | None, cells: Cells) -> Cells:
    """Make a batch small, so that a log's text is never held whole. It parses as it would have."""

    def small(role: ColumnKey) -> pa.ChunkedArray:
        column = cells[role]
        if not is_text(column):
            return column
        if role in _REPETITIVE:
            return pack(column)
        if role == "timestamp" and "clock" not in cells and not has_pattern(date_format):
            return cast_simple_times(column)
        return column

    return {role: small(role) for role in cells}


def parse_events(
    table: SourceTable,
    held_out_from: int,
    source: Source,
    has_like_above: bool,
    guest_sessions: bool,
) -> RawEvents:
    """Parse the table's columns, and reject each unusable row for the first reason that applies.

    The origins from position `held_out_from` on are test files. `has_like_above` is true if
    the study sets `like_above`. With `guest_sessions`, a guest who has a session is kept.
    """
    rows = RowStatus(table, "events")
    session = read_sessions(table)
    if session and "user_id" not in table:
        user, item = EncodedColumn(session.codes.copy(), session.values), table.ids("item_id")
    else:
        user, item = on_threads(table.ids, ("user_id", "item_id"))
    time, undated = _read_times(table, source.zone)
    score = table.numbers("rating") if "rating" in table else np.full(len(table), np.nan)

    # Rows that are not events, or that the study does not want, are nobody's fault.
    if (no_user := user.among([""])).any():
        rows.skip(no_user & item.among([""]) & np.isnan(score) & np.isin(time, (NO_TIME, 0)))
    rows.reject(repeated_headers(table, user, item), "repeated header", fault=False)
    guest = find_guests(user, source)
    if table.positions is not None:
        unknown = guest | user.matching(ROUNDED_ID)
        rows.sample(events_in_sample(user, unknown, session, table.positions, source.sample))
    _apply_filters(rows, item, source)
    guest_session = None
    if session and guest_sessions and "user_id" in table:
        guest_session = guest & ~session.among([""])
    rows.reject(guest if guest_session is None else guest & ~guest_session, GUEST, fault=False)

    # The rows that are left must be readable.
    kind, amounts = np.full(len(table), UNTYPED, np.int8), read_amounts(table, source)
    returned = amounts.returned
    if types := read_types(table, source):
        kind = type_meanings(types, rows.kept & ~returned, source.event_types, table.place("kind"))
    kind[returned] = Kind.INTERACTION
    settle_kinds(kind, score, rows, source, has_like_above)
    if session and marks_only_purchases(session, types, rows, source):
        table.notes.append(
            f"{table.place('session_id')}: many events have no such id, so it is not the session. "
            "To test baskets by it, name it in source.columns.session_id."
        )
        table.unused.append(table.headers.pop("session_id"))
        rows.reject(guest, GUEST, fault=False)
        session = guest_session = None
    rows.reject_bad_ids(user, "user_id", exempt=guest)
    rows.reject_bad_ids(item, "item_id")
    rows.reject(time == NO_TIME, "no time")
    rows.reject(time <= EARLIEST + 2 * DAY, "unreadable time")
    rows.reject(_placeholder_times(time, rows.kept), "placeholder time, such as 0 or 1900")
    if "step" in table and "timestamp" in table:
        step = table.numbers("step")
        rows.reject((step < 0) | (step >= _MOST_STEPS), "unreadable step")
        time = time + np.where(rows.kept & (step > 0), step, 0).astype(np.int64)
    value, currency = checked_values(amounts, rows, source)
    if returned.any() and source.where and not (returned & rows.kept).any():
        table.notes.append(
            f"All {np.count_nonzero(returned):,} returns are left out, so what they take back "
            "still counts. See if source.where removes them."
        )

    refuse_line_numbers(table, item, source)
    note_placeholder_users(rows, user)
    note_lost_zeros(table, user, "user")
    note_lost_zeros(table, item, "item")
    return RawEvents(
        rows=rows,
        user=user,
        item=item,
        time=time,
        undated=undated,
        kind=kind,
        score=score,
        held_out=np.repeat(table.origins >= held_out_from, np.diff(table.starts)),
        session=session,
        guest_session=guest_session,
        type=types,
        value=value,
        currency=currency,
        quantity=amounts.quantity,
        position=_read_positions(table) if "position" in table else None,
        returned=returned,
        extra={column.header: table.encoded(column) for column in extra_columns(source)},
        item_fields={role: table.encoded(role) for role in ITEM_ROLES if role in table},
    )


def _read_times(table: SourceTable, zone: str) -> tuple[np.ndarray, np.ndarray]:
    """Take each row's time, and mark the rows that have only the time of their collection."""
    if "timestamp" not in table:
        return np.zeros(len(table), np.int64), np.zeros(len(table), bool)
    if "clock" in table:
        days = pc.replace_substring_regex(table.text("timestamp"), _MIDNIGHT, "")
        joined = pc.binary_join_element_wise(days, table.text("clock"), pa.scalar(" ", TEXT))
        table.columns["timestamp"] = joined
    time = table.times("timestamp", zone)
    if "collected_at" not in table:
        return time, np.zeros(len(table), bool)
    undated = time == NO_TIME
    return np.where(undated, table.times("collected_at", zone), time), undated


def _read_positions(table: SourceTable) -> np.ndarray:
    """Take each row's position. Only a slate needs it, so a row without one is still an event."""
    position = table.numbers("position").astype(np.float32)
    return np.where(np.isfinite(position), position, np.float32(np.nan))


def _placeholder_times(time: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """Mark times in 1970 or around 1900 in a modern log. Systems write them for no time."""
    early = time < _YEAR
    early[early] = (time[early] >= -DAY) | (time[early] < -69 * _YEAR)
    modern = early.any() and 9 * (kept & (time > 20 * _YEAR)).sum() > (kept & early).sum()
    return early & modern


def _apply_filters(rows: RowStatus, item: EncodedColumn, source: Source) -> None:
    """Reject rows by `source.where` and by `source.exclude_items`."""
    table = rows.table
    for text, column in zip(source.where, filter_columns(source), strict=True):
        met, unreadable = _meets(table, column, text, source.zone)
        rows.reject(unreadable, f"unreadable for {text}")
        rows.reject(~met, f"not {text}", fault=False)
    excluded = item.spelt(source.exclude_items)
    rows.reject(item.among(excluded), "excluded item", fault=False)
    # A misspelt id leaves in what the study meant to leave out.
    seen = set(item.values.filter(pc.is_in(item.values, pa.array(excluded, TEXT))).to_pylist())
    if unseen := [one for one in excluded if one not in seen]:
        table.notes.append(f"No event has {', '.join(unseen[:5])}, of source.exclude_items.")


def _meets(
    table: SourceTable, column: OptionColumn, text: str, zone: str
) -> tuple[np.ndarray, np.ndarray]:
    """Mark the rows that meet the condition `text`, and those whose cell cannot be compared."""
    condition = Condition.parse(text)
    if compare := _ORDERINGS.get(condition.operator):
        try:
            bound = float(condition.values[0])
        except ValueError:
            moment = read_times(pa.array(condition.values), f'source.where "{text}"', zone)[0]
            if moment <= BAD_TIME:
                raise InputError(f'source.where: "{text}" needs a number or a date.') from None
            times = table.times(column, zone)
            return compare(times, moment) & (times > BAD_TIME), times == BAD_TIME
        numbers = table.numbers(column)
        return compare(numbers, bound), np.isinf(numbers)
    cells = table.encoded(column)
    if condition.operator.endswith("starts with"):
        found = cells.rows(pc.starts_with(cells.values, condition.values[0]))
        unseen = [] if found.any() else [*condition.values]
    else:
        given, held = pa.array(condition.values, cells.values.type), _comparable(cells.values)
        found = cells.rows(pc.is_in(held, _comparable(given)))
        unseen = given.filter(pc.invert(pc.is_in(_comparable(given), held))).to_pylist()
    if unseen:
        finding = f'{table.place(column)}: no row has "{unseen[0]}", which source.where names.'
        if condition.may_be_several:
            raise InputError(
                f"{finding} List each condition by itself, and several values as in "
                '"Country not in UK, Eire". If it is one value, put it in quotes.'
            )
        table.notes.append(finding)
    negated = condition.operator.startswith(("not", "!"))
    return found != negated, np.zeros(len(found), bool)


def _comparable(text: pa.Array) -> pa.Array:
    """Spell TRUE as true and 1.0 as 1, so that it does not matter which program saved the file."""
    return pc.replace_substring_regex(pc.utf8_lower(text), r"^(-?\d+)[.,]0+$", r"\1")
