"""The sample design says which context, user and segments each request of a run belongs to.

The requests of all the contexts are laid end to end as rows, and a metric is one value a row:

    row  context     user  segments              ndcg
    0    2021-07-01  ann   all, history=cold     0.0
    1    2021-07-01  bob   all, history=warm     0.5
    2    2021-07-08  ann   all, history=warm     NaN, which is no value

The design reduces such a column to sufficient statistics, from which intervals and tests follow.

A user's rows are one cluster. In the formulas, cluster i of a segment has n_i rows, whose values
sum to y_i. The segment has m clusters, N = Σ n_i rows and the mean μ = Σ y_i / N. The residual of
a cluster is y_i - n_i μ.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, vstack

from recsys.compute import grouping
from recsys.metrics.measure import EVERYONE
from recsys.statistics.pareto import Tail

ROUNDING = 1e-12
"""A sum of squared deviations below this share of the sum of squared values is only rounding."""


class ClusterMoments(NamedTuple):
    """These moments of a segment's clusters decide the error of its mean.

    All the arrays have one shape, whose last axis is the segments.
    """

    users: np.ndarray
    """This is m, the number of distinct users who have a value, in the shape (..., segments)."""
    effective_users: np.ndarray
    """Kish's effective number of users is N² / Σ n_i², in the shape (..., segments)."""
    sum_of_squares: np.ndarray
    """The squared residuals sum to this, in the shape (..., segments). Where users have several
    rows in a context, it holds the more cautious estimate of `UserClusters.moments`."""
    skewness: np.ndarray
    """Unequal cluster sizes give the mean's error this skewness, in the shape (..., segments)."""
    nonzero_units: np.ndarray
    """This many units are not 0, in the shape (..., segments). A unit is a cluster where users have
    several rows in a context, and else a single row."""
    unit_squares: np.ndarray
    """The squares of the units' values sum to this, in the shape (..., segments)."""
    mean_square_size: np.ndarray
    """The square of a unit's number of rows has this mean, in the shape (..., segments)."""
    allowance_down: np.ndarray
    """One more user could lower the sum by this much, in the metric's unit and the shape
    (..., segments). It is 0 unless the metric has a heavy tail."""
    allowance_up: np.ndarray
    """One more user could raise the sum by this much, in the shape (..., segments)."""

    @classmethod
    def balanced(
        cls, users: np.ndarray, sum_of_squares: np.ndarray, nonzero: np.ndarray, squares: np.ndarray
    ) -> "ClusterMoments":
        """Treat the clusters as equal in size, as nobody has two rows in one context."""
        zero = np.zeros(users.shape)
        return cls(users, users, sum_of_squares, zero, nonzero, squares, zero + 1, zero, zero)


