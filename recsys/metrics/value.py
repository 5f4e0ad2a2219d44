"""What were the listed items worth? A truth item's gain comes from `source.value`."""

import numpy as np

from recsys.compute.kernel import kernel
from recsys.metrics.reference import MissingInputError
from recsys.metrics.registry import AMOUNT, PerUser, metric
from recsys.metrics.shown import Shown, ratio, row_sums
from recsys.surfaces import surface_named


@metric(better="higher", bounds=AMOUNT)
def value(shown: Shown) -> PerUser:
    """The value, such as revenue, of the items that were both recommended and liked.

    It is not what the list caused, since the user found those items without it.
    """
    return shown.hits.total(shown.hit_gains)


@metric(better="higher")
def value_recall(shown: Shown) -> PerUser:
    """Share of the value of all that the user liked which the list showed.

    On a basket, it is the share of the value of all the items that were taken out.
    """
    whole = row_sums(shown.reference.truth, shown.reference.gains)
    whole = np.full(len(whole), whole.mean()) if _has_single_truth(shown) else whole
    return ratio(value(shown), whole, np.nan)


@metric(better="higher")
def ndcg_graded(shown: Shown) -> PerUser:
    """How near the top the most valuable items are, from 0 to 1 (the best possible list).

    A hit weighs its gain / log2(rank + 1). On a page, rank is the position on the shelf.
    """
    found = shown.hits.total(shown.hit_gains / np.log2(shown.hits.rank + 1))
    if _has_single_truth(shown):
        raise MissingInputError("each request has one right item, whose price would not count")
    return ratio(found, _best_possible(shown), np.nan)


def _has_single_truth(shown: Shown) -> bool:
    facts = shown.reference.background
    return facts is not None and surface_named(facts.requests.past.surface).single_truth


def _best_possible(shown: Shown) -> np.ndarray:
    truth = shown.reference.truth.indptr, shown.truth_shelves, shown.reference.gains
    return _ideal_sums(*truth, shown.k // shown.width, 1 / np.log2(np.arange(shown.width) + 2))


@kernel
def _ideal_sums(
    starts: np.ndarray, shelves: np.ndarray, gains: np.ndarray, count: int, discount: np.ndarray
) -> np.ndarray:
    """Fill each request's `count` shelves with its largest gains, and add them up by rank."""
    totals = np.zeros(len(starts) - 1)
    for request in range(len(totals)):
        best = np.zeros((count, len(discount)))
        for entry in range(starts[request], starts[request + 1]):
            shelf, gain, at = shelves[entry], gains[entry], len(discount) - 1
            if shelf >= 0 and gain > best[shelf, at]:
                while at and gain > best[shelf, at - 1]:
                    best[shelf, at], at = best[shelf, at - 1], at - 1
                best[shelf, at] = gain
        for shelf in range(count):
            for at in range(len(discount)):
                totals[request] += best[shelf, at] * discount[at]
    return totals
