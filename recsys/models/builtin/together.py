"""The model `together` counts the items that share a session."""

from typing import Literal

import numpy as np
from scipy.sparse import csr_array

from recsys.compute.grouping import sums
from recsys.compute.sparse import most_entries, positive_product, reciprocal, scaled, tally
from recsys.models.model import Decaying
from recsys.models.scorers import PairSums, too_large
from recsys.ranking.scorer import Scorer
from recsys.training.data import Training
from recsys.training.user_history import UserHistory

TABLE_PAIRS, PAIRS_PER_LIKE = 50_000_000, 50
"""Large sessions repeat the same pairs in a small catalogue. If the table stays within both of
these limits, it takes them too."""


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
        weights = self.weights(past, recent.events.time[firsts])
        weighted = scaled(liked, weights).astype(np.float64 if self.half_life else np.float32)
        share = reciprocal(sums(weighted.indices, weighted.data, past.item_count))
        bulk = too_large(np.diff(liked.indptr).astype(np.int64) ** 2, TABLE_PAIRS)
        bulk &= most_entries(liked.T.tocsr(), liked) > min(TABLE_PAIRS, PAIRS_PER_LIKE * liked.nnz)

        def own_items(known: UserHistory) -> csr_array:
            recent = known.within(self.period).latest
            items = recent.tally(recent.in_session & recent.events.consumed)
            return csr_array((share[items.indices], items.indices, items.indptr), items.shape)

        table = positive_product(liked[~bulk].T.tocsr(), weighted[~bulk])
        return PairSums(own_items, past, table, liked[bulk].T.tocsr(), weighted[bulk], "goes with ")
