"""Events in the log's order, each once."""

from collections.abc import Sequence

import numpy as np


def distinct_order(time: np.ndarray, keys: Sequence[np.ndarray], kept: np.ndarray) -> np.ndarray:
    """The kept rows by time and then by each key, without those that equal the row before.

    Each key sorts only the rows that are still tied, and in most logs few are.
    """
    order = np.flatnonzero(kept).astype(np.int32 if len(kept) < 2**31 else np.int64)
    values = time if len(order) == len(time) else time[order]
    if (values[1:] < values[:-1]).any():
        by_time = _argsort(values)
        order, values = order[by_time], values[by_time]
        del by_time
    repeats = _repeats(values)
    for key in keys:
        tied = np.flatnonzero(repeats | np.roll(repeats, -1))
        if not len(tied):
            break
        rows = order[tied]
        ranks = key[rows]
        if ranks.dtype.kind == "f":
            ranks = np.unique(ranks, return_inverse=True)[1]
        if ranks.min() == ranks.max():
            continue
        values = np.cumsum(~repeats[tied]) * (int(ranks.max()) + 1) + ranks
        by_key = _argsort(values)
        order[tied] = rows[by_key]
        repeats[tied] = _repeats(values[by_key])
    return order[~repeats]


def _repeats(values: np.ndarray) -> np.ndarray:
    repeats = np.zeros(len(values), bool)
    np.equal(values[1:], values[:-1], out=repeats[1:])
    return repeats


def _argsort(values: np.ndarray) -> np.ndarray:
    """The merging sort is the faster where the values come in long sorted runs."""
    long_runs = np.count_nonzero(values[1:] < values[:-1]) < len(values) / 100
    return np.argsort(values, kind="stable" if long_runs else "quicksort")
