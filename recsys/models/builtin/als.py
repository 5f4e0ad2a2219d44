"""The model `als` factorises the likes by alternating least squares."""

from collections.abc import Callable
from functools import cache
from typing import Annotated, Literal

import numpy as np
from pydantic import Field
from scipy.sparse import csr_array

from recsys.compute.dense import Dense
from recsys.compute.hashing import uniform
from recsys.compute.kernel import vector_kernel
from recsys.compute.lanes import (
    Lanes,
    Row,
    dot,
    lanes_for,
    load,
    padded_rows,
    plus_times,
    prefetch,
    store,
)
from recsys.compute.sparse import Parts, from_rows, parts
from recsys.compute.threads import in_blocks, one_blas_thread
from recsys.models.model import Collaborative, Search
from recsys.models.scorers import Factors
from recsys.ranking.scorer import Scorer
from recsys.training.data import Training
from recsys.training.user_history import UserHistory

STEPS, STEPS_FROM_ZERO = 2, 8
"""Conjugate gradients take this many steps in an epoch, and for a request's vector."""
PRECISE_EPOCHS = 5
"""Before this many last epochs the other side is still far from settled, so one step is enough."""
AHEAD = 12
"""A row starts to load this many likes ahead."""


class Als(Collaborative):
    """Implicit matrix factorisation, with regularisation scaled by frequency (Rendle et al., 2022).

    It minimises the squared distance of liked pairs' scores from 1, plus `unobserved_weight` times
    the square of every score, plus each vector's squared norm times `regularisation` × (its likes +
    `unobserved_weight` × the number of vectors on the other side).
    """

    name: Literal["als"] = "als"
    factors: Annotated[int, Search(16, 256, log=True)] = Field(64, ge=1, le=2048)
    """The length of each user's and item's vector."""
    epochs: int = Field(10, ge=1, le=1000)
    """Passes over the likes."""
    regularisation: Annotated[float, Search(1e-4, 0.1, log=True)] = Field(2e-3, gt=0, le=1000)
    """Higher values keep the vectors shorter."""
    unobserved_weight: Annotated[float, Search(0.01, 2, log=True)] = Field(0.1, gt=0, le=1000)
    """How hard every score is pulled to 0, where a like is pulled to 1 with weight 1."""
    seed: int = Field(0, ge=0, lt=2**32)
    """The seed of the starting vectors."""

    def fit(self, past: Training) -> Scorer:
        unit = past.within(self.period).mean_weight
        likes = self._likes_in(unit, past)
        starts = likes.indptr[: past.known_users + 1]
        by_user = from_rows(starts, likes.indices, likes.data, past.item_count)
        by_item = by_user.T.tocsr()
        users = padded_rows(past.user_count, self.factors)
        items = padded_rows(past.item_count, self.factors)
        draws = uniform(past.item_hashes, np.arange(self.factors, dtype=np.uint64), self.seed)
        items[:, : self.factors] = (draws - 0.5) * np.float32(0.3 / np.sqrt(self.factors))
        items[np.diff(by_item.indptr) == 0] = 0
        known = users[: past.known_users]
        liked_items = int(np.count_nonzero(np.diff(by_item.indptr)))
        active_users = int(np.count_nonzero(np.diff(by_user.indptr)))
        user_penalty = self._penalty(by_user, liked_items)
        item_penalty = self._penalty(by_item, active_users)
        with one_blas_thread():
            for epoch in range(self.epochs):
                steps = STEPS if epoch >= self.epochs - PRECISE_EPOCHS else 1
                self._improve(known, items, parts(by_user), user_penalty, steps)
                self._improve(items, known, parts(by_item), item_penalty, steps)
        solve = self._solver(items, liked_items, unit)
        return Factors(solve, users[:, : self.factors], items[:, : self.factors])

    def _likes_in(self, unit: float, known: UserHistory) -> csr_array:
        likes = self.likes(known)
        return likes if unit == 1 else likes * np.float32(1 / unit)

    def _solver(
        self, items: np.ndarray, liked_items: int, unit: float
    ) -> Callable[[UserHistory], np.ndarray]:
        """Give a function that finds each request's vector, against the fitted items."""

        @cache
        def rotated() -> tuple[np.ndarray, np.ndarray, Dense]:
            diagonal, rotation = self._axes(items)
            return Dense(rotation).after(items), diagonal, Dense(rotation[: self.factors].T)

        def solve(known: UserHistory) -> np.ndarray:
            (fixed, diagonal, back), likes = rotated(), self._likes_in(unit, known)
            vectors = padded_rows(known.user_count, self.factors)
            system = fixed, parts(likes), self._penalty(likes, liked_items), diagonal
            room = padded_rows(4, self.factors), lanes_for(self.factors)
            _solve(vectors, *system, 0, len(vectors), STEPS_FROM_ZERO, *room)
            return back.after(vectors)

        return solve

    def _penalty(self, likes: csr_array, others: int) -> np.ndarray:
        frequency = likes.sum(axis=1) + self.unobserved_weight * others
        return (self.regularisation * frequency).astype(np.float32)

    def _axes(self, fixed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Diagonalise the term for all pairs: give the diagonal, and the rotation to its axes."""
        grams = in_blocks(lambda a, b: fixed[a:b].T @ fixed[a:b], len(fixed), 8192)
        size, padding = self.factors, (0, fixed.shape[1] - self.factors)
        gram = np.stack(grams)[:, :size, :size].sum(axis=0, dtype=np.float64)
        spread, axes = np.linalg.eigh(gram)
        diagonal = np.pad(self.unobserved_weight * spread.clip(0), padding)
        return diagonal.astype(np.float32), np.pad(axes, padding).astype(np.float32)

    def _improve(
        self, vectors: np.ndarray, fixed: np.ndarray, likes: Parts, penalty: np.ndarray, steps: int
    ) -> None:
        """Rotate both sides to those axes, and solve."""
        diagonal, axes = self._axes(fixed)
        rotation = Dense(axes)

        def rotate_fixed(start: int, stop: int) -> None:
            fixed[start:stop] = rotation.after(fixed[start:stop])

        def solve(start: int, stop: int) -> None:
            vectors[start:stop] = rotation.after(vectors[start:stop])
            room = padded_rows(4, self.factors), lanes_for(self.factors)
            _solve(vectors, fixed, likes, penalty, diagonal, start, stop, steps, *room)

        in_blocks(rotate_fixed, len(fixed), 2048)
        in_blocks(solve, len(vectors), 1024)


@vector_kernel
def _solve(
    vectors: np.ndarray,
    fixed: np.ndarray,
    likes: Parts,
    penalty: np.ndarray,
    diagonal: np.ndarray,
    start: int,
    stop: int,
    steps: int,
    scratch: np.ndarray,
    lanes: Lanes,
) -> None:
    """Take a few steps of conjugate gradients for each vector, preconditioned by the diagonal."""
    residual, direction, image, scale = scratch[0], scratch[1], scratch[2], scratch[3]
    for row in range(start, stop):
        liked = slice(likes[0][row], likes[0][row + 1])
        others, weights, vector = likes[1][liked], likes[2][liked], vectors[row]
        if len(others) == 0:
            continue
        for at in range(len(vector)):
            scale[at], direction[at] = diagonal[at] + penalty[row], 0
        _apply(vector, np.float32(1), fixed, others, weights, scale, residual, lanes)
        previous = np.float32(1)
        for step in range(steps):
            size = np.float32(0)
            for at in range(len(vector)):
                size += residual[at] * residual[at] / scale[at]
            if size < 1e-20:
                break
            for at in range(len(vector)):
                direction[at] = residual[at] / scale[at] + size / previous * direction[at]
            if step < steps - 1:
                _apply(direction, np.float32(0), fixed, others, weights, scale, image, lanes)
                curvature: np.float32 = dot(load(direction, lanes), load(image, lanes))
            else:  # No step follows that would need the image and the residual.
                curvature = _curvature(direction, fixed, others, weights, scale, lanes)
            length, previous = size / curvature, size
            for at in range(len(vector)):
                vector[at] -= length * direction[at]
                residual[at] -= length * image[at]


@vector_kernel
def _apply(
    vector: np.ndarray,
    target: np.float32,
    fixed: np.ndarray,
    others: np.ndarray,
    weights: np.ndarray,
    scale: np.ndarray,
    result: np.ndarray,
    lanes: Lanes,
) -> None:
    """Write the loss's gradient at `vector` or, with a target of 0, its Hessian times `vector`."""
    for at in range(len(vector)):
        result[at] = scale[at] * vector[at]
    own: Row = load(vector, lanes)
    total: Row = load(result, lanes)
    last = len(others) - 1
    for like in range(len(others)):
        prefetch(fixed[np.uint32(others[min(like + AHEAD, last)])], lanes)
        other = load(fixed[np.uint32(others[like])], lanes)
        total = plus_times(total, weights[like] * (dot(other, own) - target), other)
    store(total, result)


@vector_kernel
def _curvature(
    direction: np.ndarray,
    fixed: np.ndarray,
    others: np.ndarray,
    weights: np.ndarray,
    scale: np.ndarray,
    lanes: Lanes,
) -> np.float32:
    """Give `direction @ Hessian @ direction`, in half the time that `_apply` takes."""
    total, last = np.float32(0), len(others) - 1
    for at in range(len(direction)):
        total += scale[at] * direction[at] * direction[at]
    own: Row = load(direction, lanes)
    for like in range(len(others)):
        prefetch(fixed[np.uint32(others[min(like + AHEAD, last)])], lanes)
        score = dot(load(fixed[np.uint32(others[like])], lanes), own)
        total += weights[like] * score * score
    return total
