"""One layout's lists stand beside their reference here, with the join that all metrics share."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from recsys.compute.grouping import owners, sums
from recsys.compute.kernel import vector_kernel
from recsys.compute.sparse import parts, tally
from recsys.compute.threads import in_blocks
from recsys.metrics.reference import Reference


@dataclass(frozen=True, eq=False)
class Hits:
    """A hit is a truth item that a list showed. The hits are in order of request and place."""

    user: np.ndarray
    """Each hit has the number of its request."""
    item: np.ndarray
    """Each hit has the number of its item."""
    rank: np.ndarray
    """Each hit has its rank from 1. On a page, that is its position on the shelf."""
    entry: np.ndarray
    """Each hit has its place among the entries of the truth."""
    user_count: int

    def total(self, values: np.ndarray | None = None) -> np.ndarray:
        """Give each request the sum of its hits' values, or the number of its hits."""
        return np.bincount(self.user, values, self.user_count).astype(np.float64)

    @cached_property
    def nth(self) -> np.ndarray:
        """A request's first hit has 1, and its second has 2."""
        return np.arange(len(self.user)) - np.searchsorted(self.user, self.user) + 1


@dataclass(frozen=True, eq=False)
class Shown:
    """A metric is given the lists of one layout, and the reference that they are judged against."""

    reference: Reference
    items: np.ndarray
    """Requests × places. The items go shelf after shelf. An empty place is negative, and no item
    comes twice."""
    width: int
    """One shelf has this many places. The top list is a single shelf that takes every item."""
    shelf_of: np.ndarray | None = None
    """On a page, each item has the number of its shelf, or -1."""
    clicks: np.ndarray | None = None
    """On a page, each request took this many clicks on "refresh" to show a truth item."""
    retrieved: np.ndarray | None = None
    """If a first stage chose candidates, each request had this many truth items among them."""
    auc: np.ndarray | None = None
    """On a slate, each request's order of all its items has this area under the ROC curve."""
    _cuts: dict[int, "Shown"] = field(default_factory=dict, init=False, repr=False)
    _kept: dict[Callable, np.ndarray] = field(default_factory=dict, init=False, repr=False)

    @property
    def k(self) -> int:
        return int(self.items.shape[1])

    def first(self, k: int) -> "Shown":
        """Give the top lists, cut after k places."""
        assert k <= self.k == self.width
        if k not in self._cuts:
            self._cuts[k] = replace(self, items=self.items[:, :k].copy(), width=k)
        return self._cuts[k]

    def once(self, compute: Callable[["Shown"], np.ndarray]) -> np.ndarray:
        """Compute values that several metrics need, and keep them."""
        if compute not in self._kept:
            self._kept[compute] = compute(self)
        return self._kept[compute]

    @cached_property
    def length(self) -> np.ndarray:
        return self.total(np.ones(len(self.reference.items)))

    @cached_property
    def hits(self) -> Hits:
        entries, truth = np.zeros(self.items.shape, np.int32), parts(self.reference.truth)

        def work(start: int, stop: int) -> None:
            wanted = np.zeros(len(self.reference.items), np.int32)
            _find_hits(self.items, truth[0], truth[1], start, stop, wanted, entries)

        in_blocks(work, len(self.items), 16_384)
        user, place = np.divmod(np.flatnonzero(entries > 0), self.k)
        item, entry = self.items[user, place], entries[user, place] - 1
        return Hits(user, item, place % self.width + 1, entry, len(self.items))

    @property
    def hit_gains(self) -> np.ndarray:
        return self.reference.gains[self.hits.entry]

    @property
    def truth_shelves(self) -> np.ndarray:
        """Each entry of the truth has the number of its shelf, or -1."""
        items = self.reference.truth.indices
        return np.zeros_like(items) if self.shelf_of is None else self.shelf_of[items]

    @cached_property
    def truth_by_shelf(self) -> csr_array:
        """Requests × shelves. So many truth items belong on each shelf."""
        if self.shelf_of is None:
            return csr_array(self.reference.truth_size[:, None])
        user, shelf = self.reference.truth_users, self.truth_shelves
        return tally(user[shelf >= 0], shelf[shelf >= 0], (len(self.items), self.k // self.width))

    def total(self, values: np.ndarray) -> np.ndarray:
        """Give each request the sum of a value of the items that it was shown."""
        totals = np.empty(len(self.items))
        _sum_over_lists(self.items, values.astype(np.float64), totals)
        return totals

    def mean(self, values: np.ndarray) -> np.ndarray:
        return ratio(self.total(values), self.length)


def row_sums(matrix: csr_array, values: np.ndarray) -> np.ndarray:
    """Sum, for each row, values that stand in for the matrix's entries."""
    return sums(owners(matrix.indptr), values, matrix.shape[0])


def ratio(part: np.ndarray, whole: np.ndarray, otherwise: float = 0.0) -> np.ndarray:
    return np.divide(part, whole, out=np.full(len(part), otherwise), where=whole > 0)


@vector_kernel
def _sum_over_lists(items: np.ndarray, values: np.ndarray, totals: np.ndarray) -> None:
    for user in range(len(items)):
        total = 0.0
        for item in items[user]:
            if item >= 0:
                total += values[item]
        totals[user] = total


@vector_kernel
def _find_hits(
    items: np.ndarray,
    starts: np.ndarray,
    truth: np.ndarray,
    first_user: int,
    last_user: int,
    wanted: np.ndarray,
    entries: np.ndarray,
) -> None:
    """Give each place that holds a hit its entry of the truth, counted from 1."""
    for user in range(first_user, last_user):
        for entry in range(starts[user], starts[user + 1]):
            wanted[truth[entry]] = entry + 1
        for place in range(items.shape[1]):
            item = items[user, place]
            if item >= 0 and wanted[item]:
                entries[user, place], wanted[item] = wanted[item], 0
        for item in truth[starts[user] : starts[user + 1]]:
            wanted[item] = 0
