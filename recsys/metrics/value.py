"""What were the listed items worth? A truth item's gain comes from `source.value`."""

import numpy as np

from recsys.metrics.reference import MissingInputError
from recsys.metrics.registry import AMOUNT, PerUser, metric
from recsys.metrics.shown import Shown, ratio, row_sums
from recsys.surfaces import surface_named
from recsys.training.timeline import changes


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
    gains = shown.reference.gains
    order = np.lexsort((-gains, shown.truth_shelves, shown.reference.truth_users))
    user, shelf = shown.reference.truth_users[order], shown.truth_shelves[order]
    begins = changes(user, shelf)
    rank = np.arange(len(order)) - np.flatnonzero(begins)[np.cumsum(begins) - 1] + 1
    fits = (rank <= shown.width) & (shelf >= 0)
    return np.bincount(user, fits * gains[order] / np.log2(rank + 1), len(shown.items))
