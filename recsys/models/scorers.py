"""Most fitted models are one of these scorers: a constant row, a sum of rows or a dot product."""

from collections.abc import Callable
from copy import copy
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array, eye_array

from recsys.compute.dense import Dense
from recsys.compute.kernel import vector_kernel
from recsys.compute.sparse import Parts, add_row, dense_product, largest_terms, parts
from recsys.ranking.scorer import BlockScores, RequestBlock, Scorer, of_distinct
from recsys.training.data import Training
from recsys.training.user_history import UserHistory

BULK_PAIRS = 10_000
Profile = Callable[[UserHistory], csr_array]
"""A function that gives a sparse row of weights for each user or request."""


def titles(past: Training) -> np.ndarray:
    """Give each item's title, or else its id."""
    return past.items.title.mask(past.items.title == "", past.items.item_id).to_numpy(object)


def phrases(reason: str, values: np.ndarray) -> np.ndarray:
    """Write `reason` once for each value, which takes the place of its `{}`."""
    distinct, which = np.unique(values, return_inverse=True)
    return np.array([reason.format(value) for value in distinct], object)[which]


def during(past: Training, period: str) -> str:
    """Word the period for a reason."""
    return f"in the last {period}" if past.timed and period != "all" else "in all"


class SameForEveryone(Scorer):
    """Every user gets the same `values`, one for each item. `reason` may have a `{}` for it."""

    def __init__(self, values: np.ndarray, reason: str = Scorer.reason) -> None:
        self.values, self.reason = values.astype(np.float32), reason

    def for_requests(self, known: UserHistory) -> Self:
        return self

    def scores(self, users: np.ndarray) -> np.ndarray:
        return self.values[None]

    def reasons(self, past: Training, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        return np.where(self.values[items] != 0, phrases(self.reason, self.values[items]), "")


class ProfileScorer(Scorer):
    """This scorer keeps what it learnt of items, and makes a profile for each request."""

    def __init__(self, profile: Callable[[UserHistory], Any], profiles: Any) -> None:
        """`profiles` are those of the users at the pivot, and `profile` makes those of a batch."""
        self._profile, self.profiles = profile, profiles

    def for_requests(self, known: UserHistory) -> Self:
        other = copy(self)
        other.profiles = self._profile(known)
        return other


class SumOfRows(ProfileScorer):
    """The scores are `profiles @ table`: a profile weighs rows of a sparse table of item scores.

    The reason ends with the name of the row that added most: one of `names`, or an item's title.
    """

    def __init__(
        self,
        profile: Profile,
        profiles: csr_array,
        table: csr_array,
        reason: str = "because you liked ",
        names: np.ndarray | None = None,
    ) -> None:
        super().__init__(lambda known: parts(profile(known)), parts(profiles))
        self.table, self._table, self.reason, self._names = table, parts(table), reason, names

    def scores(self, users: np.ndarray) -> np.ndarray:
        return dense_product(self.profiles, users, self._table, self.table.shape[1])

    def answer(self, block: RequestBlock) -> BlockScores:
        if (items := block.candidates) is None:
            return super().answer(block)
        total, scores = np.zeros(self.table.shape[1], np.float32), np.zeros(items.shape, np.float32)
        _sum_for_candidates(
            self.profiles, block.rows.astype(np.int64), self._table, items, total, scores
        )
        return BlockScores(scores)

    def reasons(self, past: Training, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        rows, _ = largest_terms(self.profiles, users, self._table, items, self.table.shape[1])
        names = titles(past) if self._names is None else self._names
        return np.where(rows >= 0, self.reason + np.append(names, "")[rows], "")


class SparseScores(SumOfRows):
    """The scores are already a sparse matrix of requests × items."""

    def __init__(self, scores: Profile, past: Training, reason: str) -> None:
        identity = eye_array(past.item_count, dtype=np.float32, format="csr")
        no_names = np.full(past.item_count, "", object)
        super().__init__(scores, scores(past), identity, reason, no_names)


class Factors(ProfileScorer):
    """A score is the dot product of a request's vector and an item's."""

    reason = "matches the taste learnt from your history"

    def __init__(
        self, solve: Callable[[UserHistory], np.ndarray], users: np.ndarray, items: np.ndarray
    ) -> None:
        """Keep the vectors of `users` and `items`, a row each. `solve` finds those of a batch."""
        super().__init__(solve, users)
        self._items, self._transposed = items, Dense(items.T)

    def scores(self, users: np.ndarray) -> np.ndarray:
        return self._transposed.after(self.profiles[users])

    def answer(self, block: RequestBlock) -> BlockScores:
        if block.candidates is None:
            return super().answer(block)
        profiles = self.profiles[block.rows]
        return of_distinct(
            lambda some: Dense(self._items[some].T).after(profiles), block.candidates
        )

    def of_pairs(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """Score each of `users` with the item at the same position."""
        return np.einsum("ij,ij->i", self.profiles[users], self._items[items])


def too_large(pairs: np.ndarray, room: int) -> np.ndarray:
    """Mark the groups of pairs that would fill the table, such as two bulk imports in a row."""
    limit = BULK_PAIRS
    while limit > 1 and pairs.sum(where=pairs <= limit) > room:
        limit //= 2
    return pairs > limit


class PairSums(ProfileScorer):
    """The scores are `profiles @ (table + before @ after)`.

    Groups that would fill the table stay in `before` and `after`, and are multiplied for one block.
    Sums are made in float64 and then rounded, so that 1/2 + 1/3 ties with five times 1/6.
    """

    def __init__(
        self,
        profile: Profile,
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

    def answer(self, block: RequestBlock) -> BlockScores:
        if (items := block.candidates) is None:
            return super().answer(block)
        profiles, rows = self.profiles[block.rows], np.arange(len(block))
        total, scores = np.zeros(self._before.shape[0]), np.zeros(items.shape)
        for left, right in zip((profiles, profiles @ self._before), self._operands, strict=True):
            _sum_for_candidates(parts(left, np.float64), rows, right, items, total, scores)
        return BlockScores(scores.astype(np.float32))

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


@vector_kernel
def _sum_for_candidates(
    profiles: Parts,
    rows: np.ndarray,
    table: Parts,
    items: np.ndarray,
    total: np.ndarray,
    scores: np.ndarray,
) -> None:
    """Add the candidates' sums to `scores`. No other is read, so no other has to be cleared."""
    for line in range(len(rows)):
        for item in items[line]:
            total[item] = 0
        add_row(profiles, rows[line], table, total)
        for place in range(items.shape[1]):
            scores[line, place] += total[items[line, place]]
