"""How sure a mean over requests is, when all the requests of one user are one cluster."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

ROUNDING = 1e-12
"""A scatter below this share of the sum of squares is only rounding."""


class Spread(NamedTuple):
    """What the users of each segment add to the error of its mean."""

    users: np.ndarray
    """Distinct users who have a value."""
    effective: np.ndarray
    """As many users of equal weight would give as sure a mean (Kish's count)."""
    sum_of_squares: np.ndarray
    """The sum over users of the squared sum of their deviations from the segment's mean, or what
    stands for it where some weigh more than others."""
    skew: np.ndarray
    """Of the mean's error, as far as it comes from some users weighing more than others."""
    draws: np.ndarray
    """Those that are not 0. A draw is the sum of a user's requests, or a row of a home page."""
    squares: np.ndarray
    """Of the draws."""
    squared_draw_size: np.ndarray
    """The mean square of the number of rows in a draw."""
    unseen_down: np.ndarray
    unseen_up: np.ndarray
    """How far a user who was not seen could move the sum. 0 unless the tails are heavy."""

    @classmethod
    def even(
        cls, users: np.ndarray, sum_of_squares: np.ndarray, draws: np.ndarray, squares: np.ndarray
    ) -> "Spread":
        """Where nobody has two rows in a context, the calendar keeps users' weights close."""
        zero = np.zeros(users.shape)
        return cls(users, users, sum_of_squares, zero, draws, squares, zero + 1, zero, zero)


class UserClusters:
    """The users of each segment, weighed by their numbers of rows."""

    def __init__(self, rows: csr_array, members: csr_array, present: np.ndarray) -> None:
        """Of clusters × rows, segments × clusters, and 1 for each row that has a value."""
        self._rows, self._members, self._present = rows, members, present
        self._size = rows @ present
        self.users = members @ np.sign(self._size)
        self._count, self._squares = members @ self._size, members @ self._size**2

    def among(self, present: np.ndarray) -> "UserClusters":
        return UserClusters(self._rows, self._members, present)

    def total(self, values: np.ndarray) -> np.ndarray:
        return self._members @ (self._rows @ values)

    def draws(self, chosen: np.ndarray, *columns: np.ndarray) -> tuple[np.ndarray, list]:
        """For each segment's users who have a chosen row: the segment, and each column's sum."""
        kept = np.flatnonzero(self._rows @ chosen)
        pairs = self._members[:, kept].tocoo()
        return pairs.row, [(self._rows @ column)[kept[pairs.col]] for column in columns]

    def sum_of_squares(self, values: np.ndarray, mean: np.ndarray) -> np.ndarray:
        """The sum over users of the squared sum of their deviations from the segment's mean."""
        return self._scatter(self._members, self._squares, self._rows @ values, mean)

    @np.errstate(divide="ignore", invalid="ignore")
    def spread(self, values: np.ndarray) -> Spread:
        """The larger of two estimates counts, as each fails where the other holds."""
        members, count, users = self._members, self._count, self.users
        raw = self._rows @ values
        # Powers of values far from 0, such as years, would be lost to rounding.
        centred = (values - values.sum() / max(self._present.sum(), 1)) * self._present
        own, squares = self._rows @ centred, self._rows @ (centred * centred)
        mean = members @ own / count
        jackknife = self._scatter(*self._leveraged, own, mean) * ((users - 1) / users) ** 2
        alike = self._if_alike(own, squares, mean) * (users - 1) / users
        sum_of_squares = np.where(alike, np.maximum(jackknife, alike), 0)
        effective = count**2 / self._squares
        skew = self._skew(raw, own, mean, sum_of_squares) * (1 - effective / users)
        draws = members @ (raw != 0), members @ (raw * raw)
        zero = np.zeros(len(users))
        return Spread(
            users, effective, sum_of_squares, skew, *draws, self._squares / users, zero, zero
        )

    def _scatter(
        self, weights: csr_array, squares: np.ndarray, own: np.ndarray, mean: np.ndarray
    ) -> np.ndarray:
        return weights @ (own * own) - 2 * mean * (weights @ (own * self._size)) + mean**2 * squares

    @cached_property
    def _leveraged(self) -> tuple[csr_array, np.ndarray]:
        """A heavy user pulls the mean their way. These weights measure them against the others."""
        pairs = self._members.tocoo()
        count = self._count[pairs.row]
        weights = (count / (count - self._size[pairs.col])) ** 2
        matrix = csr_array((weights, (pairs.row, pairs.col)), pairs.shape)
        return matrix, matrix @ self._size**2

    def _if_alike(self, own: np.ndarray, squares: np.ndarray, mean: np.ndarray) -> np.ndarray:
        """The scatter to expect if any two requests of one user are equally correlated.

        Where few users ever hit, the heaviest often all miss, and then agree by chance. The many
        light ones still show how much users differ.
        """
        members, count, size = self._members, self._count, self._size
        total = members @ squares
        sum_of_squares = total - count * mean**2
        variance = np.where(sum_of_squares > ROUNDING * total, sum_of_squares / (count - 1), 0)
        several = size > 1
        rows = members @ (size * several)
        products = members @ ((own * own - squares) / np.maximum(size - 1, 1))
        covariance = (products - 2 * mean * (members @ (own * several))) / rows + mean**2
        covariance = np.clip(np.where(rows, covariance, 0), 0, variance)
        return count * variance + (self._squares - count) * covariance

    def _skew(
        self, raw: np.ndarray, own: np.ndarray, mean: np.ndarray, sum_of_squares: np.ndarray
    ) -> np.ndarray:
        """That seen or, if more, a gamma distribution's, as far as users' sums share one sign.

        A sample that lacks the rare heavy users with large sums also lacks their skew.
        """
        members, size, square = self._members, self._size, own * own
        cubes = members @ (square * own) - 3 * mean * (members @ (square * size))
        cubes += 3 * mean**2 * (members @ (own * size**2)) - mean**3 * (members @ (size**2 * size))
        seen = cubes / sum_of_squares**1.5
        gamma = 2 * np.sqrt(sum_of_squares) * (members @ raw) / (members @ np.abs(raw)) ** 2
        return np.nan_to_num(np.where(abs(seen) > abs(gamma), seen, gamma), posinf=0, neginf=0)
