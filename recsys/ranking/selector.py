"""The shared selector: the whole catalogue, less the history, with ties in fallback order."""

import math
from contextlib import nullcontext
from copy import copy
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from recsys.compute.heap import room_for_peaks
from recsys.compute.sparse import parts
from recsys.compute.threads import on_threads, one_blas_thread
from recsys.errors import ModelError
from recsys.ranking.layouts import Page
from recsys.ranking.lists import Lists
from recsys.ranking.scorer import Scorer
from recsys.ranking.selection import select
from recsys.surfaces.requests import Requests
from recsys.training.data import Training
from recsys.training.user_history import UserHistory

BLOCK_SCORES = 3_000_000
MOST_DEPTHS = 20
NO_PAGE = Page([])


class Selector:
    """Ranks for a block of users at a time, so that no users × items matrix is ever made."""

    def __init__(self, past: Training, k: int, page: Page = NO_PAGE) -> None:
        self.past, self.k, self.page = past, k, page
        self.depth = max(k, len(page.shelves) * page.width * page.max_clicks)
        self.block = int(np.clip(BLOCK_SCORES // max(past.item_count, 1), 16, 256))
        self._shelf_of = page.shelf_of(past.items)[: past.catalogue_size]
        self._hidden, self._askers, self._offer = (
            parts(past.hidden)[:2],
            past.request_users,
            past.offer,
        )

    def for_requests(self, known: UserHistory) -> Self:
        """The selector whose `users` are the rows of a batch of requests."""
        other = copy(self)
        other._hidden, other._askers = parts(known.hidden)[:2], known.request_users
        return other

    def lists(self, scorer: Scorer, requests: Requests, truth: csr_array | None = None) -> Lists:
        """Both layouts. `truth`, a row for each request, serves only to count refresh clicks."""
        batches = requests.batches(scorer.apart)
        wanted = csr_array((len(requests), 1)) if truth is None else truth
        # Threads share the batches if there are several, and else the blocks of the one.
        several = scorer.concurrent and len(batches) > 1

        def rank(numbers: np.ndarray) -> Lists:
            batch = requests[numbers]
            selector, own = self._for(batch, scorer)
            threaded = scorer.concurrent and not several
            return selector._in_blocks(own, batch, wanted[numbers], threaded)

        with one_blas_thread() if scorer.concurrent else nullcontext():
            done = on_threads(rank, batches) if several else [*map(rank, batches)]
        return Lists.join(done)[np.argsort(np.concatenate(batches))] if done[1:] else done[0]

    def list_of_one(self, scorer: Scorer, request: Requests) -> Lists:
        selector, own = self._for(request, scorer)
        return selector.lists_of(own.scores(request.rows), request.rows, request.candidates)

    def _for(self, batch: Requests, scorer: Scorer) -> tuple[Self, Scorer]:
        if batch.known is self.past:
            return self, scorer
        return self.for_requests(batch.known), scorer.for_requests(batch.known)

    def lists_of(
        self, scores: np.ndarray, users: np.ndarray, candidates: csr_array | None = None
    ) -> Lists:
        """Make the lists of a block that is already scored, in the caller's thread."""
        return self._select(scores, users, candidates, np.zeros(len(users) + 1, np.int32), users)

    def _in_blocks(
        self, scorer: Scorer, batch: Requests, truth: csr_array, threaded: bool
    ) -> Lists:
        users, (starts, items, _) = batch.rows, parts(truth)

        def work(start: int) -> Lists:
            block = slice(start, start + self.block)
            candidates = None if batch.candidates is None else batch.candidates[block]
            own = starts[start : block.stop + 1]
            return self._select(scorer.scores(users[block]), users[block], candidates, own, items)

        # A model that gives only its best items must give more where many are not on offer.
        scorer.expect(self.depth * min(math.ceil(1 / self._offer.least_share), MOST_DEPTHS))
        blocks = range(0, max(len(users), 1), self.block)
        return Lists.join(
            on_threads(work, blocks) if threaded and blocks[1:] else [*map(work, blocks)]
        )

    def _select(
        self,
        scores: np.ndarray,
        users: np.ndarray,
        candidates: csr_array | None,
        truth_starts: np.ndarray,
        truth: np.ndarray,
    ) -> Lists:
        count, size = len(users), self.past.catalogue_size
        if scores.ndim != 2 or len(scores) not in (1, count) or scores.shape[1] < size:
            raise ModelError(f"it gave scores of shape {scores.shape} for {count} × {size}.")
        precision = np.float32 if scores.dtype == np.float32 else np.float64
        top = np.empty((count, self.k), np.int32)
        page = np.empty((count, len(self.page.shelves), self.page.width), np.int32)
        lists = Lists(top, page, np.empty(count, np.int16), np.empty(count, np.bool_))
        top_scores = np.empty(top.shape, precision)
        offered, offer_of = self._offer.to(self._askers[users])
        if candidates is not None:
            offered = offered[offer_of] & (candidates[:, :size].toarray() != 0)
            offer_of = np.arange(count)
        sound = select(
            np.ascontiguousarray(scores, precision),
            users.astype(np.int32),
            self._hidden,
            (offered, offer_of),
            (truth_starts, truth.astype(np.int32, copy=False)),
            self._shelf_of,
            self.page.max_clicks,
            (top_scores, top, page, lists.clicks, lists.fallback),
            (np.empty(page.shape[1:], precision), offered.copy(), room_for_peaks(size, precision)),
        )
        if not sound:
            raise ModelError("it gave a score that is not a number (NaN).")
        return lists
