from typing import Literal

from recsys.compute.sparse import tally
from recsys.models.model import Decaying, HalfLife
from recsys.models.scorers import OwnItems
from recsys.serving.scorer import Scorer
from recsys.splits.training import Training


class Again(Decaying):
    """Recommend the user's own most frequent recent items, unless they have gone off them."""

    name: Literal["again"] = "again"
    half_life: HalfLife = "90d"
    """The age at which a like counts half. Empty: all likes count the same."""

    def fit(self, past: Training) -> Scorer:
        recent = past.within(self.period)
        events, likes = recent.events, recent.events.like
        users, shape = events.user[likes], (past.user_count, past.item_count)
        weights = self.own_weights(past, users, events.time[likes])
        counts = tally(users, events.item[likes], shape, weights)
        scorer = OwnItems(counts.multiply(recent.liked.matrix), "you have had it before")
        note = "Without `repeats` no item may be shown again, so it gives the fallback order."
        return scorer.noting(note, not past.repeats)