class UserClusters:
    """The rows are grouped into clusters, and the clusters into segments.

    `rows` is a 0/1 matrix of clusters × rows, and `members` one of segments × clusters. `present`
    is 1 for each row that has a value. The methods take an array of shape (rows,) that is 0 in the
    other rows, and give a result for each segment.
    """

    def __init__(self, rows: csr_array, members: csr_array, present: np.ndarray) -> None:
        self._rows, self._members, self._present = rows, members, present
        self._size = rows @ present
        self.users = members @ np.sign(self._size)
        self._count, self._squared_sizes = members @ self._size, members @ self._size**2

    def among(self, present: np.ndarray) -> "UserClusters":
        """Give the same clusters, with a value only in the rows where `present` is 1."""
        return UserClusters(self._rows, self._members, present)

    def total(self, values: np.ndarray) -> np.ndarray:
        return self._members @ (self._rows @ values)

    def cluster_totals(self, chosen: np.ndarray, *columns: np.ndarray) -> tuple[np.ndarray, list]:
        """For each cluster with a chosen row in each segment, give the segment and column sums."""
        kept = np.flatnonzero(self._rows @ chosen)
        pairs = self._members[:, kept].tocoo()
        return pairs.row, [(self._rows @ column)[kept[pairs.col]] for column in columns]

    def sum_of_squares(self, values: np.ndarray, mean: np.ndarray) -> np.ndarray:
        """Compute Σ (y_i - n_i μ)²."""
        return self._residuals(self._members, self._squared_sizes, self._rows @ values, mean)

    @np.errstate(divide="ignore", invalid="ignore")
    def moments(self, values: np.ndarray) -> ClusterMoments:
        """Estimate the moments for clusters of unequal size.

        The sum of squares is the larger of the jackknife's and the exchangeable model's, as each
        fails where the other holds.
        """
        members, count, users = self._members, self._count, self.users
        raw = self._rows @ values
        # Powers of values far from 0, such as years, would be lost to rounding.
        centred = (values - values.sum() / max(self._present.sum(), 1)) * self._present
        totals, squares = self._rows @ centred, self._rows @ (centred * centred)
        mean = members @ totals / count
        jackknife = self._residuals(*self._jackknife, totals, mean) * ((users - 1) / users) ** 2
        exchangeable = self._exchangeable(totals, squares, mean) * (users - 1) / users
        sum_of_squares = np.where(exchangeable, np.maximum(jackknife, exchangeable), 0)
        effective = count**2 / self._squared_sizes
        skewness = self._skewness(raw, totals, mean, sum_of_squares) * (1 - effective / users)
        units = members @ (raw != 0), members @ (raw * raw), self._squared_sizes / users
        zero = np.zeros(len(users))
        return ClusterMoments(users, effective, sum_of_squares, skewness, *units, zero, zero)

    def _residuals(
        self, weights: csr_array, squared_sizes: np.ndarray, totals: np.ndarray, mean: np.ndarray
    ) -> np.ndarray:
        """Compute Σ w_i (y_i - n_i μ)², given Σ w_i n_i² as `squared_sizes`."""
        products = weights @ (totals * self._size)
        return weights @ (totals * totals) - 2 * mean * products + mean**2 * squared_sizes

    @cached_property
    def _jackknife(self) -> tuple[csr_array, np.ndarray]:
        """The weights w_i = (N / (N - n_i))² set each cluster against the mean of the others."""
        pairs = self._members.tocoo()
        count = self._count[pairs.row]
        weights = (count / (count - self._size[pairs.col])) ** 2
        matrix = csr_array((weights, (pairs.row, pairs.col)), pairs.shape)
        return matrix, matrix @ self._size**2

    def _exchangeable(
        self, totals: np.ndarray, squares: np.ndarray, mean: np.ndarray
    ) -> np.ndarray:
        """Compute N σ² + (Σ n_i² - N) c, where any two rows of a user have the covariance c.

        Where few users ever hit, the heaviest often all miss, and then agree by chance. The many
        light ones still show how much users differ.
        """
        members, count, size = self._members, self._count, self._size
        total = members @ squares
        sum_of_squares = total - count * mean**2
        variance = np.where(sum_of_squares > ROUNDING * total, sum_of_squares / (count - 1), 0)
        several = size > 1
        rows = members @ (size * several)
        products = members @ ((totals * totals - squares) / np.maximum(size - 1, 1))
        covariance = (products - 2 * mean * (members @ (totals * several))) / rows + mean**2
        covariance = np.clip(np.where(rows, covariance, 0), 0, variance)
        return count * variance + (self._squared_sizes - count) * covariance

    def _skewness(
        self, raw: np.ndarray, totals: np.ndarray, mean: np.ndarray, sum_of_squares: np.ndarray
    ) -> np.ndarray:
        """Take the residuals' skewness, or a gamma distribution's if that is larger.

        A sample that lacks the rare heavy users with large sums also lacks their skew. The gamma
        distribution's counts as far as the users' sums share one sign.
        """
        members, size, square = self._members, self._size, totals * totals
        cubes = members @ (square * totals) - 3 * mean * (members @ (square * size))
        size_cubes = members @ (size**2 * size)
        cubes += 3 * mean**2 * (members @ (totals * size**2)) - mean**3 * size_cubes
        seen = cubes / sum_of_squares**1.5
        gamma = 2 * np.sqrt(sum_of_squares) * (members @ raw) / (members @ np.abs(raw)) ** 2
        return np.nan_to_num(np.where(abs(seen) > abs(gamma), seen, gamma), posinf=0, neginf=0)


