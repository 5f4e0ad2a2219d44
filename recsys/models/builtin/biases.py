"""The model `biases` predicts a score from the biases of the user and the item."""

from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field
from scipy.sparse import csr_array

from recsys.compute.grouping import owners
from recsys.models.model import Search
from recsys.models.rating import RatingModel, RatingPredictor
from recsys.training.data import Training


class Biases(RatingModel):
    """Predict the mean score, plus a bias of the user and one of the item (Koren, 2010)."""

    name: Literal["biases"] = "biases"
    epochs: int = Field(10, ge=1, le=1000)
    """Rounds that fit the items' biases, then the users'."""
    item_regularisation: Annotated[float, Search(0.5, 50, log=True)] = Field(10, gt=0)
    """An item's bias is shrunk as if it had this many more scores at the mean."""
    user_regularisation: Annotated[float, Search(0.5, 50, log=True)] = Field(15, gt=0)
    """A user's bias is shrunk as if they had this many more scores at the mean."""

    personalised: ClassVar[bool] = False

    def fit_scores(self, scores: csr_array, past: Training) -> RatingPredictor:
        user, item, mean = owners(scores.indptr), scores.indices, scores.data.mean()
        offsets, user_bias = scores.data - mean, np.zeros(past.user_count)
        item_weight = self.item_regularisation + np.bincount(item, minlength=past.item_count)
        user_weight = self.user_regularisation + np.diff(scores.indptr)
        for _ in range(self.epochs):
            item_bias = np.bincount(item, offsets - user_bias[user], past.item_count) / item_weight
            user_bias = np.bincount(user, offsets - item_bias[item], past.user_count) / user_weight
        return RatingPredictor(mean, user_bias, item_bias)
