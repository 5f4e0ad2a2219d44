from typing import ClassVar, Literal

import numpy as np

from recsys.models.model import Model
from recsys.models.scorers import SameForEveryone
from recsys.serving.scorer import Scorer
from recsys.splits.calendar import Period
from recsys.splits.training import Training


class MostLiked(Model):
    """Recommend what was liked most in the period before the pivot."""

    name: Literal["most_liked"] = "most_liked"
    period: Period = "30d"
    """Count likes this long before the pivot, or `all`."""

    personalised: ClassVar[bool] = False

    def fit(self, past: Training) -> Scorer:
        recent = past.within(self.period).events
        return SameForEveryone(np.bincount(recent.item[recent.like], minlength=past.item_count))
