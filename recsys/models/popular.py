from typing import ClassVar, Literal

from recsys.models.model import Model
from recsys.models.scorers import SameForEveryone
from recsys.serving.scorer import Scorer
from recsys.splits.calendar import Period
from recsys.splits.training import Training


class Popular(Model):
    """Recommend what had the most events in the period before the pivot, bookmarks aside."""

    name: Literal["popular"] = "popular"
    period: Period = "30d"
    """Count events this long before the pivot, or `all`."""

    personalised: ClassVar[bool] = False

    def fit(self, past: Training) -> Scorer:
        return SameForEveryone(past.within(self.period).event_counts)
