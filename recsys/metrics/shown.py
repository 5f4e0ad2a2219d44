"""One layout's lists beside their reference, with the join that all metrics share."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from recsys.compute.grouping import owners
from recsys.compute.kernel import vector_kernel
from recsys.compute.sparse import from_lists, parts, tally
from recsys.compute.threads import in_blocks
from recsys.metrics.reference import Reference


@dataclass(frozen=True, eq=False)
class Hits:
    """One entry for each truth item shown, in the order of users and places."""

    user: np.ndarray
    item: np.ndarray
    rank: np.ndarray
    """From 1; on a page, the position on the shelf."""
    user_count: int

    def total(self, values: np.ndarray | None = None) -> np.ndarray:
        """For each user, the sum of the hits' values, or the number of hits."""
        return np.bincount(self.user, values, self.user_count).astype(np.float64)

    @cached_property
    def nth(self) -> np.ndarray:
        """1 for a user's first hit, 2 for the second."""
        return np.arange(len(self.user)) - np.searchsorted(self.user, self.user) + 1


@dataclass(frozen=True, eq=False)
class Shown:
    reference: Reference
    items: np.ndarray
    """Users × places, shelf after shelf. An empty place is negative."""
    width: int
    """Places on one shelf. The top list is a single shelf that takes every item."""
    shelf_of: np.ndarray | None = None
    clicks: np.ndarray | None = None

    @property
    def k(self) -> int:
        return int(self.items.shape[1])

    @cached_property
    def matrix(self) -> csr_array:
        """Users × items, with 1 for each item shown."""
        return from_lists(self.items, len(self.reference.items))

    @cached_property
    def length(self) -> np.ndarray:
        return np.diff(self.matrix.indptr)

    @cached_property
    def genre_counts(self) -> csr_array:
        """Users × genres: how many of the list's items have the genre."""
        return self.matrix @ self.reference.contents

    @cached_property
    def hits(self) -> Hits:
        is_hit, truth = np.zeros(self.items.shape, np.bool_), parts(self.reference.truth)

        def work(start: int, stop: int) -> None:
            wanted = np.zeros(len(self.reference.items), np.bool_)
            _find_hits(self.items, truth[0], truth[1], start, stop, wanted, is_hit)

        in_blocks(work, len(self.items), 16_384)
        user, place = np.divmod(np.flatnonzero(is_hit), self.k)
        return Hits(user, self.items[user, place], place % self.width + 1, len(self.items))

    @cached_property
    def truth_by_shelf(self) -> csr_array:
        """Users × shelves: how many truth items belong on each."""
        truth = self.reference.truth
        user = owners(truth.indptr)
        shelf = np.zeros_like(user) if self.shelf_of is None else self.shelf_of[truth.indices]
        return tally(user[shelf >= 0], shelf[shelf >= 0], (len(self.items), self.k // self.width))

    def total(self, values: np.ndarray) -> np.ndarray:
        """For each user, the sum of a value of the items shown."""
        return self.matrix @ values.astype(np.float64)


def row_sums(matrix: csr_array, values: np.ndarray) -> np.ndarray:
    """Sum, for each row, values that stand in for the matrix's entries."""
    return np.bincount(owners(matrix.indptr), values, matrix.shape[0]).astype(np.float64)


def ratio(part: np.ndarray, whole: np.ndarray, otherwise: float = 0.0) -> np.ndarray:
    return np.divide(part, whole, out=np.full(len(part), otherwise), where=whole > 0)


@vector_kernel
def _find_hits(
    items: np.ndarray,
    starts: np.ndarray,
    truth: np.ndarray,
    first_user: int,
    last_user: int,
    wanted: np.ndarray,
    is_hit: np.ndarray,
) -> None:
    for user in range(first_user, last_user):
        for item in truth[starts[user] : starts[user + 1]]:
            wanted[item] = True
        for place in range(items.shape[1]):
            item = items[user, place]
            if item >= 0 and wanted[item]:
                is_hit[user, place], wanted[item] = True, False
        for item in truth[starts[user] : starts[user + 1]]:
            wanted[item] = False
