"""The model `popular` counts each item's recent events."""

from typing import ClassVar, Literal

from recsys.models.model import Model, RecentPeriod
from recsys.models.scorers import SameForEveryone, during
from recsys.ranking.scorer import Scorer
from recsys.training.data import Training


class Popular(Model):
    """Recommend what had the most events in the period before the pivot, bookmarks aside."""

    name: Literal["popular"] = "popular"
    period: RecentPeriod = "30d"
    """Count events this long before the pivot, or `all`."""

    personalised: ClassVar[bool] = False

    def fit(self, past: Training) -> Scorer:
        counts = past.within(self.period).event_counts
        return SameForEveryone(counts, f"events {during(past, self.period)}: {{:,.0f}}")
