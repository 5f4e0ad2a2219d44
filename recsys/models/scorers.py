"""Most fitted models are one of these scorers: a constant row, a sum of rows or a dot product."""

from collections.abc import Callable
from copy import copy
from functools import cache, partial
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array, eye_array, hstack

from recsys.compute.dense import Dense
from recsys.compute.kernel import vector_kernel
from recsys.compute.sparse import Parts, add_row, dense_product, differences, largest_terms, parts
from recsys.ranking.scorer import BlockScores, RequestBlock, Scorer, of_distinct
from recsys.training.data import Training
from recsys.training.user_history import UserHistory

BULK_PAIRS = 10_000
Profile = Callable[[UserHistory], csr_array]
"""A function that gives a sparse row of weights for each user or request."""


def phrases(reason: str, values: np.ndarray) -> np.ndarray:
    """Write `reason` once for each value, which takes the place of its `{}`."""
    distinct, which = np.unique(values, return_inverse=True)
    return np.array([reason.format(value) for value in distinct], object)[which]


def named_reasons(reason: str, names: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """End `reason` with the name of each of the `rows`. A negative row gets no reason."""
    reasons = np.full(rows.shape, "", object)
    reasons[rows >= 0] = reason + names[rows[rows >= 0]]
    return reasons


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
        names = past.titles if self._names is None else self._names
        return named_reasons(self.reason, names, rows)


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

    def reasons(self, past: Training, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """An item that scores 0, as all do for a user with no history, has no reason."""
        scores = np.einsum("ij,ikj->ik", self.profiles[users], self._items[items])
        return np.where(scores == 0, "", np.array(self.reason, object))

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
    A request's sums are whole numbers of a unit that is about 2^-62 of the most that they can be.
    So they can follow exactly from the request before, and 1/2 + 1/3 rounds as five times 1/6 does.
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
        self._float32_table = cache(partial(parts, table))
        self._before, self._relation = before, relation
        self._operands = parts(table, table.dtype.type), parts(after, table.dtype.type)
        self._largest = np.r_[_row_peaks(table), _row_peaks(after)]
        self.reason = f"{relation}your latest items"

    def scores(self, users: np.ndarray) -> np.ndarray:
        profiles, (width, bulk) = self.profiles[users], self._before.shape
        if bulk:
            profiles = hstack([profiles, (profiles @ self._before).sorted_indices()], format="csr")
        starts, rows, weights = parts(profiles, np.float64)
        units = np.ldexp(1.0, np.frexp(profiles @ self._largest)[1] - 62)
        in_units = starts, rows, weights / np.repeat(units, np.diff(starts))
        changes = differences(in_units, np.arange(len(users), dtype=np.int32))
        scores = np.empty((len(users), width), np.float32)
        _sum_rows(*changes, *self._operands, units, np.empty(width, np.int64), scores)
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
        own, width = parts(self.profiles[users]), self._before.shape[0]
        rows, _ = largest_terms(own, np.arange(len(users)), self._float32_table(), items, width)
        named = named_reasons(self._relation, past.titles, rows)
        return np.where(named != "", named, super().reasons(past, users, items))


def _row_peaks(matrix: csr_array) -> np.ndarray:
    peaks, filled = np.zeros(matrix.shape[0]), np.diff(matrix.indptr) > 0
    peaks[filled] = np.maximum.reduceat(matrix.data, matrix.indptr[:-1][filled])
    return peaks


@vector_kernel
def _sum_rows(
    changes: Parts,
    whole: np.ndarray,
    table: Parts,
    after: Parts,
    units: np.ndarray,
    total: np.ndarray,
    scores: np.ndarray,
) -> None:
    """The `differences` weigh the rows of `table`, and then those of `after`."""
    for line in range(len(scores)):
        for item in range(len(total) if whole[line] else 0):
            total[item] = 0
        for at in range(changes[0][line], changes[0][line + 1]):
            row, weight = np.int64(changes[1][at]), changes[2][at]
            if row < len(total):
                _add_whole_units(table, row, weight, total)
            else:
                _add_whole_units(after, row - len(total), weight, total)
        own, unit = scores[line], units[line]
        for item in range(len(total)):
            own[item] = total[item] * unit


@vector_kernel
def _add_whole_units(table: Parts, row: np.int64, weight: float, total: np.ndarray) -> None:
    entries = slice(table[0][row], table[0][row + 1])
    items, values = table[1][entries], table[2][entries]
    for at in range(len(items)):
        total[np.uint32(items[at])] += np.int64(weight * values[at])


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
