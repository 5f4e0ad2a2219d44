"""The model `user_mean` predicts that a user gives every item their mean score."""

from typing import ClassVar, Literal

import numpy as np
from scipy.sparse import csr_array

from recsys.models.rating import RatingModel, RatingPredictor
from recsys.training.data import Training


class UserMean(RatingModel):
    """Predict each user's mean score, and everyone's for a new user."""

    name: Literal["user_mean"] = "user_mean"

    personalised: ClassVar[bool] = False

    def fit_scores(self, scores: csr_array, past: Training) -> RatingPredictor:
        mean, counts = scores.data.mean(), np.diff(scores.indptr)
        user_bias = (scores.sum(axis=1) - mean * counts) / np.maximum(counts, 1)
        return RatingPredictor(mean, user_bias, np.zeros(past.item_count))
