"""The model `together` counts the items that share a session."""

from typing import Literal

import numpy as np
from scipy.sparse import csr_array

from recsys.compute.sparse import reciprocal, tally
from recsys.models.model import Decaying
from recsys.models.scorers import PairSums, too_large
from recsys.ranking.scorer import Scorer
from recsys.training.data import Training
from recsys.training.user_history import UserHistory

TABLE_PAIRS = 50_000_000


class Together(Decaying):
    """Recommend what others liked in the same session as the items of this one.

    For each item a of the request's session, b gets n(a, b) / n(a), where n counts the training
    sessions that like those items.
    """

    name: Literal["together"] = "together"

    def fit(self, past: Training) -> Scorer:
        recent = past.within(self.period)
        likes = np.flatnonzero(recent.events.like)
        firsts, session = np.unique(recent.sessions[likes], return_inverse=True)
        liked = tally(session, recent.events.item[likes], (len(firsts), past.item_count)).sign()
        weights = self.weights(past, recent.events.time[firsts]).astype(np.float64)
        weighted = csr_array(liked.multiply(weights[:, None]))
        share = reciprocal(weighted.sum(axis=0))
        bulk = too_large(np.diff(liked.indptr).astype(np.int64) ** 2, TABLE_PAIRS)

        def own_items(known: UserHistory) -> csr_array:
            recent = known.within(self.period).latest
            items = recent.tally(recent.in_session & recent.events.consumed)
            return csr_array((share[items.indices], items.indices, items.indptr), items.shape)

        table = liked[~bulk].T.tocsr() @ weighted[~bulk]
        return PairSums(own_items, past, table, liked[bulk].T.tocsr(), weighted[bulk], "goes with ")
