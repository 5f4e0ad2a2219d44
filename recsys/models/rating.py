"""The models that predict a user's score of an item share these parts."""

from abc import abstractmethod
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from recsys.errors import ModelError
from recsys.models.model import Model
from recsys.models.scorers import Factors
from recsys.periods import Period
from recsys.ranking.scorer import Scorer
from recsys.splits.context import Context
from recsys.training.data import Training
from recsys.training.user_history import UserHistory


@dataclass(eq=False)
class RatingPredictor(Scorer):
    """A prediction is the mean, plus two biases, plus the dot product of two vectors."""

    mean: float
    user_bias: np.ndarray
    """Each user has one bias, in points of score."""
    item_bias: np.ndarray
    """Each item has one bias, in points of score."""
    factors: Factors | None = None
    """These are the vectors. A model that has only biases has none."""

    reason = "its predicted score is high"

    def for_requests(self, known: UserHistory) -> Scorer:
        return replace(self, factors=self.factors.for_requests(known)) if self.factors else self

    def scores(self, users: np.ndarray) -> np.ndarray:
        """Leave out the terms that are the same for all of a user's items: they change no list."""
        bias = self.item_bias.astype(np.float32)[None]
        return self.factors.scores(users) + bias if self.factors else bias

    def predict(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """Predict the score of each pair. An item that training never saw adds nothing."""
        seen = items < len(self.item_bias)
        products = self.factors.of_pairs(users[seen], items[seen]) if self.factors else 0
        predicted = self.mean + self.user_bias[users].astype(np.float64)
        predicted[seen] += self.item_bias[items[seen]] + products
        return predicted


class RatingModel(Model):
    """A rating model predicts scores, so it is also measured by `rmse` and `mae`."""

    period: Period = "all"
    """Learn from this long before the pivot, such as 90d, or from `all`."""

    @abstractmethod
    def fit_scores(self, scores: csr_array, past: Training) -> RatingPredictor:
        """Learn from `scores`, which is users × items, with each pair's latest score."""

    def fit(self, past: Training) -> RatingPredictor:
        recent = past.within(self.period)
        latest = recent.events.score[recent.history.event]
        scored = ~np.isnan(latest)
        if not scored.any():
            raise ModelError("it predicts scores, and the training events have none.")
        return self.fit_scores(recent.history.where(scored).weighted(latest[scored]), past)


def predictions(predictor: RatingPredictor, context: Context) -> pd.DataFrame:
    """Give every scored event of the window, with a prediction in the training range."""
    past, scored = context.past, context.test[~np.isnan(context.test.score)]
    blocks = (scored[start : start + 100_000] for start in range(0, len(scored) + 1, 100_000))
    predicted = np.concatenate([predictor.predict(block.user, block.item) for block in blocks])
    return pd.DataFrame(
        {
            "user_id": past.users.user_id.array.take(scored.user),
            "item_id": context.items.item_id.array.take(scored.item),
            "rating": scored.score,
            "predicted": predicted.clip(np.nanmin(past.events.score), np.nanmax(past.events.score)),
        }
    )
