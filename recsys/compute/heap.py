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
def best_first(scores: np.ndarray, items: np.ndarray, count: int) -> None:
    """Move the best `count` of any entries to the front, with the worst of those last.

    This is Hoare's selection (1961). Its inner loop has no branch, so it is far faster than a heap
    where many entries would enter one.
    """
    low, high = 0, len(items) - 1
    while low < high:
        _swap(scores, items, (low + high) // 2, high)
        bar, bar_item, better = scores[high], items[high], low
        for at in range(low, high):
            wins = _worse(bar, bar_item, scores[at], items[at])
            _swap(scores, items, at, better)
            better += wins
        _swap(scores, items, better, high)
        low = better + 1 if better < count else low
        high = better - 1 if better >= count - 1 else high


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
def _swap(scores: np.ndarray, items: np.ndarray, first: int, second: int) -> None:
    one, other = np.uint64(first), np.uint64(second)
    scores[one], scores[other] = scores[other], scores[one]
    items[one], items[other] = items[other], items[one]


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
