"""The shared selector: the whole catalogue, less the history, with ties in fallback order."""

import numpy as np
from scipy.sparse import csr_array

from recsys.compute.sparse import parts
from recsys.compute.threads import in_blocks, one_blas_thread
from recsys.errors import ModelError
from recsys.serving.layouts import Page
from recsys.serving.lists import Lists
from recsys.serving.scorer import Scorer
from recsys.serving.selection import select
from recsys.splits.training import Training

BLOCK_SCORES = 3_000_000
NO_PAGE = Page([])


class Selector:
    """Ranks for a block of users at a time, so that no users × items matrix is ever made."""

    def __init__(self, past: Training, k: int, page: Page = NO_PAGE) -> None:
        self.past, self.k, self.page = past, k, page
        self.depth = max(k, len(page.shelves) * page.width * page.max_clicks)
        self.block = int(np.clip(BLOCK_SCORES // max(past.item_count, 1), 16, 256))
        self._shelf_of = page.shelf_of(past.items)[: past.catalogue_size]
        self._hidden = parts(past.hidden)[:2]

    def lists(self, scorer: Scorer, users: np.ndarray, truth: csr_array | None = None) -> Lists:
        """Both layouts. `truth`, a row for each user, serves only to count refresh clicks."""
        return self._in_blocks(scorer, users, truth)[0]

    def best(self, scorer: Scorer, users: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The top list's items, and their scores."""
        lists, scores = self._in_blocks(scorer, users, None)
        return lists.top, scores

    def lists_of(self, scores: np.ndarray, users: np.ndarray) -> Lists:
        """`lists` for a block that is already scored, in the caller's thread."""
        return self._select(scores, users, np.zeros(len(users) + 1, np.int32), users)[0]

    def _in_blocks(
        self, scorer: Scorer, users: np.ndarray, truth: csr_array | None
    ) -> tuple[Lists, np.ndarray]:
        starts, items, _ = parts(csr_array((len(users), 1)) if truth is None else truth)

        def work(start: int, stop: int) -> tuple[Lists, np.ndarray]:
            block = users[start:stop]
            return self._select(scorer.scores(block), block, starts[start : stop + 1], items)

        scorer.expect(self.depth)
        if scorer.concurrent:
            with one_blas_thread():
                done = in_blocks(work, len(users), self.block)
        else:
            done = [work(at, at + self.block) for at in range(0, max(len(users), 1), self.block)]
        blocks, scores = zip(*done, strict=True)
        columns = zip(*(vars(block).values() for block in blocks), strict=True)
        return Lists(*map(np.concatenate, columns)), np.concatenate(scores)

    def _select(
        self, scores: np.ndarray, users: np.ndarray, truth_starts: np.ndarray, truth: np.ndarray
    ) -> tuple[Lists, np.ndarray]:
        count, size = len(users), self.past.catalogue_size
        if scores.ndim != 2 or len(scores) not in (1, count) or scores.shape[1] < size:
            raise ModelError(f"it gave scores of shape {scores.shape} for {count} × {size}.")
        precision = np.float32 if scores.dtype == np.float32 else np.float64
        top = np.empty((count, self.k), np.int32)
        page = np.empty((count, len(self.page.shelves), self.page.width), np.int32)
        lists = Lists(top, page, np.empty(count, np.int16), np.empty(count, np.bool_))
        top_scores = np.empty(top.shape, precision)
        sound = select(
            np.ascontiguousarray(scores, precision),
            users.astype(np.int32),
            self._hidden,
            (truth_starts, truth.astype(np.int32, copy=False)),
            self._shelf_of,
            self.page.max_clicks,
            (top_scores, top, page, lists.clicks, lists.fallback),
            (np.empty(page.shape[1:], precision), np.ones(size, np.bool_)),
        )
        if not sound:
            raise ModelError("it gave a score that is not a number (NaN).")
        return lists, top_scores
