"""The model `sar` multiplies a user's affinities by the similarities of items."""

from typing import Literal

import numpy as np
from pydantic import Field
from scipy.sparse import csr_array

from recsys.compute.sparse import strongest_products, tally
from recsys.models.model import Decaying, HalfLife
from recsys.models.scorers import SumOfRows
from recsys.ranking.scorer import Scorer
from recsys.training.data import Training
from recsys.training.user_history import UserHistory

MOST_SIMILARITIES = 40_000_000


class Sar(Decaying):
    """Simple Algorithm for Recommendation, as in Microsoft Recommenders: affinity × similarity.

    Affinity is the sum of the user's decayed scores of an item, an interaction counting 1.
    Similarity is the Jaccard index of the users who had two items, whether they liked them or not.
    """

    name: Literal["sar"] = "sar"
    half_life: HalfLife = "30d"
    """The age at which a score counts half. Empty: all scores count the same."""
    neighbours: int | None = Field(None, ge=1, le=5000)
    """How many similar items each item keeps. Empty: all, or as many as fit in memory."""

    def fit(self, past: Training) -> Scorer:
        had = past.within(self.period).history.matrix
        keep = self.neighbours or max(MOST_SIMILARITIES // max(past.item_count, 1), 1)
        table = strongest_products(had.T.tocsr(), had, keep, diagonal=True, jaccard=True)
        cut = not self.neighbours and np.diff(table.indptr).max(initial=0) == keep < past.item_count
        note = f"To fit in memory, each item keeps only its {keep:,} most similar items."
        scorer = SumOfRows(self._affinity, self._affinity(past), table, "because you had ")
        return scorer.noting(note, cut)

    def _affinity(self, known: UserHistory) -> csr_array:
        recent = known.within(self.period).events
        events = recent[recent.consumed]
        weights = self.own_weights(known, events.user, events.time)
        scores = np.nan_to_num(events.score, nan=1) * weights
        return tally(events.user, events.item, (known.user_count, known.item_count), scores)
