"""How do the lists of a group of users spread over the catalogue?"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from recsys.compute.kernel import vector_kernel
from recsys.metrics.registry import metric
from recsys.metrics.shown import Shown, ratio


@dataclass(frozen=True, eq=False)
class Exposure:
    """A metric of a set looks at the lists of a group of requests together."""

    shown: Shown
    users: np.ndarray
    """The group has these rows of `shown`."""

    def first(self, k: int) -> "Exposure":
        return Exposure(self.shown.first(k), self.users)

    @cached_property
    def counts(self) -> np.ndarray:
        """Each item is in this many of the group's lists."""
        return self.tally(np.ones(len(self.users)))

    def tally(self, weights: np.ndarray) -> np.ndarray:
        """Give each item the total weight of the lists that hold it."""
        totals = np.zeros(len(self.shown.reference.items))
        _tally(self.shown.items, self.users.astype(np.int64, copy=False), weights, totals)
        return totals


@metric(better="higher", over="set")
def coverage(exposure: Exposure) -> float:
    """Share of the catalogue that was shown to anyone."""
    return float(np.mean(exposure.counts[exposure.shown.reference.listable] > 0))


@metric(better="higher", over="set")
def personalisation(exposure: Exposure) -> float:
    """1 - the mean cosine of two lists: 0 if all hold the same items, 1 if none share any."""
    lengths = exposure.shown.length[exposure.users]
    lists, longest = np.count_nonzero(lengths), lengths.max()
    if lists < 2:
        return np.nan
    # The squared length of the sum of unit vectors is the sum of the cosines of all their pairs.
    if lengths.sum() == lists * longest:
        cosines = np.square(exposure.counts).sum() / longest
    else:
        cosines = np.square(exposure.tally(ratio(np.ones(len(lengths)), np.sqrt(lengths)))).sum()
    return float(np.clip(1 - (cosines - lists) / lists / (lists - 1), 0, 1))


@metric(better="higher", over="set")
def shannon_entropy(exposure: Exposure) -> float:
    """Entropy of the items' shares of all exposure, in bits. For n items shown evenly, log2 n."""
    shares = exposure.counts[exposure.counts > 0] / exposure.counts.sum()
    return float(np.sum(shares * np.log2(1 / shares)))


@metric(better="lower", over="set")
def gini(exposure: Exposure) -> float:
    """Inequality of the catalogue's exposure: 0 if it is even, near 1 if few items get it all."""
    counts = np.sort(exposure.counts[exposure.shown.reference.listable])
    size, total = len(counts), counts.sum()
    return float(np.sum(counts * np.arange(1 - size, size, 2)) / size / total) if total else np.nan


@metric(better="higher", over="set")
def entropy(exposure: Exposure) -> float:
    """Distinct ordered lists over the number of lists. Despite the name, not Shannon's."""
    distinct = np.bincount(exposure.shown.once(_list_numbers)[exposure.users])
    return np.count_nonzero(distinct) / len(exposure.users)


def _list_numbers(shown: Shown) -> np.ndarray:
    """Give each list a number, which is equal for equal lists."""
    weights = np.random.default_rng(0).integers(-(2**63), 2**63, shown.k) | 1
    return pd.factorize(np.einsum("up,p->u", shown.items, weights))[0]


@vector_kernel
def _tally(items: np.ndarray, users: np.ndarray, weights: np.ndarray, totals: np.ndarray) -> None:
    for at in range(len(users)):
        weight = weights[at]
        for item in items[users[at]]:
            if item >= 0:
                totals[item] += weight
