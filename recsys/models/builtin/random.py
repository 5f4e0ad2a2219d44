"""The model `random` draws items at random."""

from functools import partial
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from recsys.compute.hashing import uniform
from recsys.models.model import Model
from recsys.models.scorers import ProfileScorer
from recsys.periods import Period
from recsys.ranking.scorer import BlockScores, RequestBlock, Scorer, of_distinct
from recsys.training.data import Training


class Random(Model):
    """Recommend at random, differently for each user: the floor for accuracy."""

    name: Literal["random"] = "random"
    period: Period = "30d"
    """Draw among the items with an event this long before the pivot, or among `all`."""
    seed: int = Field(0, ge=0, lt=2**32)
    """Another seed gives other lists."""

    personalised: ClassVar[bool] = False

    def fit(self, past: Training) -> Scorer:
        active = np.zeros(past.item_count, np.float32)
        active[past.within(self.period).events.item] = 1
        return _RandomScores(past, active, (self.seed + past.pivot) % 2**64)


class _RandomScores(ProfileScorer):
    reason = "drawn at random"

    def __init__(self, past: Training, active: np.ndarray, seed: int) -> None:
        super().__init__(lambda known: known.user_hashes, past.user_hashes)
        self._items, self._active, self._seed = past.item_hashes, active, seed

    def scores(self, users: np.ndarray, items: np.ndarray | slice = slice(None)) -> np.ndarray:
        draws = uniform(self.profiles[users], self._items[items], self._seed)
        return np.multiply(draws, self._active[items], out=draws)

    def answer(self, block: RequestBlock) -> BlockScores:
        if block.candidates is None:
            return super().answer(block)
        return of_distinct(partial(self.scores, block.rows), block.candidates)
