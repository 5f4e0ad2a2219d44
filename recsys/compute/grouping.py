"""Rows grouped by a small integer key, in linear time."""

import numpy as np

from recsys.compute.kernel import kernel


def group(keys: np.ndarray, count: int, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sort `rows` by `keys[rows]`, keeping ties in order; return each key's start, and the rows."""
    starts, grouped = np.zeros(count + 1, np.int64), np.empty_like(rows)
    _counting_sort(keys[rows], rows, starts, np.empty(count, np.int64), grouped)
    return starts, grouped


def owners(starts: np.ndarray) -> np.ndarray:
    """The group of each row, from the groups' starts (a CSR matrix's `indptr`)."""
    return np.repeat(np.arange(len(starts) - 1, dtype=np.int32), np.diff(starts))


def ranges(starts: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The members of several ranges, one range after the other: whose each is, and its value."""
    sizes = stops - starts
    owner = np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)
    return owner, np.arange(len(owner)) + np.repeat(starts - np.cumsum(sizes) + sizes, sizes)


@kernel
def _counting_sort(
    keys: np.ndarray, rows: np.ndarray, starts: np.ndarray, free: np.ndarray, grouped: np.ndarray
) -> None:
    for key in keys:
        starts[key + 1] += 1
    for key in range(len(free)):
        free[key] = starts[key]
        starts[key + 1] += starts[key]
    for at in range(len(keys)):
        grouped[free[keys[at]]] = rows[at]
        free[keys[at]] += 1
