"""This module estimates the error of a mean over requests, with each user's requests as a cluster.

In the formulas, cluster i of a segment has n_i rows, whose values sum to y_i. The segment has
m clusters, N = Σ n_i rows and the mean μ = Σ y_i / N. The residual of a cluster is y_i - n_i μ.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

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
