"""How much did the first stage of a model leave for its second stage to find?"""

import numpy as np

from recsys.metrics.reference import MissingInputError
from recsys.metrics.registry import PerUser, metric
from recsys.metrics.shown import Shown, ratio
from recsys.ranking.lists import TOP


@metric(better="neither", layouts=(TOP,), cuts=False)
def candidate_recall(shown: Shown) -> PerUser:
    """Share of the items that the user liked which were among the model's candidates."""
    return ratio(_retrieved(shown), shown.reference.truth_size)


@metric(better="neither", layouts=(TOP,))
def ndcg_ceiling(shown: Shown) -> PerUser:
    """The ndcg that the model's candidates would have in their best order.

    A low ceiling does not mean that more candidates would help: they may be ranked worse.
    """
    best = np.r_[0, np.cumsum(1 / np.log2(np.arange(shown.k) + 2))]
    hits, liked = (one.clip(max=shown.k) for one in (_retrieved(shown), shown.reference.truth_size))
    return ratio(best[hits], best[liked])


def _retrieved(shown: Shown) -> np.ndarray:
    if shown.retrieved is None:
        raise MissingInputError
    return shown.retrieved
