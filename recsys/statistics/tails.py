"""Values with a heavy tail, such as revenue, need two more precautions.

An interval makes an allowance for one more user, who is larger than any in the sample, by as much
as a fitted `Tail` suggests. And a run says when its largest few users make most of a sum.
"""

from dataclasses import replace

import numpy as np
from pydantic import BaseModel

from recsys.metrics.registry import Metric
from recsys.statistics.design import SampleDesign, SufficientStatistics, UserClusters
from recsys.statistics.pareto import Tail

FEW_USERS, FEW_SHARE = 10, 0.01
MAJORITY = 0.5
_PRIOR_LOG_VARIANCE, _MOST_LOG_VARIANCE = 3, 5
"""The variance of the logarithms of users' sums has this prior and this cap."""


def tail_of(design: SampleDesign, metric: Metric, *values: np.ndarray) -> Tail:
    """Fit the tail of `value` to all the purchases, hit or not, and any other to the values."""
    of_purchases = metric.name.partition("@")[0] == "value"
    return design.tail if of_purchases and design.tail else Tail.of(values)


class Concentration(BaseModel, frozen=True):
    """The largest `few` of the `users` make this `share` of a model's sum of a metric."""

    model: str
    metric: str
    few: int
    users: int
    share: float
    signed: bool
    """Some values are below 0, and count by their size."""


def heavy_tailed_sums(
    design: SampleDesign, values: np.ndarray, metric: Metric
) -> SufficientStatistics:
    """Sum for a mean. If every value is 0, the allowance is the width of the metric's bounds."""
    sums, tail = design.sums(values), tail_of(design, metric, values)
    tails = [tail if (sign * values > 0).any() else Tail() for sign in (-1, 1)]
    pooled = _allowance(design.user_clusters, values, tails, metric.width)
    each = _allowance(design.context_clusters, values, tails, pooled[:, :1])
    each = each.reshape(2, *sums.count.shape)
    return replace(
        sums,
        by_context=sums.by_context._replace(allowance_down=each[0], allowance_up=each[1]),
        pooled=sums.pooled._replace(allowance_down=pooled[0], allowance_up=pooled[1]),
    )


def heavy_tailed_paired_sums(
    design: SampleDesign, gaps: np.ndarray, tail: Tail
) -> SufficientStatistics:
    """Sum for a paired test. The one more user may favour either model."""
    sums = design.sums(gaps, signs=True)
    down, up = _allowance(design.user_clusters, gaps, [tail, tail], 0)
    return replace(sums, pooled=sums.pooled._replace(allowance_down=down, allowance_up=up))


@np.errstate(divide="ignore", invalid="ignore")
def _allowance(
    clusters: UserClusters, values: np.ndarray, tails: list[Tail], otherwise: np.ndarray | float
) -> np.ndarray:
    """Say how far one more user could move each sum down and up, in the shape (2, segments).

    Most samples lack the largest users, and so have too low a mean and too low a variance at once.
    The pseudo-user is a multiple of the largest residual. The multiple falls to 1 as more users are
    seen, and grows with the ratio of mean to median that a log-normal law of their sums would have.
    Its constants are set by simulation. It is at least what that side's tail leaves unseen.
    A segment with no value but 0 borrows the first one's.
    """
    present, values = 1.0 - np.isnan(values), np.nan_to_num(values)
    mean = clusters.total(values) / clusters.total(present)
    segment, (totals, size) = clusters.cluster_totals(values != 0, values, present)
    segment, totals, size = (one[totals != 0] for one in (segment, totals, size))
    logs = np.log(np.abs(totals))
    users, first, second = (np.bincount(segment, logs**power, len(mean)) for power in range(3))
    log_variance = (second - first**2 / users + 2 * _PRIOR_LOG_VARIANCE) / (users + 1)
    mean_to_median = np.exp(np.minimum(log_variance, _MOST_LOG_VARIANCE) / 2)
    largest = np.maximum([mean, -mean], 0)
    for side, sign in zip(largest, (-1, 1), strict=True):
        np.maximum.at(side, segment, sign * (totals - size * mean[segment]))
    opposite = np.maximum(largest[::-1] - np.exp(first / users), 0)
    unseen = [tail.unseen(users, largest[at], opposite[at]) for at, tail in enumerate(tails)]
    allowance = np.maximum(largest * (1 + 6 * mean_to_median / users**0.7), unseen)
    return np.where(users, allowance, allowance[:, :1] if users[0] else otherwise)


def largest_few(user: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Mark the rows of the 10 users with the largest sums, or of 1% of those with any, if more."""
    sums = np.bincount(user, sizes)
    some = np.flatnonzero(sums)
    count = max(FEW_USERS, int(FEW_SHARE * len(some)))
    return np.isin(user, some[np.argsort(-sums[some], kind="stable")[:count]])


def dominates(few: np.ndarray, values: np.ndarray) -> bool:
    """Tell whether the marked rows make over half of the sum."""
    total = values.sum()
    return bool(total and values[few].sum() / total > MAJORITY)


def concentration(
    design: SampleDesign, values: np.ndarray, model: str, metric: str
) -> Concentration | None:
    """Measure the share of the largest few users, if it is over half."""
    sizes, user = np.abs(np.nan_to_num(values)), design.user
    if not dominates(few := largest_few(user, sizes), sizes):
        return None
    count, users = (len(np.unique(user[rows])) for rows in (few, ~np.isnan(values)))
    share, signed = sizes[few].sum() / sizes.sum(), bool((values < 0).any())
    return Concentration(
        model=model, metric=metric, few=count, users=users, share=share, signed=signed
    )
