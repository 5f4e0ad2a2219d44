"""Values with a heavy tail, such as revenue: the users not seen, and the few who outweigh all."""

from dataclasses import replace

import numpy as np
from pydantic import BaseModel

from recsys.statistics.clusters import UserClusters
from recsys.statistics.panel import Panel, Sums
from recsys.text import percent

FEW_USERS, FEW_SHARE = 10, 0.01
MOST = 0.5
_USUAL_SPREAD, _MOST_SPREAD = 3, 5
"""Variances of the logarithms of users' sums."""


class Concentration(BaseModel, frozen=True):
    """What the largest few users make of a model's sum."""

    model: str
    metric: str
    few: int
    users: int
    share: float
    signed: bool
    """Some values are below 0, and count by their size."""

    def __str__(self) -> str:
        make = "makes" if self.few == 1 else "make"
        return (
            f"Just {self.few:,} of the {self.users:,} users {make} {percent(self.share)} of "
            f"the {self.metric} of {self.model}{', signs aside' * self.signed}."
        )


def with_unseen_users(panel: Panel, values: np.ndarray, width: float) -> Sums:
    """The sums for a mean. With no value but 0, only the `width` of the bounds limits the next."""
    sums = panel.sums(values)
    pooled = _unseen(panel.users, values, width)
    each = _unseen(panel.visits, values, pooled[:, :1]).reshape(2, *sums.count.shape)
    return replace(
        sums,
        each=sums.each._replace(unseen_down=each[0], unseen_up=each[1]),
        pooled=sums.pooled._replace(unseen_down=pooled[0], unseen_up=pooled[1]),
    )


def with_unseen_gaps(panel: Panel, gaps: np.ndarray) -> Sums:
    """The sums for a difference. The unseen user may favour either model."""
    sums, (down, up) = panel.sums(gaps, signs=True), _unseen(panel.users, gaps, 0)
    return replace(sums, pooled=sums.pooled._replace(unseen_down=down, unseen_up=up))


@np.errstate(divide="ignore", invalid="ignore")
def _unseen(
    clusters: UserClusters, values: np.ndarray, otherwise: np.ndarray | float
) -> np.ndarray:
    """For each segment, how far one more user could move its sum down, and up.

    Most samples lack the largest users, and so have too low a mean and too low a variance at once.
    The one imagined is a multiple of the largest seen. The multiple falls to 1 as more are seen,
    and grows with the ratio of mean to median that a log-normal law of their spread would have.
    Its constants are set by simulation. A segment with no value but 0 borrows the first one's.
    """
    present, values = 1.0 - np.isnan(values), np.nan_to_num(values)
    mean = clusters.total(values) / clusters.total(present)
    segment, (own, size) = clusters.draws(values != 0, values, present)
    segment, own, size = (one[own != 0] for one in (segment, own, size))
    logs = np.log(np.abs(own))
    draws, first, second = (np.bincount(segment, logs**power, len(mean)) for power in range(3))
    spread = np.minimum((second - first**2 / draws + 2 * _USUAL_SPREAD) / (draws + 1), _MOST_SPREAD)
    largest = np.maximum([mean, -mean], 0)
    for side, sign in zip(largest, (-1, 1), strict=True):
        np.maximum.at(side, segment, sign * (own - size * mean[segment]))
    unseen = largest * (1 + 6 * np.exp(spread / 2) / draws**0.7)
    return np.where(draws, unseen, unseen[:, :1] if draws[0] else otherwise)


def largest_few(user: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The rows of the 10 users with the largest sums, or of 1% of those who have any, if more."""
    sums = np.bincount(user, sizes)
    some = np.flatnonzero(sums)
    count = max(FEW_USERS, int(FEW_SHARE * len(some)))
    return np.isin(user, some[np.argsort(-sums[some], kind="stable")[:count]])


def make_most(few: np.ndarray, values: np.ndarray) -> bool:
    total = values.sum()
    return bool(total and values[few].sum() / total > MOST)


def concentration(
    panel: Panel, values: np.ndarray, model: str, metric: str
) -> Concentration | None:
    """None unless the largest few make most of the sum."""
    sizes, user = np.abs(np.nan_to_num(values)), panel.user
    if not make_most(few := largest_few(user, sizes), sizes):
        return None
    count, users = (len(np.unique(user[rows])) for rows in (few, ~np.isnan(values)))
    share, signed = sizes[few].sum() / sizes.sum(), bool((values < 0).any())
    return Concentration(
        model=model, metric=metric, few=count, users=users, share=share, signed=signed
    )
