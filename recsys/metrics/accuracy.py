"""Did the list show what the user went on to like?"""

import numpy as np

from recsys.metrics.reference import MissingInputError
from recsys.metrics.registry import PerUser, metric
from recsys.metrics.shown import Shown, ratio, row_sums
from recsys.ranking.lists import PAGE, TOP


@metric(better="higher")
def ndcg(shown: Shown) -> PerUser:
    """How near the top the liked items are, from 0 (none is shown) to 1 (the best possible list).

    A hit weighs 1 / log2(rank + 1). On a page, rank is the position on the shelf.
    """
    discount = 1 / np.log2(np.arange(shown.width) + 2)
    truth = shown.truth_by_shelf
    ideal = np.cumsum(discount)[np.minimum(truth.data, shown.width).astype(int) - 1]
    return ratio(shown.hits.total(discount[shown.hits.rank - 1]), row_sums(truth, ideal))


@metric(better="higher")
def hit_ratio(shown: Shown) -> PerUser:
    """Share of the lists that show at least one item that the user liked."""
    return np.sign(shown.hits.total())


@metric(better="higher")
def precision(shown: Shown) -> PerUser:
    """Share of the list's places, filled or not, that hold an item that the user liked."""
    return shown.hits.total() / shown.k


@metric(better="higher")
def recall(shown: Shown) -> PerUser:
    """Share of the items that the user liked which the list showed."""
    return ratio(shown.hits.total(), shown.reference.truth_size)


@metric(better="higher", layouts=(TOP,))
def mrr(shown: Shown) -> PerUser:
    """1 / the rank of the first hit."""
    return shown.hits.total((shown.hits.nth == 1) / shown.hits.rank)


@metric(better="higher", layouts=(TOP,))
def map(shown: Shown) -> PerUser:
    """Sum of the precision at each hit, over the number of hits that the list could hold."""
    return ratio(_precision_at_hits(shown), np.minimum(shown.reference.truth_size, shown.k))


@metric(better="higher", layouts=(TOP,))
def map_trec(shown: Shown) -> PerUser:
    """Sum of the precision at each hit, over the number of items liked, as in trec_eval."""
    return ratio(_precision_at_hits(shown), shown.reference.truth_size)


@metric(better="higher", layouts=(TOP,))
def mar(shown: Shown) -> PerUser:
    """Mean of the recall at ranks 1 to k."""
    ranks_with_hit = shown.hits.total(shown.k + 1 - shown.hits.rank)
    return ratio(ranks_with_hit, shown.k * shown.reference.truth_size)


@metric(better="higher", layouts=(TOP,))
def r_precision(shown: Shown) -> PerUser:
    """Share of the first R places that hold a hit, for a user who liked R items."""
    size = shown.reference.truth_size
    return ratio(shown.hits.total(shown.hits.rank <= size[shown.hits.user]), size)


@metric(better="higher", layouts=(TOP,), cuts=False)
def auc(shown: Shown) -> PerUser:
    """Share of a slate's pairs of a liked item and another in which the liked one comes first.

    The whole slate counts, however long the list is. A random order gets 0.5.
    """
    if shown.auc is None:
        raise MissingInputError
    return shown.auc


@metric(better="lower", layouts=(PAGE,), bounds=None)
def refresh_clicks(shown: Shown) -> PerUser:
    """Clicks on "refresh" until the page shows an item that the user liked, up to max_clicks."""
    return np.asarray(shown.clicks, np.float64)


def _precision_at_hits(shown: Shown) -> np.ndarray:
    return shown.hits.total(shown.hits.nth / shown.hits.rank)
