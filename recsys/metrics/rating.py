"""How far are predicted scores from the scores given?"""

import numpy as np
import pandas as pd

from recsys.metrics.registry import METRICS, metric

RATING = "rating"


@metric(better="lower", over="set", layouts=(RATING,))
def rmse(errors: np.ndarray) -> float:
    """Root mean square error of the predicted scores, over every scored event of the window."""
    return float(np.sqrt(np.mean(errors**2)))


@metric(better="lower", over="set", layouts=(RATING,))
def mae(errors: np.ndarray) -> float:
    """Mean absolute error of the predicted scores, over every scored event of the window."""
    return float(np.mean(np.abs(errors)))


def rating_errors(predictions: pd.DataFrame) -> list[tuple[str, float, int]]:
    """Give each metric's name and value, and the number of users behind it."""
    errors, users = (predictions.predicted - predictions.rating).to_numpy(), predictions.user_id
    declared = (one for one in METRICS.values() if RATING in one.layouts and len(errors))
    return [(one.name, one.compute(errors), users.nunique()) for one in declared if one.compute]
