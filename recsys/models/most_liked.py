from typing import ClassVar, Literal

import numpy as np

from recsys.models.model import Model, RecentPeriod
from recsys.models.scorers import SameForEveryone, during
from recsys.serving.scorer import Scorer
from recsys.splits.training import Training


class MostLiked(Model):
    """Recommend what was liked most in the period before the pivot."""

    name: Literal["most_liked"] = "most_liked"
    period: RecentPeriod = "30d"
    """Count likes this long before the pivot, or `all`."""

    personalised: ClassVar[bool] = False

    def fit(self, past: Training) -> Scorer:
        recent = past.within(self.period).events
        likes = np.bincount(recent.item[recent.like], minlength=past.item_count)
        return SameForEveryone(likes, f"likes {during(past, self.period)}: {{:,.0f}}")
