from functools import cached_property
from typing import Literal

import numpy as np
from scipy.sparse import csr_array, eye_array, hstack, vstack

from recsys.compute.kernel import vector_kernel
from recsys.compute.sparse import Parts, add_row, parts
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
        def transitions(steps: Steps, shares: int) -> tuple[csr_array, ...]:
            sizes, firsts = steps.sizes, np.flatnonzero(steps.followed())
            liked = steps.liked(self.weights(past, steps.times))
            bulk = _too_large(
                sizes[firsts].astype(np.int64) * sizes[firsts + 1], TABLE_PAIRS // shares
            )
            small, large = firsts[~bulk], firsts[bulk]
            table = steps.leading(small) @ liked[small + 1]
            return steps.last(), table, steps.leading(large), liked[large + 1]

        last, tables, before, after = zip(
            *Steps.in_parts(past.within(self.period), transitions), strict=True
        )
        adding = hstack([eye_array(past.item_count, format="csr")] * len(tables))
        scorer = _Transitions(vstack(last), adding @ vstack(tables), hstack(before), vstack(after))
        return scorer.noting(NO_ORDER, not past.timed)


def _too_large(pairs: np.ndarray, room: int) -> np.ndarray:
    """The transitions that would fill the table, such as two bulk imports in a row."""
    limit = BULK_PAIRS
    while limit > 1 and pairs.sum(where=pairs <= limit) > room:
        limit //= 2
    return pairs > limit


class _Transitions(Scorer):
    """Large transitions stay out of the table, and are multiplied for one block at a time.

    Sums are made in float64 and then rounded, so that 1/2 + 1/3 ties with five times 1/6.
    """

    reason = "after your latest items"

    def __init__(
        self, last: csr_array, table: csr_array, before: csr_array, after: csr_array
    ) -> None:
        self._last, self._table, self._before = last, table, before
        self._operands = parts(last, np.float64), parts(table, np.float64), parts(after, np.float64)

    def scores(self, users: np.ndarray) -> np.ndarray:
        width, bulk = self._table.shape[1], self._before.shape[1]
        reached = self._last[users] @ self._before if bulk else csr_array((len(users), 0))
        scores = np.empty((len(users), width), np.float32)
        operands = *self._operands, parts(reached, np.float64)
        _sum_rows(users.astype(np.int64), *operands, np.zeros(width), scores)
        return scores

    def reasons(self, past: Training, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        named = self._named.reasons(past, users, items)
        return np.where(named != "", named, super().reasons(past, users, items))

    @cached_property
    def _named(self) -> SumOfRows:
        return SumOfRows(self._last, self._table, "after ")


@vector_kernel
def _sum_rows(
    users: np.ndarray,
    last: Parts,
    table: Parts,
    after: Parts,
    reached: Parts,
    total: np.ndarray,
    scores: np.ndarray,
) -> None:
    for line in range(len(users)):
        add_row(last, users[line], table, total)
        add_row(reached, line, after, total)
        for item in range(len(total)):
            scores[line, item], total[item] = total[item], 0
