"""This module estimates and tests a ratio of two sums, such as the likes among the judged items."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from recsys.metrics.registry import FEWEST_COUNTED
from recsys.statistics.design import SampleDesign, UserClusters
from recsys.statistics.intervals import MeanEstimate
from recsys.statistics.paired import SamplingError, both_tests, error_among_dates


@dataclass(frozen=True, eq=False)
class Ratio:
    """Each request adds a count to the numerator and a count to the denominator."""

    part: np.ndarray
    """The numerator counts some of the denominator's items, in the shape (rows,)."""
    whole: np.ndarray
    """The denominator counts items, in the shape (rows,)."""


@dataclass(frozen=True, eq=False)
class _ClusterTotals:
    """The arrays have an entry for each cluster of each segment, with the cluster's own sums."""

    segment: np.ndarray
    part: np.ndarray
    whole: np.ndarray
    segment_count: int

    @classmethod
    def of(cls, clusters: UserClusters, *ratios: Ratio) -> list["_ClusterTotals"]:
        """Sum each ratio by cluster. All the results have the same entries."""
        columns = [column for one in ratios for column in (one.part, one.whole)]
        segment, sums = clusters.cluster_totals(np.sum(columns[1::2], 0) > 0, *columns)
        pairs = zip(sums[::2], sums[1::2], strict=True)
        return [cls(segment, *pair, len(clusters.users)) for pair in pairs]

    def sum(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.segment, values, self.segment_count).astype(float)

    @cached_property
    def count(self) -> np.ndarray:
        return self.sum(self.whole)

    @cached_property
    def value(self) -> np.ndarray:
        return self.sum(self.part) / self.count

    @cached_property
    def influence(self) -> np.ndarray:
        """The ratio is this much higher than it would be without each cluster (the jackknife)."""
        rest = self.count[self.segment] - self.whole
        return (self.part - self.value[self.segment] * self.whole) / np.maximum(rest, 1)

    @cached_property
    def mean(self) -> MeanEstimate:
        """The ratio is a mean over the items counted, with at least the binomial variance."""
        value, count, zero = self.value, self.count, np.zeros(self.segment_count)
        users, effective = self.sum(self.whole > 0), count**2 / self.sum(self.whole**2)
        squares = count * value * (1 - value)
        variance = np.maximum(self.sum(self.influence**2), squares / count**2)
        # Rare heavy users, who hold most of the rarer outcome, skew it as a beta distribution is.
        skew = 2 * np.sqrt(variance) * (1 / value - 1 / (1 - value)) * (1 - effective / users)
        value, skew = np.where(count >= FEWEST_COUNTED, value, np.nan), np.nan_to_num(skew)
        return MeanEstimate(value, count, users, effective, squares, variance, skew, (zero, zero))


@np.errstate(divide="ignore", invalid="ignore")
def ratio_mean(clusters: UserClusters, ratio: Ratio) -> MeanEstimate:
    """Estimate the ratio in each segment. It has no value where too few items are counted."""
    return _ClusterTotals.of(clusters, ratio)[0].mean


@np.errstate(divide="ignore", invalid="ignore")
def ratio_test(
    design: SampleDesign, ours: Ratio, theirs: Ratio, dated: bool
) -> dict[str, np.ndarray]:
    """Test two ratios, as `paired_test` does two means. `users` is 0 where one has no value."""
    clusters = design.user_clusters
    a, b = _ClusterTotals.of(clusters, ours, theirs)
    difference, variance = a.mean.value - b.mean.value, a.sum((a.influence - b.influence) ** 2)
    # A pseudo-user on each side goes the other way, in case nearly all agree by chance.
    pseudo = sum(1 / (one.mean.users * one.mean.effective_users) for one in (a, b))
    degrees = np.minimum(a.mean.degrees_of_freedom, b.mean.degrees_of_freedom)
    weight, residual, within = _by_context(design, (ours, theirs), (a, b))
    of_users = SamplingError(variance + pseudo, degrees)
    of_dates = error_among_dates(weight, residual, within, variance, degrees)
    users, contexts = np.minimum(a.mean.users, b.mean.users), np.count_nonzero(weight, axis=0)
    gap, judged = ours.part / ours.whole - theirs.part / theirs.whole, ours.whole + theirs.whole > 0
    above, below, rows = (
        clusters.total(1.0 * one).astype(int) for one in (gap > 0, gap < 0, judged)
    )
    return both_tests(difference, of_users, of_dates, users, contexts, dated) | {
        "effect_size": np.full(len(difference), np.nan),
        "above": above,
        "below": below,
        "users": rows * ~np.isnan(difference),
        "distinct_users": np.bincount(a.segment, minlength=a.segment_count),
        "contexts": contexts,
    }


def _by_context(
    design: SampleDesign, ratios: tuple[Ratio, Ratio], pooled: tuple[_ClusterTotals, _ClusterTotals]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Linearise the difference into `weight`, `residual` and `within` of `error_among_dates`."""
    each, shape = _ClusterTotals.of(design.context_clusters, *ratios), (len(design.contexts), -1)
    segment = each[0].segment % len(design.segments)
    pairs = list(zip(each, pooled, strict=True))
    ours, theirs = ((e.part - p.value[segment] * e.whole) / p.count[segment] for e, p in pairs)
    weight = np.mean([e.count.reshape(shape) / p.count for e, p in pairs], axis=0)
    residual, squares = (each[0].sum((ours - theirs) ** n).reshape(shape) for n in (1, 2))
    return weight, residual, squares.sum(0)
