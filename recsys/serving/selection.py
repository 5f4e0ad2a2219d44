"""The selector's kernels: both layouts in one pass over each user's scores."""

import numpy as np

from recsys.compute import heap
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
    page_scores, copies = scratch
    for at in range(len(users)):
        offered, allowed = offers[0][offers[1][at]], copies[offers[1][at]]
        row = scores[min(at, len(scores) - 1)][: len(allowed)]
        history = hidden[1][hidden[0][users[at]] : hidden[0][users[at] + 1]]
        _mark(allowed, history, offered, False)
        if not _fill(row, allowed, shelf_of, top_scores[at], top[at], page_scores, page[at]):
            return False
        wanted = truth[1][truth[0][at] : truth[0][at + 1]]
        clicks[at] = _clicks(row, allowed, shelf_of, wanted, page.shape[2], max_clicks)
        fallback[at] = _all_tied(row, allowed, top_scores[at, 0])
        _mark(allowed, history, offered, True)
    return True


@vector_kernel
def _mark(allowed: np.ndarray, items: np.ndarray, offered: np.ndarray, value: bool) -> None:
    for item in items:
        if item < len(allowed):
            allowed[item] = value & offered[item]


@vector_kernel
def _fill(
    row: np.ndarray,
    allowed: np.ndarray,
    shelf_of: np.ndarray,
    top_scores: np.ndarray,
    top: np.ndarray,
    page_scores: np.ndarray,
    page: np.ndarray,
) -> bool:
    heap.clear(top_scores, top)
    for shelf in range(len(page)):
        heap.clear(page_scores[shelf], page[shelf])
    bar, full = top_scores[0], False
    for start in range(0, len(row), heap.CHUNK):
        chunk = row[start : start + heap.CHUNK]
        if full and not heap.any_above(chunk, bar):
            continue
        for at in range(len(chunk)):
            score, item = chunk[at], start + at
            if full and score <= bar:
                continue
            if np.isnan(score):
                return False
            if allowed[item]:
                heap.offer(top_scores, top, score, item)
                if shelf_of[item] >= 0:
                    heap.offer(page_scores[shelf_of[item]], page[shelf_of[item]], score, item)
        bar, full = top_scores[0], top[0] != heap.EMPTY
        for shelf in range(len(page)):
            bar, full = min(bar, page_scores[shelf, 0]), full and page[shelf, 0] != heap.EMPTY
    heap.sort(top_scores, top)
    for shelf in range(len(page)):
        heap.sort(page_scores[shelf], page[shelf])
    return True


@vector_kernel
def _clicks(
    row: np.ndarray,
    allowed: np.ndarray,
    shelf_of: np.ndarray,
    wanted: np.ndarray,
    width: int,
    most: int,
) -> int:
    for item in wanted:
        if item < len(row) and shelf_of[item] >= 0 and allowed[item]:
            most = min(most, _ahead(row, allowed, shelf_of, item, most * width) // width)
    return most


@vector_kernel
def _ahead(
    row: np.ndarray, allowed: np.ndarray, shelf_of: np.ndarray, item: int, enough: int
) -> int:
    """How many items rank above this one on its shelf; counting stops at `enough`."""
    count, score, shelf = 0, row[item], shelf_of[item]
    start = 0
    while start < len(row) and count < enough:
        earlier = start < item
        stop = min(start + _STRIDE, item if earlier else len(row))
        scores, shelves, free = row[start:stop], shelf_of[start:stop], allowed[start:stop]
        for at in range(len(scores)):
            above = (scores[at] > score) | (earlier & (scores[at] == score))
            count += above & (shelves[at] == shelf) & free[at]
        start = stop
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
