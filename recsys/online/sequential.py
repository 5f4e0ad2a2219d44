"""These are the statistics of an A/B test that may be looked at on every night.

Totals are capped, and adjusted by what each user did before the test (CUPED: Deng, Xu, Kohavi and
Walker, 2013). The interval follows the boundary of O'Brien and Fleming (1979).
"""

import numpy as np
from scipy.special import chdtrc, ndtri

from recsys.statistics.intervals import ALPHA

CAP_PERCENTILE = 99
_ROUNDING = 1e-9
"""An error is at least this share of the mean, so that rounding alone gives no verdict."""


def cap_of(totals: np.ndarray) -> float:
    """Give the value above which no user's total counts."""
    positive = totals[totals > 0]
    return float(np.percentile(positive, CAP_PERCENTILE)) if len(positive) else 0.0


def capped(totals: np.ndarray) -> np.ndarray:
    return np.minimum(totals, cap_of(totals))


def adjusted(outcome: np.ndarray, before: np.ndarray) -> np.ndarray:
    """Take from each user's outcome the part that their earlier outcome predicts."""
    if not len(before) or not np.ptp(before):
        return outcome
    centred = before - before.mean()
    return outcome - (centred @ outcome) / (centred @ centred) * centred


def difference(
    totals: np.ndarray, treated: np.ndarray, per: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Give the treated users' mean less the others', and the standard error of that.

    `totals` has the shape (users,). With `per`, of the same shape, a mean is the ratio of their
    sums, and its error is the delta method's. `treated` has the shape (users,), or (splits, users)
    to judge many splits at once.

    The error is the larger of Welch's and that of both groups as one sample. Welch's alone is too
    small whenever a small group happens to have none of the heavy users.
    """
    per = np.ones(len(totals)) if per is None else per
    terms = np.array([np.ones(len(totals)), totals, per, totals**2, totals * per, per**2])
    both, ours = terms.sum(axis=1), treated @ terms.T
    with np.errstate(divide="ignore", invalid="ignore"):
        n1, mean1, variance1 = _moments(ours)
        n0, mean0, variance0 = _moments(both - ours)
        _, mean, variance = _moments(both)
        squared = np.maximum(variance1 / n1 + variance0 / n0, variance * (1 / n1 + 1 / n0))
    return mean1 - mean0, np.sqrt(np.maximum(squared, (_ROUNDING * mean) ** 2))


def _moments(sums: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Give a group's size, its ratio, and the variance of (total - ratio × per) / mean per."""
    count, total, per, total_squared, product, per_squared = sums.T
    ratio = total / per
    squares = total_squared - 2 * ratio * product + ratio**2 * per_squared
    return count, ratio, squares / (count - 1) / (per / count) ** 2


def boundary(done: float, variants: int) -> float:
    """Give half the interval, in errors, when the share `done` of the planned time has passed.

    `variants` counts those beside the control.

    >>> round(boundary(1, 1), 2), round(boundary(1 / 4, 1), 2)
    (2.24, 4.48)
    """
    return float(ndtri(1 - ALPHA / 4 / variants) / np.sqrt(done)) if done else np.inf


def split_p_value(users: np.ndarray, shares: np.ndarray) -> float:
    """Test each variant's number of users against its planned share, by Pearson's chi-square."""
    expected = users.sum() * shares / shares.sum()
    return float(chdtrc(len(users) - 1, ((users - expected) ** 2 / expected).sum()))
