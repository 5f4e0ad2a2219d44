"""The models that predict a user's score of an item share these parts."""

from abc import abstractmethod
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property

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
    user_vectors: np.ndarray
    """The users' vectors are users × factors. There may be no factors."""
    item_vectors: np.ndarray
    """The items' vectors are items × factors."""
    solve: Callable[[UserHistory], np.ndarray] = field(default=lambda known: np.empty(0))
    """This finds the vectors of a batch of requests."""

    reason = "its predicted score is high"

    @classmethod
    def of_biases(
        cls, mean: float, user_bias: np.ndarray, item_bias: np.ndarray
    ) -> "RatingPredictor":
        users, items = (np.zeros((len(bias), 0), np.float32) for bias in (user_bias, item_bias))
        return cls(mean, user_bias, item_bias, users, items)

    def for_requests(self, known: UserHistory) -> Scorer:
        other = copy(self)
        if self.item_vectors.size:
            other._factors = self._factors.for_requests(known)
        return other

    def scores(self, users: np.ndarray) -> np.ndarray:
        """The terms that are the same for all of a user's items cannot change a list."""
        bias = self.item_bias.astype(np.float32)[None]
        return self._factors.scores(users) + bias if self.item_vectors.size else bias

    @cached_property
    def _factors(self) -> Factors:
        return Factors(self.solve, self.user_vectors, self.item_vectors)

    def predict(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """An item that training never saw adds nothing."""
        seen = items < len(self.item_bias)
        vectors = self.user_vectors[users[seen]], self.item_vectors[items[seen]]
        predicted = self.mean + self.user_bias[users].astype(np.float64)
        predicted[seen] += self.item_bias[items[seen]] + np.einsum("ij,ij->i", *vectors)
        return predicted


class RatingModel(Model):
    """A rating model predicts scores, so it is also measured by `rmse` and `mae`."""

    period: Period = "all"
    """Learn from this long before the pivot, such as 90d, or from `all`."""

    @abstractmethod
    def fit_scores(self, scores: csr_array, past: Training) -> RatingPredictor:
        """`scores` is users × items, with each pair's latest score."""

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
