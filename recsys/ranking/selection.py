"""The selector's kernels: both layouts in one pass over each user's scores."""

import numpy as np

from recsys.compute import heap
from recsys.compute.heap import CHUNK
from recsys.compute.kernel import vector_kernel

Arrays = tuple[np.ndarray, ...]
_STRIDE = 512


@vector_kernel
def select(
    scores: np.ndarray,
    users: np.ndarray,
    hidden: Arrays,
    offers: Arrays,
    truth: Arrays,
    shelf_of: np.ndarray,
    max_clicks: int,
    results: Arrays,
    scratch: Arrays,
) -> bool:
    """Fill `results` for a block of users; false if a score is NaN."""
    top_scores, top, page, clicks, fallback = results
    page_scores, copies, peaks = scratch
    for at in range(len(users)):
        offered, allowed = offers[0][offers[1][at]], copies[offers[1][at]]
        row = scores[min(at, len(scores) - 1)][: len(allowed)]
        if at < len(scores) and not heap.find_peaks(row, peaks):
            return False
        history = hidden[1][hidden[0][users[at]] : hidden[0][users[at] + 1]]
        _mark(allowed, history, offered, False)
        ranked = row, peaks, allowed, shelf_of
        _fill(ranked, top_scores[at], top[at], page_scores, page[at])
        wanted = truth[1][truth[0][at] : truth[0][at + 1]]
        clicks[at] = _clicks(ranked, wanted, page.shape[2], max_clicks)
        fallback[at] = _all_tied(row, allowed, top_scores[at, 0])
        _mark(allowed, history, offered, True)
    return True


@vector_kernel
def _mark(allowed: np.ndarray, items: np.ndarray, offered: np.ndarray, value: bool) -> None:
    for item in items:
        if item < len(allowed):
            allowed[np.uint32(item)] = value & offered[np.uint32(item)]


@vector_kernel
def _fill(
    ranked: Arrays,
    top_scores: np.ndarray,
    top: np.ndarray,
    page_scores: np.ndarray,
    page: np.ndarray,
) -> None:
    row, peaks, allowed, shelf_of = ranked
    heap.clear(top_scores, top)
    for shelf in range(len(page)):
        heap.clear(page_scores[shelf], page[shelf])
    bar, full = top_scores[0], False
    for number in range(len(peaks)):
        if full and peaks[number] <= bar:
            continue
        chunk = row[number * CHUNK : (number + 1) * CHUNK]
        for at in range(len(chunk)):
            score, item = chunk[at], number * CHUNK + at
            if (score > bar or not full) and allowed[item]:
                _insert(top_scores, top, score, item)
                if shelf_of[item] >= 0:
                    _insert(page_scores[shelf_of[item]], page[shelf_of[item]], score, item)
        bar, full = top_scores[-1], top[-1] != heap.EMPTY
        for shelf in range(len(page)):
            bar, full = min(bar, page_scores[shelf, -1]), full and page[shelf, -1] != heap.EMPTY


@vector_kernel
def _insert(scores: np.ndarray, items: np.ndarray, score: float, item: int) -> None:
    """Into a list with the best first. Items come in order, so a later one loses a tie."""
    last = len(items) - 1
    if score <= scores[last] and items[last] != heap.EMPTY:
        return
    at, left = 0, len(items)
    while left > 1:
        half = left // 2
        before = np.uint64(at + half - 1)  # Unsigned, it needs no test for a sign.
        at += half * ((score <= scores[before]) & (items[before] != heap.EMPTY))
        left -= half
    _put(scores[at:], score)
    _put(items[at:], item)


@vector_kernel
def _put(values: np.ndarray, first: float) -> None:
    """The others move down a place, and the last drops out."""
    for at in range(len(values) - 1, 0, -1):
        values[np.uint64(at)] = values[np.uint64(at - 1)]
    values[0] = first


@vector_kernel
def _clicks(ranked: Arrays, wanted: np.ndarray, width: int, most: int) -> int:
    row, _, allowed, shelf_of = ranked
    for item in wanted:
        if item < len(row) and shelf_of[item] >= 0 and allowed[item]:
            most = min(most, _ahead(ranked, item, most * width) // width)
    return most


@vector_kernel
def _ahead(ranked: Arrays, item: int, enough: int) -> int:
    """How many items rank above this one on its shelf; counting stops at `enough`."""
    row, peaks, allowed, shelf_of = ranked
    count, score, shelf = 0, row[item], shelf_of[item]
    for number in range(len(peaks)):
        if count >= enough:
            break
        if peaks[number] >= score:
            part = slice(number * CHUNK, (number + 1) * CHUNK)
            scores, shelves, free = row[part], shelf_of[part], allowed[part]
            earlier = np.int32(item - number * CHUNK)
            for at in range(len(scores)):
                above = (scores[at] > score) | ((np.int32(at) < earlier) & (scores[at] == score))
                count += above & (shelves[at] == shelf) & free[at]
    return count


@vector_kernel
def _all_tied(row: np.ndarray, allowed: np.ndarray, best: float) -> bool:
    for start in range(0, len(row), _STRIDE):
        scores, free = row[start : start + _STRIDE], allowed[start : start + _STRIDE]
        differs = False
        for at in range(len(scores)):
            differs |= (scores[at] != best) & free[at]
        if differs:
            return False
    return True
