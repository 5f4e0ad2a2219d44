from typing import Annotated, ClassVar, Literal

import numpy as np

from recsys.compute.grouping import sums
from recsys.models.model import Decaying, Search
from recsys.models.scorers import SameForEveryone
from recsys.serving.scorer import Scorer
from recsys.splits.calendar import Length
from recsys.splits.training import Training

_HALF_LIVES = Search(choices=("12h", "1d", "2d", "3d", "7d", "14d", "30d", "90d", "1y"))


class Trending(Decaying):
    """Recommend what is being liked now: every like counts, and recent ones count more."""

    name: Literal["trending"] = "trending"
    half_life: Annotated[Length, _HALF_LIVES] = "7d"
    """The age at which a like counts half."""

    personalised: ClassVar[bool] = False

    def fit(self, past: Training) -> Scorer:
        events = past.within(self.period).events
        likes = np.flatnonzero(events.like)
        times = events.time[likes]
        # Ages count from the latest like, so a pause before the pivot cannot flatten the weights.
        weights = self.weights(past, times + (past.pivot - times[-1:]))
        scores = sums(events.item[likes], weights, past.item_count)
        scorer = SameForEveryone(scores, "trending" if past.timed else "often liked")
        return scorer.noting("The log has no times, so all likes count the same.", not past.timed)