@dataclass(frozen=True, eq=False)
class SufficientStatistics:
    """These sums describe one column of values in each context and segment.

    `stack` joins several columns, along a new axis before the last one of every array.
    """

    count: np.ndarray
    """This many rows have a value, in the shape (contexts, segments)."""
    total: np.ndarray
    """The values sum to this, in the metric's unit and the shape (contexts, segments)."""
    squares: np.ndarray
    """The squared values sum to this, in the shape (contexts, segments)."""
    positive: np.ndarray
    """This many values are above 0, in the shape (contexts, segments)."""
    negative: np.ndarray
    """This many values are below 0, in the shape (contexts, segments)."""
    minimum: np.ndarray
    """This is the least value of any segment, in the shape (contexts, 1)."""
    maximum: np.ndarray
    """This is the greatest value of any segment, in the shape (contexts, 1)."""
    by_context: ClusterMoments
    """A cluster is a user's rows in one context, and the shape is (contexts, segments)."""
    pooled: ClusterMoments
    """A cluster is a user's rows in all the contexts, and the shape is (segments,)."""

    @classmethod
    def stack(cls, columns: list["SufficientStatistics"]) -> "SufficientStatistics":
        *plain, by_context, pooled = zip(*(vars(one).values() for one in columns), strict=True)
        moments = (
            ClusterMoments(*map(_stack, zip(*one, strict=True))) for one in (by_context, pooled)
        )
        return cls(*map(_stack, plain), *moments)  # type: ignore[arg-type]


class SampleDesign:
    """The design has a row for each request of each context, clustered by user.

    For each context, `users` gives the requests' user ids, and `segments` a table with a column
    for each grouping, such as `history`. A user's rows may lie in different segments.
    """

    contexts: list[str]
    sizes: list[int]
    """Each context has this many rows."""
    segments: list[str]
    """The segments have these names, such as `history=warm`. The first is `EVERYONE`."""
    user: np.ndarray
    """Each row belongs to the user with this number, in the shape (rows,)."""
    tail: Tail | None
    """The gains of all the rows' truth items have this tail, if they are known."""

    def __init__(
        self,
        users: dict[str, pd.Series],
        segments: dict[str, pd.DataFrame],
        tail: Tail | None = None,
    ) -> None:
        self.tail = tail
        self.contexts, self.sizes = list(users), [len(ids) for ids in users.values()]
        self._starts = np.cumsum([0, *self.sizes[:-1]])
        self.segments, self._codes = _segment_codes([segments[context] for context in users])
        context, count = np.repeat(np.arange(len(users)), self.sizes), len(self.segments)
        self._pattern, self._cells = _cells(context, self._codes, count)
        self._count = self._by_cell(np.ones(len(context)))
        self.user = pd.factorize(pd.concat(users.values()))[0]
        self.user_clusters = _clusters(self.user, self._codes, count)
        parts = np.split(self.user, self._starts[1:])
        self._balanced = all(np.bincount(one).max(initial=0) <= 1 for one in parts)

    @classmethod
    def without_segments(
        cls, users: dict[str, pd.Series], tail: Tail | None = None
    ) -> "SampleDesign":
        nothing = {name: pd.DataFrame(index=range(len(ids))) for name, ids in users.items()}
        return cls(users, nothing, tail)

    @cached_property
    def context_clusters(self) -> UserClusters:
        """A cluster is a user's rows in one context. Results are flat (contexts × segments)."""
        contexts, count = len(self.contexts), len(self.segments)
        context = np.repeat(np.arange(contexts), self.sizes)
        cells = [np.where(code < 0, -1, context * count + code) for code in self._codes]
        return _clusters(pd.factorize(self.user * contexts + context)[0], cells, contexts * count)

    def unsegmented(self) -> "SampleDesign":
        """Give the same rows with no segments, which are quicker to sum over."""
        parts = map(pd.Series, np.split(self.user, self._starts[1:]))
        return SampleDesign.without_segments(
            dict(zip(self.contexts, parts, strict=True)), self.tail
        )

    def rows_of(self, segment: int) -> np.ndarray:
        return np.flatnonzero(np.any([code == segment for code in self._codes], axis=0))

    def sums(self, values: np.ndarray, signs: bool = False) -> SufficientStatistics:
        """Sum a column of shape (rows,). `positive` and `negative` are 0 without `signs`."""
        least, most = (edge.reduceat(values, self._starts)[:, None] for edge in (np.fmin, np.fmax))
        count, users = self._count, self.user_clusters
        in_context = None if self._balanced else self.context_clusters
        if (missing := np.isnan(values)).any():
            present, values = 1.0 - missing, np.where(missing, 0, values)
            count, users = self._by_cell(present), users.among(present)
            in_context = in_context and in_context.among(present)
        total, squares = self._by_cell(values), self._by_cell(values * values)
        positive = negative = np.zeros_like(total)
        if signs:
            positive, negative = self._by_cell(values > 0), self._by_cell(values < 0)
        if in_context:
            each = ClusterMoments(*(one.reshape(count.shape) for one in in_context.moments(values)))
            pooled = users.moments(values)
        else:
            nonzero, within = positive + negative, squares - total * (total / np.maximum(count, 1))
            each = ClusterMoments.balanced(count, within, nonzero, squares)
            between = users.sum_of_squares(values, total.sum(0) / np.maximum(count.sum(0), 1))
            pooled = ClusterMoments.balanced(users.users, between, nonzero.sum(0), squares.sum(0))
        return SufficientStatistics(
            count, total, squares, positive, negative, least, most, each, pooled
        )

    def _by_cell(self, values: np.ndarray) -> np.ndarray:
        """Sum a column into the shape (contexts, segments)."""
        by_pattern = grouping.sums(self._pattern, values, self._cells.shape[1])
        return (self._cells @ by_pattern).reshape(len(self.contexts), -1)


