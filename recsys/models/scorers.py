"""The shapes that most fitted models take."""

from collections.abc import Callable
from copy import copy
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array, eye_array

from recsys.compute.dense import Dense
from recsys.compute.sparse import dense_product, largest_terms, parts
from recsys.ranking.scorer import Scorer
from recsys.training.data import Training
from recsys.training.user_history import UserHistory


def titles(past: Training) -> np.ndarray:
    """What to call each item."""
    return past.items.title.mask(past.items.title == "", past.items.item_id).to_numpy(object)


def phrases(reason: str, values: np.ndarray) -> np.ndarray:
    """`reason`, with each value in place of its `{}`."""
    distinct, which = np.unique(values, return_inverse=True)
    return np.array([reason.format(value) for value in distinct], object)[which]


def during(past: Training, period: str) -> str:
    return f"in the last {period}" if past.timed and period != "all" else "in all"


class SameForEveryone(Scorer):
    """`reason` may have a place for the item's value."""

    def __init__(self, values: np.ndarray, reason: str = Scorer.reason) -> None:
        self.values, self.reason = values.astype(np.float32), reason

    def for_requests(self, known: UserHistory) -> Self:
        return self

    def scores(self, users: np.ndarray) -> np.ndarray:
        return self.values[None]

    def reasons(self, past: Training, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        return np.where(self.values[items] != 0, phrases(self.reason, self.values[items]), "")


class FromProfiles(Scorer):
    """What it has learnt of items stays, and each asker has a `profile` from what they know."""

    def __init__(self, profile: Callable[[UserHistory], Any], profiles: Any) -> None:
        """`profiles` are those of the training data's users."""
        self._profile, self.profiles = profile, profiles

    def for_requests(self, known: UserHistory) -> Self:
        other = copy(self)
        other.profiles = self._profile(known)
        return other


class SumOfRows(FromProfiles):
    """`profiles @ table`: a profile weighs rows of a sparse table of item scores.

    The reason ends with the name of the row that added most: one of `names`, or an item's title.
    """

    def __init__(
        self,
        profile: Callable[[UserHistory], csr_array],
        profiles: csr_array,
        table: csr_array,
        reason: str = "because you liked ",
        names: np.ndarray | None = None,
    ) -> None:
        super().__init__(lambda known: parts(profile(known)), parts(profiles))
        self.table, self._table, self.reason, self._names = table, parts(table), reason, names

    def scores(self, users: np.ndarray) -> np.ndarray:
        return dense_product(self.profiles, users, self._table, self.table.shape[1])

    def reasons(self, past: Training, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        rows, _ = largest_terms(self.profiles, users, self._table, items, self.table.shape[1])
        names = titles(past) if self._names is None else self._names
        return np.where(rows >= 0, self.reason + np.append(names, "")[rows], "")


class OwnItems(SumOfRows):
    """Scores that are already a sparse matrix of askers × items."""

    def __init__(
        self, scores: Callable[[UserHistory], csr_array], past: Training, reason: str
    ) -> None:
        identity = eye_array(past.item_count, dtype=np.float32, format="csr")
        super().__init__(
            scores, scores(past), identity, reason, np.full(past.item_count, "", object)
        )


class Factors(FromProfiles):
    """The dot product of an asker's vector and an item's."""

    reason = "matches the taste learnt from your history"

    def __init__(
        self,
        solve: Callable[[UserHistory], np.ndarray],
        user_vectors: np.ndarray,
        item_vectors: np.ndarray,
    ) -> None:
        super().__init__(solve, user_vectors)
        self._items = Dense(item_vectors.T)

    def scores(self, users: np.ndarray) -> np.ndarray:
        return self._items.after(self.profiles[users])
