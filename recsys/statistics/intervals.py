"""This module gives 95% intervals for means, which hold for values that are mostly 0 or skewed."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import betaincinv, ndtri, stdtrit

from recsys.metrics.registry import Metric
from recsys.statistics.design import ROUNDING, ClusterMoments, SufficientStatistics

ALPHA, POWER = 0.05, 0.8
"""Every test has this level, and every advice on the size of a test aims at this power."""
_FEWEST_DEGREES = 3
"""Where one user has most of the rows, the variance already holds their whole gap to the rest."""
_MOST_SKEW_FACTOR = 2

Sides = tuple[np.ndarray, np.ndarray]
"""The first array is for the lower end of an interval, and the second for the upper end."""


@dataclass(frozen=True, eq=False)
class MeanEstimate:
    """A mean over requests comes with what is known of its sampling error.

    The arrays have the shape of the sums that they come from. A pooled mean has no context axis.
    """

    value: np.ndarray
    """The mean is in the metric's unit, and in the shape (..., segments)."""
    count: np.ndarray
    """This many requests have a value, in the shape (..., segments)."""
    users: np.ndarray
    """This many distinct users made those requests, in the shape (..., segments)."""
    effective_users: np.ndarray
    """This many users of equal weight would give as sure a mean, in the shape (..., segments)."""
    sum_of_squares: np.ndarray
    """The requests' squared deviations from the mean sum to this, in the shape (..., segments)."""
    variance: np.ndarray
    """The mean has this variance when each user is one cluster, in the shape (..., segments)."""
    skewness: np.ndarray
    """The mean's error has this skewness, in the shape (..., segments)."""
    tail_allowance: Sides
    """One more user could move the mean this far down and up, each in the shape (..., segments)."""

    @classmethod
    def pooled(cls, sums: SufficientStatistics) -> "MeanEstimate":
        count, total, squares = (one.sum(0) for one in (sums.count, sums.total, sums.squares))
        return cls._of(count, total, squares, sums.pooled)

    @classmethod
    def by_context(cls, sums: SufficientStatistics) -> "MeanEstimate":
        return cls._of(sums.count, sums.total, sums.squares, sums.by_context)

    @classmethod
    @np.errstate(divide="ignore", invalid="ignore")
    def _of(
        cls, count: np.ndarray, total: np.ndarray, squares: np.ndarray, clusters: ClusterMoments
    ) -> "MeanEstimate":
        value, users, effective = total / count, clusters.users, clusters.effective_users
        of_requests, of_clusters = (
            np.where(one > ROUNDING * squares, one, 0)
            for one in (squares - total * value, clusters.sum_of_squares)
        )
        variance = of_clusters / count**2 * users / (users - 1)
        tails = clusters.allowance_down / count, clusters.allowance_up / count
        return cls(value, count, users, effective, of_requests, variance, clusters.skewness, tails)

    @property
    def degrees_of_freedom(self) -> np.ndarray:
        return np.minimum(np.maximum(self.effective_users - 1, _FEWEST_DEGREES), self.users - 1)

    def skew_factors(self) -> Sides:
        """Give the factors by which the standard error is widened downward and upward.

        Under skew, the variance would be larger if the truth lay on the long side. As in Wilson's
        interval, that end is set with the variance that would hold there.
        """
        lean = ndtri(1 - ALPHA / 2) * self.skewness / 2
        down, up = (np.clip(to + np.hypot(lean, 1), 1, _MOST_SKEW_FACTOR) for to in (-lean, lean))
        return down, up


def critical_t(degrees_of_freedom: np.ndarray | float) -> np.ndarray:
    """Give Student's t for a two-sided 95% interval, or NaN with no degrees of freedom."""
    return stdtrit(degrees_of_freedom, 1 - ALPHA / 2)


def half_width(error: np.ndarray, t: np.ndarray, allowance: np.ndarray | float) -> np.ndarray:
    """Measure one side of Student's interval. A tail allowance adds to the mean and its error."""
    return allowance + t * np.hypot(error, allowance)


