"""Sums over a table of item pairs, with the groups that would fill the table kept out of it."""

from collections.abc import Callable

import numpy as np
from scipy.sparse import csr_array

from recsys.compute.kernel import vector_kernel
from recsys.compute.sparse import Parts, add_row, parts
from recsys.models.scorers import FromProfiles, SumOfRows
from recsys.training.data import Training
from recsys.training.user_history import UserHistory

BULK_PAIRS = 10_000


def too_large(pairs: np.ndarray, room: int) -> np.ndarray:
    """Which groups of pairs would fill the table, such as two bulk imports in a row."""
    limit = BULK_PAIRS
    while limit > 1 and pairs.sum(where=pairs <= limit) > room:
        limit //= 2
    return pairs > limit


class PairSums(FromProfiles):
    """`profiles @ (table + before @ after)`. The product is made for one block at a time.

    Sums are made in float64 and then rounded, so that 1/2 + 1/3 ties with five times 1/6.
    """

    def __init__(
        self,
        profile: Callable[[UserHistory], csr_array],
        past: Training,
        table: csr_array,
        before: csr_array,
        after: csr_array,
        relation: str,
    ) -> None:
        super().__init__(profile, profile(past))
        self._table, self._before, self._relation = table, before, relation
        self._operands = parts(table, np.float64), parts(after, np.float64)
        self.reason = f"{relation}your latest items"

    def scores(self, users: np.ndarray) -> np.ndarray:
        profiles, (width, bulk) = self.profiles[users], self._before.shape
        reached = profiles @ self._before if bulk else csr_array((len(users), 0))
        scores, own = np.empty((len(users), width), np.float32), parts(profiles, np.float64)
        _sum_rows(own, *self._operands, parts(reached, np.float64), np.zeros(width), scores)
        return scores

    def reasons(self, past: Training, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        by_table = SumOfRows(self._profile, self.profiles, self._table, self._relation)
        named = by_table.reasons(past, users, items)
        return np.where(named != "", named, super().reasons(past, users, items))


@vector_kernel
def _sum_rows(
    profiles: Parts,
    table: Parts,
    after: Parts,
    reached: Parts,
    total: np.ndarray,
    scores: np.ndarray,
) -> None:
    for line in range(len(scores)):
        add_row(profiles, line, table, total)
        add_row(reached, line, after, total)
        for item in range(len(total)):
            scores[line, item], total[item] = total[item], 0
