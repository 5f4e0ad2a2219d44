"""Events in the log's order, each once."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from recsys.compute.threads import on_threads

BLOCK_ROWS = 2**18


def distinct_order(
    time: np.ndarray, keys: Sequence[np.ndarray], kept: np.ndarray, least: Sequence[np.ndarray] = ()
) -> np.ndarray:
    """The kept rows by time and then by each key, without those that equal the row before.

    Of equal rows, the first by `least` stands. Each key sorts only the rows that are still
    tied, and in most logs few are.
    """
    order, repeats = _roughly_by_time(time, kept)
    # Blocks end between ties. They bound the memory where all rows are tied, as with whole days.
    ends = [at + int(repeats[at:].argmin()) for at in range(BLOCK_ROWS, len(order), BLOCK_ROWS)]
    edges = sorted({0, *(end for end in ends if not repeats[end]), len(order)})
    blocks = [(order[a:b], repeats[a:b], (time, *keys)) for a, b in pairwise(edges)]
    on_threads(lambda block: _break_ties(*block), blocks)
    if least:
        _break_ties(order, repeats.copy(), least)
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
        values = np.cumsum(~again) * (int(ranks.max()) + 1) + ranks
        by_key = np.argsort(values)
        order[tied], repeats[tied] = rows[by_key], (again := _repeats(values[by_key]))
        tied = tied[again | np.roll(again, -1)]


def _roughly_by_time(time: np.ndarray, kept: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rows by the leading bits of their times, and which are tied with the row before.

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
    """A missing score equals another."""
    return (first != second) & ((first == first) | (second == second))


def _repeats(values: np.ndarray) -> np.ndarray:
    repeats = np.zeros(len(values), bool)
    np.equal(values[1:], values[:-1], out=repeats[1:])
    return repeats
