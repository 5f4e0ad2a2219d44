"""These kernels find the best k of many scores. A tie goes to the lower item number.

Entries are a pair of arrays, scores and items. `offer` keeps them as a heap, the worst first.
"""

import numpy as np

from recsys.compute.kernel import vector_kernel
from recsys.compute.lanes import highest, lanes_for, load

EMPTY = -1
CHUNK = 64
_CHUNK_LANES = lanes_for(CHUNK)


@vector_kernel
def clear(scores: np.ndarray, items: np.ndarray) -> None:
    for at in range(len(items)):
        scores[at], items[at] = -np.inf, EMPTY


@vector_kernel
def offer(scores: np.ndarray, items: np.ndarray, score: float, item: int) -> None:
    if _worse(scores[0], items[0], score, item):
        _sink(scores, items, len(items), score, item)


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


def room_for_peaks(length: int, dtype: type) -> np.ndarray:
    return np.empty(-(-length // CHUNK), dtype)


@vector_kernel
def find_peaks(scores: np.ndarray, peaks: np.ndarray) -> bool:
    """The highest score of each chunk, by which most can be passed over unread.

    A chunk with a NaN has that for its peak, and the result is then false.
    """
    sound = True
    for number in range(len(peaks)):
        chunk = scores[number * CHUNK : (number + 1) * CHUNK]
        peak = highest(load(chunk, _CHUNK_LANES)) if len(chunk) == CHUNK else _highest(chunk)
        peaks[number], sound = peak, sound & (peak == peak)
    return sound


@vector_kernel
def _highest(scores: np.ndarray) -> float:
    found = scores[0]
    for score in scores:
        found = np.maximum(found, score)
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
