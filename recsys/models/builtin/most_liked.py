"""The model `most_liked` counts each item's recent likes."""

from typing import ClassVar, Literal

from recsys.compute.grouping import counts
from recsys.models.model import Model, RecentPeriod
from recsys.models.scorers import SameForEveryone, during
from recsys.ranking.scorer import Scorer
from recsys.training.data import Training


class MostLiked(Model):
    """Recommend what was liked most in the period before the pivot."""

    name: Literal["most_liked"] = "most_liked"
    period: RecentPeriod = "30d"
    """Count likes this long before the pivot, or `all`."""

    personalised: ClassVar[bool] = False

    def fit(self, past: Training) -> Scorer:
        recent = past.within(self.period).events
        likes = counts(recent.item, recent.like, past.item_count)
        return SameForEveryone(likes, f"likes {during(past, self.period)}: {{:,.0f}}")
