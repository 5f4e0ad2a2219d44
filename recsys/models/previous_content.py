from typing import Literal

import numpy as np
from scipy.sparse import csr_array

from recsys.compute.sparse import dense_product, parts
from recsys.models.model import Decaying
from recsys.models.scorers import SumOfRows
from recsys.models.steps import NO_ORDER, Steps
from recsys.serving.scorer import Scorer
from recsys.splits.training import Training

BULK_PAIRS = 10_000
TABLE_PAIRS = 100_000_000


class PreviousContent(Decaying):
    """Recommend what others liked just after the user's latest items.

    For consecutive steps A then B, each a in A and b in B add like(b) / size(A) to table[a, b].
    A user's score is the sum of the table's rows for their last step.
    """

    name: Literal["previous_content"] = "previous_content"

    def fit(self, past: Training) -> Scorer:
        steps = Steps.of(past.within(self.period))
        sizes, firsts = steps.sizes, np.flatnonzero(steps.followed())
        liked = steps.liked(self.weights(past, steps.times))
        bulk = _too_large(sizes[firsts].astype(np.int64) * sizes[firsts + 1])
        small, large = firsts[~bulk], firsts[bulk]
        tabled = SumOfRows(steps.last(), steps.leading(small) @ liked[small + 1], "after ")
        scorer = _WithBulk(tabled, steps.leading(large), liked[large + 1]) if len(large) else tabled
        return scorer.noting(NO_ORDER, not past.timed)


def _too_large(pairs: np.ndarray) -> np.ndarray:
    """The transitions that would fill the table, such as two bulk imports in a row."""
    limit = BULK_PAIRS
    while limit > 1 and pairs.sum(where=pairs <= limit) > TABLE_PAIRS:
        limit //= 2
    return pairs > limit


class _WithBulk(Scorer):
    """Large transitions stay out of the table, and are multiplied for one block at a time."""

    reason = "after your latest items"

    def __init__(self, tabled: SumOfRows, before: csr_array, after: csr_array) -> None:
        self._tabled, self._before, self._after = tabled, before, parts(after)

    def scores(self, users: np.ndarray) -> np.ndarray:
        scores, reached = self._tabled.scores(users), self._tabled.profiles[users] @ self._before
        scores += dense_product(parts(reached), np.arange(len(users)), self._after, scores.shape[1])
        return scores

    def reasons(self, past: Training, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        named = self._tabled.reasons(past, users, items)
        return np.where(named != "", named, super().reasons(past, users, items))
