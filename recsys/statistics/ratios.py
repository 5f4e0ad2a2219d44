"""Ratios of two sums over users, such as the likes among the judged items of all the lists."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from recsys.metrics.registry import FEWEST_COUNTED
from recsys.statistics.clusters import UserClusters
from recsys.statistics.intervals import Mean
from recsys.statistics.paired import among_users_and_dates, over_dates
from recsys.statistics.panel import Panel


@dataclass(frozen=True, eq=False)
class Ratio:
    """Two counts for each row of a panel, of which the first is a part of the second."""

    part: np.ndarray
    whole: np.ndarray


@dataclass(frozen=True, eq=False)
class _Draws:
    """An entry for each user of each segment, with their own sums."""

    segment: np.ndarray
    part: np.ndarray
    whole: np.ndarray
    segments: int

    @classmethod
    def of(cls, clusters: UserClusters, *ratios: Ratio) -> list["_Draws"]:
        """The entries are the same for all the ratios."""
        columns = [column for one in ratios for column in (one.part, one.whole)]
        segment, sums = clusters.draws(np.sum(columns[1::2], 0) > 0, *columns)
        pairs = zip(sums[::2], sums[1::2], strict=True)
        return [cls(segment, *pair, len(clusters.users)) for pair in pairs]

    def sum(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.segment, values, self.segments).astype(float)

    @cached_property
    def count(self) -> np.ndarray:
        return self.sum(self.whole)

    @cached_property
    def value(self) -> np.ndarray:
        return self.sum(self.part) / self.count

    @cached_property
    def pull(self) -> np.ndarray:
        """How far the ratio would move without each user: the jackknife's deviation."""
        rest = self.count[self.segment] - self.whole
        return (self.part - self.value[self.segment] * self.whole) / np.maximum(rest, 1)

    @cached_property
    def mean(self) -> Mean:
        """As a mean over the items counted, whose variance is at least that of coin tosses."""
        value, count, zero = self.value, self.count, np.zeros(self.segments)
        users, effective = self.sum(self.whole > 0), count**2 / self.sum(self.whole**2)
        sum_of_squares = count * value * (1 - value)
        variance = np.maximum(self.sum(self.pull**2), sum_of_squares / count**2)
        # Rare heavy users, who hold most of the rarer outcome, skew it as a beta distribution is.
        skew = 2 * np.sqrt(variance) * (1 / value - 1 / (1 - value)) * (1 - effective / users)
        skew = np.nan_to_num(skew)
        shown = np.where(count >= FEWEST_COUNTED, value, np.nan)
        return Mean(shown, count, users, effective, sum_of_squares, variance, skew, (zero, zero))


@np.errstate(divide="ignore", invalid="ignore")
def ratio_mean(clusters: UserClusters, ratio: Ratio) -> Mean:
    """For each segment of the clusters. It has no value if too few items are counted."""
    return _Draws.of(clusters, ratio)[0].mean


@np.errstate(divide="ignore", invalid="ignore")
def ratio_test(panel: Panel, ours: Ratio, theirs: Ratio, dated: bool) -> dict[str, np.ndarray]:
    """As `paired_test`, for each segment. `users` is 0 where either ratio has no value."""
    a, b = _Draws.of(panel.users, ours, theirs)
    value, users = a.mean.value - b.mean.value, a.sum(np.ones(len(a.segment)))
    among_users = a.sum((a.pull - b.pull) ** 2)
    # One imagined user on each side goes the other way, in case nearly all agree by chance.
    imagined = sum(1 / (one.mean.users * one.mean.effective) for one in (a, b))
    degrees_of_freedom = np.minimum(a.mean.degrees_of_freedom, b.mean.degrees_of_freedom)
    weight, deviation, visits = _by_context(panel, (ours, theirs), (a, b))
    contexts = np.count_nonzero(weight, axis=0)
    tested = among_users_and_dates(
        value,
        (among_users + imagined, degrees_of_freedom),
        over_dates(weight, deviation, visits, among_users, degrees_of_freedom),
        np.minimum(a.mean.users, b.mean.users),
        contexts,
        dated,
    )
    gap = ours.part / ours.whole - theirs.part / theirs.whole
    above, below, rows = (
        panel.users.total(1.0 * one) for one in (gap > 0, gap < 0, ours.whole + theirs.whole > 0)
    )
    counts = {"above": above, "below": below, "users": rows * ~np.isnan(value)}
    counts |= {"distinct_users": users, "contexts": contexts}
    tested["effect_size"] = np.full(len(value), np.nan)
    return tested | {name: count.astype(int) for name, count in counts.items()}


def _by_context(
    panel: Panel, ratios: tuple[Ratio, Ratio], pooled: tuple[_Draws, _Draws]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each context's weight and its part of the difference's error, and the visits' variance."""
    visits, shape = _Draws.of(panel.visits, *ratios), (len(panel.contexts), -1)
    segment = visits[0].segment % len(panel.segments)
    pairs = list(zip(visits, pooled, strict=True))
    ours, theirs = ((v.part - p.value[segment] * v.whole) / p.count[segment] for v, p in pairs)
    weight = np.mean([v.count.reshape(shape) / p.count for v, p in pairs], axis=0)
    deviation, squares = (visits[0].sum((ours - theirs) ** n).reshape(shape) for n in (1, 2))
    return weight, deviation, squares.sum(0)
