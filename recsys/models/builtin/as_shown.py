"""The model `as_shown` stands for production, by the positions that the log records."""

from typing import ClassVar, Literal, Self

import numpy as np
from pydantic import model_validator

from recsys.models.model import Model
from recsys.models.scorers import SameForEveryone
from recsys.ranking.scorer import Scorer
from recsys.training.data import Training

FLATTERED = (
    "People click what is on top, wherever it deserves to be. That flatters production's order, so "
    "a model that is behind it here may still be the better one."
)


class AsShown(Model):
    """Keep each slate in the order in which production showed it."""

    name: Literal["as_shown"] = "as_shown"

    fits_here: ClassVar[bool] = False
    by_position: ClassVar[bool] = True

    @model_validator(mode="after")
    def _keeps_its_order(self) -> Self:
        if self.rerank.diversity or self.rerank.popularity_penalty:
            raise ValueError("as_shown keeps production's order. Give the rerank to a blend of it.")
        return self

    def fit(self, past: Training) -> Scorer:
        """No scorer is told the positions, so they are applied to its lists afterwards."""
        return SameForEveryone(np.zeros(past.item_count)).noting(FLATTERED)
