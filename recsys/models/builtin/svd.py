"""The model `svd` predicts scores by matrix factorisation."""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field
from scipy.sparse import csr_array

from recsys.compute.hashing import uniform
from recsys.compute.kernel import vector_kernel
from recsys.compute.sparse import Parts, parts
from recsys.models.model import Search
from recsys.models.rating import RatingModel, RatingPredictor
from recsys.models.scorers import Factors
from recsys.training.data import Training
from recsys.training.user_history import UserHistory

LARGEST_ERROR = 5.0
"""Errors are cut at this many standard deviations, so one wild score cannot wreck the vectors."""


class Svd(RatingModel):
    """Predict scores by biases and matrix factorisation, with SGD (Koren, Bell, Volinsky, 2009)."""

    name: Literal["svd"] = "svd"
    factors: Annotated[int, Search(10, 200, log=True)] = Field(100, ge=1, le=2048)
    """The length of each user's and item's vector."""
    epochs: int = Field(20, ge=1, le=1000)
    """Passes over the scores."""
    learning_rate: Annotated[float, Search(0.002, 0.03, log=True)] = Field(0.01, gt=0, le=0.1)
    """The size of a step. Scores are standardised first, so one value suits every scale."""
    regularisation: Annotated[float, Search(0.01, 0.3, log=True)] = Field(0.05, ge=0, le=10)
    """Higher values keep the vectors shorter."""
    seed: int = Field(0, ge=0, lt=2**32)
    """The seed of the starting vectors."""

    def fit_scores(self, scores: csr_array, past: Training) -> RatingPredictor:
        mean, spread = float(scores.data.mean()), float(scores.data.std()) or 1.0
        starts, scored, _ = parts(scores)
        standard = (starts, scored, ((scores.data - mean) / spread).astype(np.float32))
        users = self._start(past.user_hashes, np.diff(starts), 0)
        items = self._start(past.item_hashes, np.bincount(scored, minlength=past.item_count), 1)
        user_bias, item_bias = np.zeros(len(users), np.float32), np.zeros(len(items), np.float32)
        rate, penalty = np.float32(self.learning_rate), np.float32(self.regularisation)
        for _ in range(self.epochs):
            _descend(standard, user_bias, item_bias, users, items, rate, rate, penalty)

        def solve(known: UserHistory) -> np.ndarray:
            """Solve against the fitted items. A like with no score counts as a good score."""
            recent = known.within(self.period)
            latest = (recent.events.score[recent.history.event] - mean) / spread
            own = parts(recent.history.weighted(np.nan_to_num(latest, nan=1)))
            bias = np.zeros(known.user_count, np.float32)
            vectors = np.zeros((known.user_count, self.factors), np.float32)
            for _ in range(self.epochs):
                _descend(own, bias, item_bias, vectors, items, rate, np.float32(0), penalty)
            return vectors * spread

        factors = Factors(solve, users * spread, items)
        return RatingPredictor(mean, user_bias * spread, item_bias * spread, factors)

    def _start(self, hashes: np.ndarray, counts: np.ndarray, side: int) -> np.ndarray:
        draws = uniform(hashes, np.arange(self.factors, dtype=np.uint64), 2 * self.seed + side)
        return (draws - 0.5) * np.float32(1 / np.sqrt(self.factors)) * (counts > 0)[:, None]


@vector_kernel
def _descend(
    scores: Parts,
    user_bias: np.ndarray,
    item_bias: np.ndarray,
    users: np.ndarray,
    items: np.ndarray,
    rate: np.float32,
    item_rate: np.float32,
    penalty: np.float32,
) -> None:
    limit = np.float32(LARGEST_ERROR)
    for user in range(len(users)):
        for at in range(scores[0][user], scores[0][user + 1]):
            item = scores[1][at]
            taste, traits = users[user], items[item]
            error = scores[2][at] - user_bias[user] - item_bias[item]
            for factor in range(len(taste)):
                error -= taste[factor] * traits[factor]
            error = min(max(error, -limit), limit)
            user_bias[user] += rate * (error - penalty * user_bias[user])
            item_bias[item] += item_rate * (error - penalty * item_bias[item])
            for factor in range(len(taste)):
                own, other = taste[factor], traits[factor]
                taste[factor] += rate * (error * other - penalty * own)
                traits[factor] += item_rate * (error * own - penalty * other)