def _stack(columns: tuple[np.ndarray, ...]) -> np.ndarray:
    return np.stack(columns, -2)


def _segment_codes(tables: list[pd.DataFrame]) -> tuple[list[str], list[np.ndarray]]:
    """Give the segments' names and, for each grouping, the number of each row's segment or -1."""
    names, codes = [EVERYONE], [np.zeros(sum(map(len, tables)), np.int64)]
    for name in dict.fromkeys(column for table in tables for column in table):
        parts = [table.reindex(columns=[name])[name].astype("category").cat for table in tables]
        labels = pd.Index(list(dict.fromkeys(one for part in parts for one in part.categories)))
        numbers = [np.r_[labels.get_indexer(part.categories) + len(names), -1] for part in parts]
        codes.append(
            np.concatenate([n[part.codes] for n, part in zip(numbers, parts, strict=True)])
        )
        names += [f"{name}={label}" for label in labels]
    return names, codes


def _cells(
    context: np.ndarray, codes: list[np.ndarray], count: int
) -> tuple[np.ndarray, csr_array]:
    """Give each row's pattern, and the matrix that adds the patterns up into cells.

    Rows that agree in their context and in all their segments share a pattern. A cell is one
    segment of one context.
    """
    pattern = context
    for code in codes:
        pattern = pd.factorize(pattern * (count + 1) + code + 1)[0]
    example = _examples(pattern)
    cell = [np.where(code < 0, -1, context * count + code)[example] for code in codes]
    return pattern, _indicator(cell, (context[-1] + 1) * count)


def _clusters(user: np.ndarray, codes: list[np.ndarray], count: int) -> UserClusters:
    """Make a cluster of each user's rows in each segment.

    Most users stay in their segments, and then one cluster serves for every grouping.
    """
    example = _examples(user)
    whole, clusters, members = [], [], []
    for code in codes:
        moves = np.bincount(user, code != code[example][user]) > 0
        whole.append(np.where(moves, -1, code[example]))
        rows, cluster = np.flatnonzero(moves[user] & (code >= 0)), np.full(len(user), -1)
        cluster[rows], keys = pd.factorize(user[rows] * count + code[rows])
        clusters.append(_indicator([cluster], len(keys)))
        members.append(_indicator([keys % count], count).T)
    by_user, in_segment = _indicator([user], len(example)), _indicator(whole, count).T
    matrices = vstack([by_user, *clusters]).tocsc(), vstack([in_segment, *members]).T.tocsr()
    return UserClusters(*matrices, np.ones(len(user)))


def _examples(group: np.ndarray) -> np.ndarray:
    """Pick one row of each group."""
    rows = np.empty(group.max() + 1, np.int64)
    rows[group] = np.arange(len(group))
    return rows


def _indicator(codes: list[np.ndarray], count: int) -> csr_array:
    """Make a matrix of groups × rows, with 1 where any of the codes puts the row in the group."""
    group, row = np.concatenate(codes), np.tile(np.arange(len(codes[0])), len(codes))
    known = group >= 0
    return csr_array((np.ones(known.sum()), (group[known], row[known])), (count, len(codes[0])))