def metric_intervals(
    metrics: Sequence[Metric], mean: MeanEstimate, minimum: np.ndarray, maximum: np.ndarray
) -> Sides:
    """Give the interval of each stacked column, within the bounds that its metric declares."""
    costs = np.array([[one.better == "lower" and not one.heavy_tailed] for one in metrics])
    bounds = [one.bounds if one.heavy_tailed else (np.nan, np.nan) for one in metrics]
    return interval(mean, minimum, maximum, costs, *np.array(bounds).T[..., None])


def share_interval(mean: MeanEstimate) -> Sides:
    """Give the interval of a mean of values that lie from 0 to 1."""
    return interval(mean, np.zeros(1), np.ones(1), np.zeros(1, bool))


@np.errstate(divide="ignore", invalid="ignore")
def interval(
    mean: MeanEstimate,
    minimum: np.ndarray,
    maximum: np.ndarray,
    from_zero: np.ndarray,
    lower: np.ndarray | float = np.nan,
    upper: np.ndarray | float = np.nan,
) -> Sides:
    """Give the ends of the interval, from the range of the values seen and any bounds beyond it.

    Without bounds, values within [0, 1] are taken for shares. Others may lie beyond the range seen,
    so they get at least Student's interval. `from_zero` marks costs, which can be 0 if none was.
    """
    share = (minimum >= 0) & (maximum <= 1) & np.isnan(lower)
    floor = np.where(share | from_zero, np.minimum(minimum, 0), minimum)
    span, t = np.where(share, 1, maximum - floor), critical_t(mean.degrees_of_freedom)
    ends = _korn_graubard(mean, floor, np.where(span, span, 1), t)
    low, high = (floor + span * end for end in ends)
    error, (down, up) = np.sqrt(mean.variance), mean.skew_factors()
    student_low = mean.value - half_width(error * down, t, mean.tail_allowance[0])
    student_high = mean.value + half_width(error * up, t, mean.tail_allowance[1])
    low = np.where(share & (down == 1), low, np.minimum(low, student_low))
    high = np.where(share & (up == 1), high, np.maximum(high, student_high))
    high = np.minimum(high, np.fmin(upper, np.where(share, 1, np.inf)))
    low = np.maximum(low, np.where(np.isnan(lower), np.where(minimum >= 0, 0, -np.inf), lower))
    return np.minimum(low, mean.value), np.maximum(high, mean.value)


def _korn_graubard(mean: MeanEstimate, floor: np.ndarray, span: np.ndarray, t: np.ndarray) -> Sides:
    """Give Clopper and Pearson's interval at the effective sample size, as a share of the span.

    That size is the number of Bernoulli trials whose mean would vary as much as this one.
    """
    share, half = np.clip((mean.value - floor) / span, 0, 1), t * np.sqrt(mean.variance)
    trials = share * (1 - share) * (ndtri(1 - ALPHA / 2) * span / half) ** 2
    # No values in a range vary more than those at its two ends, whatever the estimate says.
    imbalance = (critical_t(mean.users - 1) / t) ** 2
    trials = np.maximum(trials, mean.sum_of_squares / mean.count / mean.variance * imbalance)
    trials = np.where(np.isfinite(trials), trials, 0)
    successes, failures = share * trials, (1 - share) * trials
    low = betaincinv(successes, failures + 1, ALPHA / 2)
    high = betaincinv(successes + 1, failures, 1 - ALPHA / 2)
    # So small a sample could have missed this share of users, who may lie at either end. The room
    # for them fades as values on that side are seen, which show how large such values are.
    missed = 1 - (ALPHA / 2) ** (1 / mean.effective_users)
    return (
        np.fmin(np.where(trials, low, 1), share - share * missed / (1 + failures) ** 2),
        np.fmax(np.where(trials, high, 0), share + (1 - share) * missed / (1 + successes) ** 2),
    )
