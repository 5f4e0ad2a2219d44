"""95% intervals for means over requests, sound for values that are mostly 0, skewed or few."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import betaincinv, ndtri, stdtrit

from recsys.metrics.registry import Metric
from recsys.statistics.clusters import ROUNDING, Spread
from recsys.statistics.panel import Sums

ALPHA = 0.05
_LEAST_FREEDOM = 3
"""Where one user has most of the rows, the variance already holds their whole gap to the rest."""
_MOST_STRETCH = 2


@dataclass(frozen=True, eq=False)
class Mean:
    value: np.ndarray
    count: np.ndarray
    users: np.ndarray
    """Distinct ones."""
    effective: np.ndarray
    """As many users of equal weight would give as sure a mean."""
    sum_of_squares: np.ndarray
    """The sum of squared deviations."""
    variance: np.ndarray
    """Of the mean, with each user's values as one cluster."""
    skew: np.ndarray
    unseen: tuple[np.ndarray, np.ndarray]
    """How far a user who was not seen could move it down, and up."""

    @classmethod
    def pooled(cls, sums: Sums) -> "Mean":
        count, total, squares = (one.sum(0) for one in (sums.count, sums.total, sums.squares))
        return cls._of(count, total, squares, sums.pooled)

    @classmethod
    def by_context(cls, sums: Sums) -> "Mean":
        return cls._of(sums.count, sums.total, sums.squares, sums.each)

    @classmethod
    @np.errstate(divide="ignore", invalid="ignore")
    def _of(
        cls, count: np.ndarray, total: np.ndarray, squares: np.ndarray, spread: Spread
    ) -> "Mean":
        value, users = total / count, spread.users
        sum_of_squares, clustered = (
            np.where(one > ROUNDING * squares, one, 0)
            for one in (squares - total * value, spread.sum_of_squares)
        )
        variance = clustered / count**2 * users / (users - 1)
        unseen = spread.unseen_down / count, spread.unseen_up / count
        return cls(
            value, count, users, spread.effective, sum_of_squares, variance, spread.skew, unseen
        )

    @property
    def degrees_of_freedom(self) -> np.ndarray:
        return np.minimum(np.maximum(self.effective - 1, _LEAST_FREEDOM), self.users - 1)

    def stretches(self) -> tuple[np.ndarray, np.ndarray]:
        """By what factor Student's interval must reach further down, and further up.

        Under skew, the variance would be larger if the truth lay on the long side. As in Wilson's
        interval, that end is set with the variance that would hold there.
        """
        lean = ndtri(1 - ALPHA / 2) * self.skew / 2
        down, up = (np.clip(side + np.hypot(lean, 1), 1, _MOST_STRETCH) for side in (-lean, lean))
        return down, up


def critical(degrees_of_freedom: np.ndarray) -> np.ndarray:
    """Student's t for a two-sided 95% interval; NaN with no degrees of freedom."""
    return stdtrit(degrees_of_freedom, 1 - ALPHA / 2)


def half_width(error: np.ndarray, t: np.ndarray, unseen: np.ndarray | float) -> np.ndarray:
    """How far Student's interval goes on one side. An unseen user adds to mean and variance."""
    return unseen + t * np.hypot(error, unseen)


def interval_of(
    metrics: Sequence[Metric], mean: Mean, least: np.ndarray, most: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The interval of each column, as its metric is declared."""
    costs = np.array([[one.better == "lower" and not one.heavy_tailed] for one in metrics])
    bounds = [one.bounds if one.heavy_tailed else (np.nan, np.nan) for one in metrics]
    return interval(mean, least, most, costs, *np.array(bounds).T[..., None])


def share_interval(mean: Mean) -> tuple[np.ndarray, np.ndarray]:
    """Of values from 0 to 1."""
    return interval(mean, np.zeros(1), np.ones(1), np.zeros(1, bool))


@np.errstate(divide="ignore", invalid="ignore")
def interval(
    mean: Mean,
    least: np.ndarray,
    most: np.ndarray,
    from_zero: np.ndarray,
    lower: np.ndarray | float = np.nan,
    upper: np.ndarray | float = np.nan,
) -> tuple[np.ndarray, np.ndarray]:
    """The ends of the interval, given the range of the values seen, and any bounds beyond it.

    Without bounds, values within [0, 1] are taken for shares. Others may lie beyond the range seen,
    so they get at least Student's interval. `from_zero` marks costs, which can be 0 if none was.
    """
    share, t = (least >= 0) & (most <= 1) & np.isnan(lower), critical(mean.degrees_of_freedom)
    floor = np.where(share | from_zero, np.minimum(least, 0), least)
    span = np.where(share, 1, most - floor)
    low, high = (floor + span * end for end in _of_share(mean, floor, np.where(span, span, 1), t))
    error, (down, up) = np.sqrt(mean.variance), mean.stretches()
    below, above = (
        half_width(error * down, t, mean.unseen[0]),
        half_width(error * up, t, mean.unseen[1]),
    )
    low = np.where(share & (down == 1), low, np.minimum(low, mean.value - below))
    high = np.where(share & (up == 1), high, np.maximum(high, mean.value + above))
    high = np.minimum(high, np.fmin(upper, np.where(share, 1, np.inf)))
    low = np.maximum(low, np.where(np.isnan(lower), np.where(least >= 0, 0, -np.inf), lower))
    return np.minimum(low, mean.value), np.maximum(high, mean.value)


def _of_share(
    mean: Mean, floor: np.ndarray, span: np.ndarray, t: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Clopper and Pearson's interval, at the number of coin tosses that would vary as much.

    That is Korn and Graubard's method for clustered surveys.
    """
    share, half = np.clip((mean.value - floor) / span, 0, 1), t * np.sqrt(mean.variance)
    tosses = share * (1 - share) * (ndtri(1 - ALPHA / 2) * span / half) ** 2
    # No values in a range vary more than those at its two ends, whatever the estimate says.
    uneven = (critical(mean.users - 1) / t) ** 2
    tosses = np.maximum(tosses, mean.sum_of_squares / mean.count / mean.variance * uneven)
    tosses = np.where(np.isfinite(tosses), tosses, 0)
    heads, tails = share * tosses, (1 - share) * tosses
    low = betaincinv(heads, tails + 1, ALPHA / 2)
    high = betaincinv(heads + 1, tails, 1 - ALPHA / 2)
    # So few draws could have missed this share of users, who may lie at either end. The allowance
    # fades as values on that side are seen, since they then show how large such values are.
    missed = 1 - (ALPHA / 2) ** (1 / mean.effective)
    return (
        np.fmin(np.where(tosses, low, 1), share - share * missed / (1 + tails) ** 2),
        np.fmax(np.where(tosses, high, 0), share + (1 - share) * missed / (1 + heads) ** 2),
    )
