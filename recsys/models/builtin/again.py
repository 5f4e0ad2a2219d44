"""The model `again` recommends what the user has liked before."""

from typing import Literal

import numpy as np
from scipy.sparse import csr_array

from recsys.models.model import Decaying, HalfLife
from recsys.models.scorers import SparseScores
from recsys.ranking.scorer import Scorer
from recsys.training.data import Training
from recsys.training.user_history import UserHistory


class Again(Decaying):
    """Recommend the user's own most frequent recent items, unless they have gone off them."""

    name: Literal["again"] = "again"
    half_life: HalfLife = "90d"
    """The age at which a like counts half. Empty: all likes count the same."""

    def fit(self, past: Training) -> Scorer:
        scorer = SparseScores(self._counts, past, "you have had it before")
        note = "Without `repeats` no item may be shown again, so it gives the fallback order."
        return scorer.noting(note, not past.shows_again)

    def _counts(self, known: UserHistory) -> csr_array:
        recent = known.within(self.period)
        events, likes = recent.events, recent.events.like
        weights = np.zeros(len(events), np.float32)
        weights[likes] = self.own_weights(known, events.user[likes], events.time[likes])
        return recent.liked.weighted(recent.totals(weights).data[likes[recent.history.event]])
