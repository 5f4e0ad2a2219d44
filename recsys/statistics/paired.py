"""The test of a paired difference, against both kinds of noise: users and dates."""

import numpy as np
from scipy.special import stdtr

from recsys.statistics.intervals import Mean, critical, half_width
from recsys.statistics.panel import Sums

FEWEST_USERS = 20
FEWEST_DATES = 3


@np.errstate(divide="ignore", invalid="ignore")
def paired_test(sums: Sums, span: np.ndarray, dated: bool) -> dict[str, np.ndarray]:
    """Columns × segments of each statistic. `span` is how far apart two values could be.

    A difference must stand out both among users and among dates, so the wider interval and the
    larger p-value count. `dated` says that the contexts are dates, in order.
    """
    mean, contexts = Mean.pooled(sums), np.count_nonzero(sums.count, axis=0)
    above, below = sums.above.sum(0), sums.below.sum(0)
    # One imagined win and one loss, as in Bonett and Price's interval for paired proportions:
    # when few users differ, their variance alone is far too small.
    draws = sums.pooled.draws
    typical = np.where(draws, sums.pooled.squares / draws, span**2 * sums.pooled.squared_draw_size)
    variance = mean.variance + 2 * typical / mean.count**2
    among_users = variance, mean.degrees_of_freedom, mean.stretches(), mean.unseen
    weight = sums.count / mean.count
    deviation = (sums.total - sums.count * mean.value) / mean.count
    visits = mean.sum_of_squares / mean.count / (mean.count - 1) + _within_visits(sums, weight)
    among_dates = over_dates(weight, deviation, visits, mean.variance, mean.degrees_of_freedom)
    tested = among_users_and_dates(
        mean.value, among_users, among_dates, mean.users, contexts, dated
    )
    spread = np.sqrt(mean.sum_of_squares / (mean.count - 1))
    return tested | {
        "effect_size": np.where(spread > 0, mean.value / spread, np.where(mean.value, np.nan, 0)),
        "above": above.astype(int),
        "below": below.astype(int),
        "users": mean.count.astype(int),
        "distinct_users": mean.users.astype(int),
        "contexts": contexts,
    }


def among_users_and_dates(
    value: np.ndarray,
    among_users: tuple,
    among_dates: tuple,
    users: np.ndarray,
    contexts: np.ndarray,
    dated: bool,
) -> dict[str, np.ndarray]:
    """Both tests of a difference, each given by the arguments of `_student`."""
    first, both = _student(value, *among_users), dated & (contexts >= FEWEST_DATES)
    down, up, p = np.where(both, np.maximum(first, _student(value, *among_dates)), first)
    return {
        "difference": value,
        "low": value - down,
        "high": value + up,
        "p_uncorrected": np.where(users >= FEWEST_USERS, p, 1.0),
        "p_among_users": np.where(users >= FEWEST_USERS, first[2], 1.0),
        "these_dates_only": ~both,
    }


def _student(
    value: np.ndarray,
    variance: np.ndarray,
    degrees_of_freedom: np.ndarray,
    stretches: tuple = (1, 1),
    unseen: tuple = (0, 0),
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """How far the interval reaches down and up, and the p-value. The pairs are for those sides."""
    errors, t = [np.sqrt(variance) * stretch for stretch in stretches], critical(degrees_of_freedom)
    error, shift = (np.where(value > 0, *sides) for sides in (errors, unseen))
    clear = np.maximum(np.abs(value) - shift, 0) / np.hypot(error, shift)
    p = np.where(value == 0, 1, 2 * stdtr(degrees_of_freedom, -clear))
    return half_width(errors[0], t, unseen[0]), half_width(errors[1], t, unseen[1]), p


def over_dates(
    weight: np.ndarray,
    deviation: np.ndarray,
    visits: np.ndarray,
    among_users: np.ndarray,
    users_freedom: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The variance of the mean over dates and users, and its degrees of freedom.

    Each context has a weight, and a deviation that it adds to the mean. Their scatter holds the
    dates' own part and that of single `visits`. It misses what users carry from one context to the
    next, and what a date carries into the next.
    """
    contexts = (deviation**2 / (1 - weight)).sum(0)
    dates = np.maximum(contexts - visits, 0)
    lasting = _persistence(deviation, np.count_nonzero(weight, axis=0), dates / contexts)
    carried = dates * 2 * lasting / (1 - lasting)
    users = np.maximum(among_users - visits, 0)
    variance, degrees_of_freedom = (
        contexts + carried + users,
        np.maximum(1 / (weight**2).sum(0) - 1, 1),
    )
    # Satterthwaite: the part that comes from many users is well known.
    unsure = (variance - users) ** 2 / degrees_of_freedom + users**2 / users_freedom
    return variance, np.where(unsure > 0, variance**2 / unsure, degrees_of_freedom)


def _within_visits(sums: Sums, weight: np.ndarray) -> np.ndarray:
    """What the variance gains as a visit, a user's requests in one context, is a single draw."""
    each = Mean.by_context(sums)
    independent = each.sum_of_squares / each.count**2 * each.count / (each.count - 1)
    return np.where(each.users > 1, weight**2 * (each.variance - independent), 0).sum(0)


def _persistence(deviation: np.ndarray, count: np.ndarray, share: np.ndarray) -> np.ndarray:
    """How the dates' own parts, which make that `share` of the scatter, correlate with the next.

    A short series gives a biased and unsure estimate. Too low a guess costs more than too high a
    one, so half a standard error is added; and only a long series may show none, or much.
    """
    seen = (deviation[1:] * deviation[:-1]).sum(0) / (deviation**2).sum(0)
    guess = seen + (1 + 3 * seen) / count + 0.5 / np.sqrt(count)
    least, most = np.minimum(2 / count, 0.25), np.minimum(count / (count + 9), 0.75)
    return np.clip(np.nan_to_num(guess / share), least, most)
