"""Rows are grouped by a small integer key, in linear time."""

import numpy as np

from recsys.compute.kernel import kernel
from recsys.compute.threads import in_blocks, take, thread_count

_WORTH_A_THREAD = 2**18


def group(keys: np.ndarray, count: int, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sort `rows` by `keys[rows]`, keeping ties in order; return each key's start, and the rows."""
    own, grouped = take(keys, rows), np.empty_like(rows)
    # Each thread sorts a stretch of the rows, and needs a counter for every key.
    size = max(-(-len(rows) // thread_count()), 4 * count, _WORTH_A_THREAD)
    sizes = np.stack(in_blocks(lambda a, b: _sizes(own[a:b], count), len(rows), size))
    starts = np.concatenate([[0], sizes.sum(axis=0).cumsum()])
    free = sizes.cumsum(axis=0) - sizes + starts[:-1]
    in_blocks(lambda a, b: _place(own[a:b], rows[a:b], free[a // size], grouped), len(rows), size)
    return starts, grouped


def owners(starts: np.ndarray) -> np.ndarray:
    """Give the group of each row, from the groups' starts (a CSR matrix's `indptr`)."""
    return np.repeat(np.arange(len(starts) - 1, dtype=np.int32), np.diff(starts))


def ranges(starts: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Spell out several ranges. Give each member's range, and its value."""
    sizes = stops - starts
    owner = np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)
    return owner, np.arange(len(owner)) + np.repeat(starts - np.cumsum(sizes) + sizes, sizes)


def sums(keys: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    """As `np.bincount` with weights, which would first copy both arrays into wider types."""
    totals = np.zeros(count)
    _add_up(keys, values, totals)
    return totals


def counts(keys: np.ndarray, chosen: np.ndarray, count: int) -> np.ndarray:
    """`np.bincount(keys[chosen], minlength=count)`, without its copies."""
    totals = np.zeros(count, np.int64)
    _add_up(keys, chosen, totals)
    return totals


@kernel
def means(values: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Give the mean of each group's values other than NaN, or NaN if it has none."""
    result = np.empty(len(starts) - 1)
    for at in range(len(result)):
        total, count = 0.0, 0
        for value in values[starts[at] : starts[at + 1]]:
            if not np.isnan(value):
                total, count = total + value, count + 1
        result[at] = total / count
    return result


@kernel
def _add_up(keys: np.ndarray, values: np.ndarray, totals: np.ndarray) -> None:
    for at in range(len(keys)):
        totals[keys[at]] += values[at]


@kernel
def _sizes(keys: np.ndarray, count: int) -> np.ndarray:
    sizes = np.zeros(count, np.int64)
    for key in keys:
        sizes[key] += 1
    return sizes


@kernel
def _place(keys: np.ndarray, rows: np.ndarray, free: np.ndarray, grouped: np.ndarray) -> None:
    for at in range(len(keys)):
        grouped[free[keys[at]]] = rows[at]
        free[keys[at]] += 1
