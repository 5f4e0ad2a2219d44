"""This module sorts the events, and drops the rows that repeat another."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np
import pandas as pd

from recsys.compute.threads import on_threads
from recsys.errors import InputError
from recsys.ingest.columns.clues import names_a_time
from recsys.ingest.columns.names import has_other_subject
from recsys.ingest.source import Source
from recsys.ingest.tables.rejects import FEW_ROWS, RowStatus
from recsys.log import DAY, HOUR, Log

BLOCK_ROWS = 2**18
_IDENTITY = ("user", "item", "kind", "score", "undated", "held_out", "type", "value")
"""Rows with one time are duplicates if they agree in these columns, and are sorted by them."""
_MANY_DUPLICATES = 0.25


def distinct_events(
    columns: Mapping[str, np.ndarray], kept: np.ndarray, tiebreakers: Sequence[np.ndarray]
) -> np.ndarray:
    """Give the positions of the kept rows in the log's order, without duplicates.

    Of several equal rows, the one that comes first by the `tiebreakers` stays.
    """
    keys = [columns[name] for name in _IDENTITY if name in columns]
    order = _distinct_order(columns["time"], keys, kept, tiebreakers)
    if not columns["undated"].any():
        return order
    # An undated event that is collected again is still the one event.
    undated = np.flatnonzero(columns["undated"][order])
    again = pd.DataFrame({at: key[order[undated]] for at, key in enumerate(keys)}).duplicated()
    return np.delete(order, undated[again])


def check_duplicates(log: Log, count: int, rows: RowStatus, source: Source) -> list[str]:
    """Warn of many duplicates, or stop if times are whole days and another column may be finer."""
    table, total = rows.table, rows.count - rows.unsampled
    if not log.timed or count < max(FEW_ROWS, _MANY_DUPLICATES * total):
        return []
    time = log.events.time
    by_day = np.count_nonzero(np.diff(time)) <= (time[-1] - time[0] + HOUR) // DAY
    finer = [name for name in table.unused if names_a_time(name) and not has_other_subject(name)]
    said = f"{table.name}: {count / total:.0%} of the rows are duplicates"
    if by_day and finer and not source.columns.timestamp:
        raise InputError(
            f'{said} by "{table.headers["timestamp"]}", and "{finer[0]}" may tell them apart. '
            "Name the column that is the time in source.columns.timestamp."
        )
    return [f"{said}. Unless files overlap, check the columns of the user, the item and the time."]


def _distinct_order(
    time: np.ndarray,
    keys: Sequence[np.ndarray],
    kept: np.ndarray,
    tiebreakers: Sequence[np.ndarray],
) -> np.ndarray:
    """Sort the kept rows by time and then by each key, and drop those equal to the row before.

    Each key sorts only the rows that are still tied, and in most logs few are.
    """
    order, repeats = _roughly_by_time(time, kept)
    # Blocks end between ties. They bound the memory where all rows are tied, as with whole days.
    ends = [at + int(repeats[at:].argmin()) for at in range(BLOCK_ROWS, len(order), BLOCK_ROWS)]
    edges = sorted({0, *(end for end in ends if not repeats[end]), len(order)})
    blocks = [(order[a:b], repeats[a:b], (time, *keys)) for a, b in pairwise(edges)]
    on_threads(lambda block: _break_ties(*block), blocks)
    if tiebreakers:
        _break_ties(order, repeats.copy(), tiebreakers)
    return order[~repeats] if repeats.any() else order


def _break_ties(order: np.ndarray, repeats: np.ndarray, keys: Sequence[np.ndarray]) -> None:
    """Sort tied rows in place, and leave `repeats` true only for those equal in every key."""
    tied = np.flatnonzero(repeats | np.roll(repeats, -1))
    for key in keys:
        rows, again = order[tied], repeats[tied]
        values = key[rows]
        if not (again[1:] & _differ(values[1:], values[:-1])).any():
            continue
        ranks = values if values.itemsize < 8 else np.unique(values, return_inverse=True)[1]
        # Ranks run from -1, which is an event with no type, to their maximum.
        values = np.cumsum(~again) * (int(ranks.max()) + 2) + ranks
        by_key = np.argsort(values)
        order[tied], repeats[tied] = rows[by_key], (again := _repeats(values[by_key]))
        tied = tied[again | np.roll(again, -1)]


def _roughly_by_time(time: np.ndarray, kept: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sort rows by the leading bits of their times, and mark those tied with the row before.

    Sorting numbers that end in their row is several times as fast as an argsort.
    """
    rows = np.arange(len(time), dtype=np.int32)
    rows, values = (rows, time) if kept.all() else (rows[kept], time[kept])
    if not (values[1:] < values[:-1]).any():
        return rows, _repeats(values)
    row_bits, low = len(time).bit_length(), int(values.min())
    dropped = max((int(values.max()) - low).bit_length() + row_bits - 62, 0)
    values = values >> dropped
    values -= low >> dropped
    values <<= row_bits
    values |= rows
    values.sort()
    np.bitwise_and(values, (1 << row_bits) - 1, out=rows, casting="unsafe")
    values >>= row_bits
    return rows, _repeats(values)


def _differ(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Compare two arrays, in which a missing score equals another."""
    return (first != second) & ((first == first) | (second == second))


def _repeats(values: np.ndarray) -> np.ndarray:
    repeats = np.zeros(len(values), bool)
    np.equal(values[1:], values[:-1], out=repeats[1:])
    return repeats
