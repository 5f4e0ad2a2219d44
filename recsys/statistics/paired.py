"""A paired difference is tested against two kinds of noise: that among users and that among dates.

The result of a test is a dict of arrays of shape (..., segments), which become columns of the table
of comparisons. `both_tests` and `paired_test` name them.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtr

from recsys.statistics.design import SufficientStatistics
from recsys.statistics.intervals import MeanEstimate, Sides, critical_t, half_width

FEWEST_USERS = 20
FEWEST_DATES = 3


class SamplingError(NamedTuple):
    """One kind of noise gives a difference this error."""

    variance: np.ndarray
    """The mean difference has this variance, in the shape (..., segments)."""
    degrees_of_freedom: np.ndarray
    """The variance has this many degrees of freedom, in the shape (..., segments)."""
    skew_factors: Sides | tuple[int, int] = (1, 1)
    tail_allowance: Sides | tuple[int, int] = (0, 0)

    def t_test(self, difference: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Give the interval's half-widths downward and upward, and the two-sided p-value."""
        errors = [np.sqrt(self.variance) * factor for factor in self.skew_factors]
        tails, t = self.tail_allowance, critical_t(self.degrees_of_freedom)
        error, shift = (np.where(difference > 0, *sides) for sides in (errors, tails))
        statistic = np.maximum(np.abs(difference) - shift, 0) / np.hypot(error, shift)
        p = np.where(difference == 0, 1, 2 * stdtr(self.degrees_of_freedom, -statistic))
        return half_width(errors[0], t, tails[0]), half_width(errors[1], t, tails[1]), p


@np.errstate(divide="ignore", invalid="ignore")
def paired_test(sums: SufficientStatistics, span: np.ndarray, dated: bool) -> dict[str, np.ndarray]:
    """Test whether the requests' differences, summed with their signs, have a mean of 0.

    `span` is how far apart two values could be. `dated` says that the contexts are dates, in order.
    """
    mean, contexts = MeanEstimate.pooled(sums), np.count_nonzero(sums.count, axis=0)
    # A pseudo-win and a pseudo-loss are added, as in Bonett and Price's interval for paired
    # proportions: when few users differ, their variance alone is far too small.
    nonzero, largest = sums.pooled.nonzero_units, span**2 * sums.pooled.mean_square_size
    typical_square = np.where(nonzero, sums.pooled.unit_squares / nonzero, largest)
    variance, degrees = mean.variance + 2 * typical_square / mean.count**2, mean.degrees_of_freedom
    of_users = SamplingError(variance, degrees, mean.skew_factors(), mean.tail_allowance)
    weight = sums.count / mean.count
    residual = (sums.total - sums.count * mean.value) / mean.count
    within = mean.sum_of_squares / mean.count / (mean.count - 1) + _clustering_excess(sums, weight)
    of_dates = error_among_dates(weight, residual, within, mean.variance, degrees)
    deviation = np.sqrt(mean.sum_of_squares / (mean.count - 1))
    effect = np.where(deviation > 0, mean.value / deviation, np.where(mean.value, np.nan, 0))
    return both_tests(mean.value, of_users, of_dates, mean.users, contexts, dated) | {
        "effect_size": effect,
        "above": sums.positive.sum(0).astype(int),
        "below": sums.negative.sum(0).astype(int),
        "users": mean.count.astype(int),
        "distinct_users": mean.users.astype(int),
        "contexts": contexts,
    }


def both_tests(
    difference: np.ndarray,
    of_users: SamplingError,
    of_dates: SamplingError,
    users: np.ndarray,
    contexts: np.ndarray,
    dated: bool,
) -> dict[str, np.ndarray]:
    """Take the wider interval and the larger p-value. With few dates, test among users alone."""
    first, both = of_users.t_test(difference), dated & (contexts >= FEWEST_DATES)
    down, up, p = np.where(both, np.maximum(first, of_dates.t_test(difference)), first)
    return {
        "difference": difference,
        "low": difference - down,
        "high": difference + up,
        "p_uncorrected": np.where(users >= FEWEST_USERS, p, 1.0),
        "p_among_users": np.where(users >= FEWEST_USERS, first[2], 1.0),
        "these_dates_only": ~both,
    }


def error_among_dates(
    weight: np.ndarray,
    residual: np.ndarray,
    within: np.ndarray,
    user_variance: np.ndarray,
    user_degrees: np.ndarray,
) -> SamplingError:
    """Estimate the error of a mean when both the dates and the users are random.

    `weight` is each context's share of the requests, and `residual` is that share times the
    context's deviation from the mean. Both have the contexts as their first axis. `within` is the
    mean's variance if a user's requests in one context are the cluster, and `user_variance` is the
    variance if all the user's requests are.

    The variance between contexts holds the dates' own component and `within`. Two more terms are
    added: the dates' serial correlation, and what returning users carry between contexts.
    """
    between = (residual**2 / (1 - weight)).sum(0)
    of_dates = np.maximum(between - within, 0)
    rho = _autocorrelation(residual, np.count_nonzero(weight, axis=0), of_dates / between)
    of_users = np.maximum(user_variance - within, 0)
    variance = between + of_dates * 2 * rho / (1 - rho) + of_users
    date_degrees = np.maximum(1 / (weight**2).sum(0) - 1, 1)
    # Satterthwaite's approximation: the part that comes from many users is well known.
    divisor = (variance - of_users) ** 2 / date_degrees + of_users**2 / user_degrees
    return SamplingError(variance, np.where(divisor > 0, variance**2 / divisor, date_degrees))


def _clustering_excess(sums: SufficientStatistics, weight: np.ndarray) -> np.ndarray:
    """Compute what the variance gains because a user's requests in one context are dependent."""
    each = MeanEstimate.by_context(sums)
    independent = each.sum_of_squares / each.count**2 * each.count / (each.count - 1)
    return np.where(each.users > 1, weight**2 * (each.variance - independent), 0).sum(0)


def _autocorrelation(residual: np.ndarray, count: np.ndarray, share: np.ndarray) -> np.ndarray:
    """Estimate the lag-1 autocorrelation of the dates' component, that `share` of the variance.

    A short series gives a biased and unsure estimate. Too low a guess costs more than too high a
    one, so half a standard error is added; and only a long series may show none, or much.
    """
    seen = (residual[1:] * residual[:-1]).sum(0) / (residual**2).sum(0)
    guess = seen + (1 + 3 * seen) / count + 0.5 / np.sqrt(count)
    least, most = np.minimum(2 / count, 0.25), np.minimum(count / (count + 9), 0.75)
    return np.clip(np.nan_to_num(guess / share), least, most)
