"""The best k of many scores, with ties going to the lower item number.

A heap is a pair of arrays, scores and items, with its worst entry first.
"""

import numpy as np

from recsys.compute.kernel import vector_kernel

EMPTY = -1
CHUNK = 64


@vector_kernel
def clear(scores: np.ndarray, items: np.ndarray) -> None:
    for at in range(len(items)):
        scores[at], items[at] = -np.inf, EMPTY


@vector_kernel
def offer(scores: np.ndarray, items: np.ndarray, score: float, item: int) -> None:
    if _worse(scores[0], items[0], score, item):
        _sink(scores, items, len(items), score, item)


@vector_kernel
def sort(scores: np.ndarray, items: np.ndarray) -> None:
    """Put the best first and the empty places last."""
    for last in range(len(items) - 1, 0, -1):
        score, item = scores[last], items[last]
        scores[last], items[last] = scores[0], items[0]
        _sink(scores, items, last, score, item)


@vector_kernel
def any_above(chunk: np.ndarray, bar: float) -> bool:
    """Test `CHUNK` scores at once. A short chunk or a NaN also deserves a closer look."""
    if len(chunk) < CHUNK:
        return True
    found = False
    for at in range(CHUNK):
        found |= not chunk[at] <= bar
    return found


@vector_kernel
def _worse(score: float, item: int, other_score: float, other_item: int) -> bool:
    # Unsigned, EMPTY is the highest item number, so it loses even to a score of minus infinity.
    later = np.uint32(item) > np.uint32(other_item)
    return (score < other_score) | ((score == other_score) & later)  # type: ignore[return-value]


@vector_kernel
def _sink(scores: np.ndarray, items: np.ndarray, size: int, score: float, item: int) -> None:
    at, child = 0, 1
    while child < size:
        if child + 1 < size:
            child += _worse(scores[child + 1], items[child + 1], scores[child], items[child])
        if not _worse(scores[child], items[child], score, item):
            break
        scores[at], items[at] = scores[child], items[child]
        at, child = child, 2 * child + 1
    scores[at], items[at] = score, item
