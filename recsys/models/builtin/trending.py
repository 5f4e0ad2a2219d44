"""The model `trending` counts likes with a weight that decays."""

from dataclasses import replace
from typing import Annotated, ClassVar, Literal

from recsys.compute.grouping import sums
from recsys.log import ALWAYS
from recsys.models.model import Decaying, Search
from recsys.models.scorers import SameForEveryone
from recsys.periods import Length
from recsys.ranking.scorer import Scorer
from recsys.training.data import Training

_HALF_LIVES = Search(choices=("12h", "1d", "2d", "3d", "7d", "14d", "30d", "90d", "1y"))


class Trending(Decaying):
    """Recommend what is being liked now: every like counts, and recent ones count more."""

    name: Literal["trending"] = "trending"
    half_life: Annotated[Length, _HALF_LIVES] = "7d"
    """The age at which a like counts half."""

    personalised: ClassVar[bool] = False

    def fit(self, past: Training) -> Scorer:
        events = past.within(self.period).events
        # Ages count from the latest like, so a pause before the pivot cannot flatten the weights.
        latest = int(events.time.max(where=events.like, initial=ALWAYS))
        events = events[: events.count_before(latest + 1)]
        weights = self.weights(replace(past, pivot=latest), events.time) * events.like
        scores = sums(events.item, weights, past.item_count)
        scorer = SameForEveryone(scores, "trending" if past.timed else "often liked")
        return scorer.noting("The log has no times, so all likes count the same.", not past.timed)
