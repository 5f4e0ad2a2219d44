"""The selector lists the best items that may be shown, and settles ties in fallback order.

Its kernels fill both layouts in one pass over each user's scores.
"""

import math
from contextlib import nullcontext
from copy import copy
from dataclasses import replace
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from recsys.compute import heap
from recsys.compute.grouping import owners
from recsys.compute.heap import CHUNK, EMPTY, room_for_peaks
from recsys.compute.kernel import vector_kernel
from recsys.compute.sparse import parts
from recsys.compute.threads import on_threads, one_blas_thread
from recsys.errors import ModelError
from recsys.ranking.lists import Lists, Page
from recsys.ranking.scorer import RequestBlock, Scorer
from recsys.surfaces.requests import Requests
from recsys.training.data import Training
from recsys.training.user_history import UserHistory

BLOCK_SCORES = 3_000_000
MOST_DEPTHS = 20
NO_PAGE = Page([])
Arrays = tuple[np.ndarray, ...]
_STRIDE = 512


class Selector:
    """A selector ranks a block of users at a time, so no matrix of all users is ever made."""

    def __init__(
        self, past: Training, k: int, page: Page = NO_PAGE, keeps_scores: bool = False
    ) -> None:
        self.past, self.k, self.page = past, k, page
        self._keeps_scores, self._marks_scored = keeps_scores, False
        self.depth = max(k, len(page.shelves) * page.width * page.max_clicks)
        self.block = int(np.clip(BLOCK_SCORES // max(past.item_count, 1), 16, 256))
        self._shelf_of = page.shelf_of(past.items)[: past.catalogue_size]
        self._hidden, self._request_users = parts(past.hidden)[:2], past.request_users
        self._offer = past.offer

    def for_requests(self, known: UserHistory) -> Self:
        """Give the selector whose `users` are the rows of a batch of requests."""
        other = copy(self)
        other._hidden, other._request_users = parts(known.hidden)[:2], known.request_users
        return other

    def deepened(self, depth: int) -> Self:
        """Give the selector for a model whose best `depth` items another model uses, if any."""
        other = copy(self)
        other.k, other.depth = max(self.k, depth), max(self.depth, depth)
        other._marks_scored = depth > 0
        return other

    def lists(
        self,
        scorer: Scorer,
        requests: Requests,
        truth: csr_array | None = None,
        concurrent: bool = True,
        isolated_batch_size: int | None = None,
    ) -> Lists:
        """Make both layouts. `truth`, a row for each request, serves only to count refresh clicks.

        Only if `concurrent` do other threads call the scorer. `Requests.batches` explains
        `isolated_batch_size`.
        """
        batches = requests.batches(isolated_batch_size, by_product=True)
        wanted = csr_array((len(requests), 1)) if truth is None else truth
        # Threads share the batches if there are several, and else the blocks of the one.
        several = concurrent and len(batches) > 1

        def rank(numbers: np.ndarray) -> Lists:
            batch = requests[numbers]
            selector, own = self._for(batch, scorer)
            threaded = concurrent and not several
            return selector._in_blocks(own, batch, numbers, wanted[numbers], threaded)

        with one_blas_thread() if concurrent else nullcontext():
            done = on_threads(rank, batches) if several else [*map(rank, batches)]
        lists, numbers = Lists.join(done) if done[1:] else done[0], np.concatenate(batches)
        return lists if (np.diff(numbers) > 0).all() else lists[np.argsort(numbers)]

    def list_of_one(self, scorer: Scorer, requests: Requests, number: int) -> Lists:
        """Make both layouts for a single request, as a live service would."""
        numbers = np.array([number])
        request = requests[numbers]
        selector, own = self._for(request, scorer)
        block = selector.block_of(request, numbers, slice(1))
        return selector.lists_of(own.answer(block).scores, block.rows, block.candidates)

    def _for(self, batch: Requests, scorer: Scorer) -> tuple[Self, Scorer]:
        if batch.known is self.past:
            return self, scorer
        return self.for_requests(batch.known), scorer.for_requests(batch.known)

    def _in_blocks(
        self, scorer: Scorer, batch: Requests, numbers: np.ndarray, truth: csr_array, threaded: bool
    ) -> Lists:
        starts, items, _ = parts(truth)

        def work(start: int) -> Lists:
            block = self.block_of(batch, numbers, slice(start, start + self.block))
            wanted = starts[start : start + self.block + 1], items
            scores, shortlist = scorer.answer(block)
            lists = self.lists_of(scores, block.rows, block.candidates, wanted)
            if shortlist is None and block.ranked:
                shortlist = block.candidates
            if shortlist is None:
                return lists
            return replace(lists, retrieved=np.diff(_places_of(wanted, shortlist)[0]))

        # A model that gives only its best items must give more where many are not on offer.
        depth = self.depth * min(math.ceil(1 / self._offer.least_share), MOST_DEPTHS)
        scorer.expect(depth if batch.candidates is None else self.past.item_count)
        blocks = range(0, max(len(batch), 1), self.block)
        several = threaded and len(blocks) > 1
        return Lists.join(on_threads(work, blocks) if several else [*map(work, blocks)])

    def block_of(self, batch: Requests, numbers: np.ndarray, some: slice) -> RequestBlock:
        """Give some requests of a batch, with those of their candidates that may be shown."""
        rows = batch.rows[some]
        if batch.candidates is None:
            return RequestBlock(rows, numbers[some])
        own = batch.candidates[some] if batch.ranked else batch.candidates[some].sorted_indices()
        row = owners(own.indptr)
        place = own.data - 1 if batch.ranked else np.arange(own.nnz) - own.indptr[row]
        items = np.full((len(rows), place.max(initial=0) + 1), EMPTY, np.int32)
        items[row, place] = own.indices
        offered, offer_of = self._offer.to(self._request_users[rows])
        _drop_barred(items, rows.astype(np.int32), self._hidden, offered, offer_of, offered.copy())
        return RequestBlock(rows, numbers[some], items, batch.ranked)

    def lists_of(
        self,
        scores: np.ndarray,
        users: np.ndarray,
        candidates: np.ndarray | None = None,
        truth: Arrays | None = None,
    ) -> Lists:
        """Make the lists of a block that is already scored, in the caller's thread.

        With the `candidates` of a `RequestBlock`, the scores are theirs, and no other item is read.
        `truth` has the row starts and the columns of a sparse matrix with a row for each user.
        """
        count = len(users)
        size = self.past.catalogue_size if candidates is None else candidates.shape[1]
        if scores.ndim != 2 or len(scores) not in (1, count) or scores.shape[1] < size:
            raise ModelError(f"it gave scores of shape {scores.shape} for {count} × {size}.")
        nothing = np.zeros(count + 1, np.int32), np.empty(0, np.int32)
        if candidates is None:
            offers = self._offer.to(self._request_users[users])
            return self._select(
                scores, users, self._hidden, offers, truth or nothing, self._shelf_of[None]
            )
        rows, wanted = np.arange(count), _places_of(truth or nothing, candidates)
        shelf_of = self._shelf_of[candidates] if self.page.shelves else np.full((1, size), -1, "i2")
        places = self._select(scores, rows, nothing, (candidates >= 0, rows), wanted, shelf_of)
        items = np.pad(candidates, [(0, 0), (0, 1)], constant_values=EMPTY)
        top, page = items[rows[:, None], places.top], items[rows[:, None, None], places.page]
        return replace(places, top=top, page=page)

    def _select(
        self,
        scores: np.ndarray,
        users: np.ndarray,
        hidden: Arrays,
        offers: Arrays,
        truth: Arrays,
        shelf_of: np.ndarray,
    ) -> Lists:
        """List the best columns of `scores`. `shelf_of` has one row, or a row for each user."""
        count, precision = len(users), np.float32 if scores.dtype == np.float32 else np.float64
        top = np.empty((count, self.k), np.int32)
        page = np.empty((count, len(self.page.shelves), self.page.width), np.int32)
        lists = Lists(top, page, np.empty(count, np.int16), np.empty(count, np.bool_))
        top_scores, page_scores = np.empty(top.shape, precision), np.empty(page.shape, precision)
        signed = np.zeros(count * self._marks_scored, np.bool_)
        sound = _select_block(
            np.ascontiguousarray(scores, precision),
            users.astype(np.int32),
            hidden,
            offers,
            truth,
            shelf_of,
            self.page.max_clicks,
            (top_scores, top, page_scores, page, lists.clicks, lists.fallback, signed),
            (offers[0].copy(), room_for_peaks(shelf_of.shape[1], precision)),
        )
        if not sound:
            raise ModelError("it gave a score that is not a number (NaN).")
        if self._marks_scored:
            # Where nothing scores below 0, as in a model that counts or sums, 0 is no score.
            no_score = np.where(signed, -np.inf, 0)[:, None]
            lists = replace(lists, scored=(top_scores > no_score) & ~lists.fallback[:, None])
        if self._keeps_scores:
            kept = page_scores.reshape(count, -1) if self.page.shelves else top_scores
            lists = replace(lists, shown_scores=kept)
        return lists


def _places_of(truth: Arrays, candidates: np.ndarray) -> Arrays:
    """Give the part of the truth that is among the candidates, with places for columns."""
    found, places = np.zeros(len(candidates) + 1, np.int32), np.empty(candidates.size, np.int32)
    wanted = np.zeros(max(candidates.max(initial=0), 0) + 1, np.bool_)
    _find_places(truth, candidates, wanted, found, places)
    return found, places[: found[-1]]


@vector_kernel
def _find_places(
    truth: Arrays, candidates: np.ndarray, wanted: np.ndarray, found: np.ndarray, places: np.ndarray
) -> None:
    for row in range(len(candidates)):
        own, count = truth[1][truth[0][row] : truth[0][row + 1]], found[row]
        for item in own:
            if item < len(wanted):
                wanted[item] = True
        for place, item in enumerate(candidates[row]):
            if item >= 0 and wanted[item]:
                places[count], count = place, count + 1
        for item in own:
            if item < len(wanted):
                wanted[item] = False
        found[row + 1] = count


@vector_kernel
def _drop_barred(
    candidates: np.ndarray,
    users: np.ndarray,
    hidden: Arrays,
    offers: np.ndarray,
    offer_of: np.ndarray,
    copies: np.ndarray,
) -> None:
    """Empty the places of the candidates that are hidden, or not on offer."""
    for at in range(len(users)):
        offered, allowed, items = offers[offer_of[at]], copies[offer_of[at]], candidates[at]
        history = hidden[1][hidden[0][users[at]] : hidden[0][users[at] + 1]]
        _mark(allowed, history, offered, False)
        for place in range(len(items)):
            if not (0 <= items[place] < len(allowed) and allowed[items[place]]):
                items[place] = heap.EMPTY
        _mark(allowed, history, offered, True)


@vector_kernel
def _select_block(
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
    """Fill `results` for a block of users, and give false if a score is NaN."""
    top_scores, top, page_scores, page, clicks, fallback, signed = results
    copies, peaks = scratch
    for at in range(len(users)):
        offered, allowed = offers[0][offers[1][at]], copies[offers[1][at]]
        row = scores[min(at, len(scores) - 1)][: len(allowed)]
        if at < len(scores) and not heap.find_peaks(row, peaks):
            return False
        history = hidden[1][hidden[0][users[at]] : hidden[0][users[at] + 1]]
        _mark(allowed, history, offered, False)
        ranked = row, peaks, allowed, shelf_of[min(at, len(shelf_of) - 1)]
        _fill(ranked, top_scores[at], top[at], page_scores[at], page[at])
        wanted = truth[1][truth[0][at] : truth[0][at + 1]]
        clicks[at] = _clicks(ranked, wanted, page.shape[2], max_clicks)
        fallback[at] = _all_tied(row, allowed, top_scores[at, 0])
        if len(signed) and top_scores[at, -1] <= 0:
            signed[at] = _any_negative(row, allowed)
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
    """Insert into a list, best first. Items come in order, so a later one loses a tie."""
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
    """Put a value first. The others move down a place, and the last drops out."""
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
    """Count the items that rank above this one on its shelf, and stop at `enough`."""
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
def _any_negative(row: np.ndarray, allowed: np.ndarray) -> bool:
    found = False
    for at in range(len(row)):
        found |= (row[at] < 0) & allowed[at]
    return found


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
