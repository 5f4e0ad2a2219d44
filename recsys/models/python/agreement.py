"""Whether two answers to one request are the same, but for the rounding of floats."""

import numpy as np

ROUNDING = 1e-5
"""As a share of the largest score. BLAS adds in an order that depends on the batch."""
TIE = 4
"""This many equal scores are no accident, and whatever parts them decides a list."""
SWAPS = 0.04
"""The share of a list's items that may change places with a neighbour."""


def same_scores(one: np.ndarray, other: np.ndarray) -> bool:
    if np.array_equal(one, other):
        return True
    largest = np.abs(one[np.isfinite(one)]).max(initial=0)
    if not np.allclose(one, other, rtol=0, atol=ROUNDING * largest):
        return False
    order = np.argsort(one)
    tied, still = (row[order][TIE - 1 :] == row[order][: 1 - TIE] for row in (one, other))
    return bool(still[tied].all())


def same_list(one: np.ndarray, other: np.ndarray) -> bool:
    """Of scores that only give the order of the listed items, and are -inf for the rest."""
    listed = np.flatnonzero((one > -np.inf) | (other > -np.inf))
    first, second = (_places(row[listed]) for row in (one, other))
    moves = np.abs(first - second)
    return bool(moves.max(initial=0) <= 1 and moves.sum() <= SWAPS * len(listed))


def _places(scores: np.ndarray) -> np.ndarray:
    places = np.argsort(np.argsort(-scores, kind="stable"))
    return np.where(scores > -np.inf, places, np.count_nonzero(scores > -np.inf))
