"""The model `ease` regresses each item on all the others."""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field
from scipy.sparse import csr_array

from recsys.compute.inverse import negated_inverse
from recsys.compute.kernel import vector_kernel
from recsys.compute.sparse import Parts, dense_product, parts
from recsys.compute.threads import in_blocks
from recsys.errors import ModelError
from recsys.models.model import Collaborative, Search
from recsys.models.scorers import Profile, ProfileScorer, named_reasons
from recsys.ranking.scorer import Scorer
from recsys.training.data import Training

TILE = 256


class Ease(Collaborative):
    """Predict each item from all the others by ridge regression, in closed form (Steck, 2019).

    With P = (XᵀX + `regularisation` × I)⁻¹, table[a, b] is -P[a, b] / P[b, b], and 0 where a is b.
    """

    name: Literal["ease"] = "ease"
    regularisation: Annotated[float, Search(1, 10_000, log=True)] = Field(500, ge=1e-3, le=1e9)
    """Higher values keep the weights smaller, and favour popular items."""
    max_items: int = Field(10_000, ge=1, le=30_000)
    """Only this many of the most liked items are modelled. Memory is 4 bytes times its square."""

    def fit(self, past: Training) -> Scorer:
        likes = self.likes(past)
        totals = likes.sum(axis=0)
        liked = np.count_nonzero(totals)
        kept = np.sort(np.argsort(-totals, kind="stable")[: min(liked, self.max_items)])
        profiles = likes[:, kept]
        table = self._table(profiles, past.within(self.period).mean_weight)
        scorer = _Regression(self.likes, profiles, table, kept, past.item_count)
        note = (
            f"It models the {len(kept):,} most liked of {liked:,} items, which hold "
            f"{totals[kept].sum() / (totals.sum() or 1):.0%} of the likes. `max_items` sets this."
        )
        return scorer.noting(note, len(kept) < liked)

    def _table(self, likes: csr_array, unit: float) -> np.ndarray:
        """Scaling the penalty gives the same table as dividing the likes by their `unit`."""
        table = _gram(likes)
        table[np.diag_indices_from(table)] += self.regularisation * unit**2
        try:
            negated_inverse(table)
        except np.linalg.LinAlgError:
            raise ModelError("its matrix cannot be inverted. Raise `regularisation`.") from None
        scale = -1 / table.diagonal()
        in_blocks(lambda start, stop: _mirror(table, scale, start, stop), len(table), TILE)
        return table


def _gram(likes: csr_array) -> np.ndarray:
    by_item, by_user, count = parts(likes.T.tocsr()), parts(likes), likes.shape[1]
    gram = np.empty((count, count), np.float32)

    def work(start: int, stop: int) -> None:
        gram[start:stop] = dense_product(by_item, np.arange(start, stop), by_user, count)

    in_blocks(work, count, 32)
    return gram


class _Regression(ProfileScorer):
    """The scores are `profiles @ table`, over the `kept` items. Every other item scores 0."""

    def __init__(
        self, likes: Profile, profiles: csr_array, table: np.ndarray, kept: np.ndarray, width: int
    ) -> None:
        super().__init__(lambda known: parts(likes(known)[:, kept]), parts(profiles))
        self._table, self._kept, self._width = table, kept, width

    def scores(self, users: np.ndarray) -> np.ndarray:
        scores = np.zeros((len(users), self._width), np.float32)
        total = np.empty(len(self._kept), np.float32)
        _add_rows(self.profiles, users.astype(np.int32), self._table, self._kept, total, scores)
        return scores

    def reasons(self, past: Training, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        column_of = np.full(self._width, -1)
        column_of[self._kept] = np.arange(len(self._kept))
        best = np.full(items.shape, -1)
        _find_largest(self.profiles, users.astype(np.int32), self._table, column_of[items], best)
        return named_reasons("because you liked ", past.titles[self._kept], best)


@vector_kernel
def _mirror(table: np.ndarray, scale: np.ndarray, start: int, stop: int) -> None:
    """Fill both triangles from the lower one, with each column times its scale."""
    for tile in range(0, stop, 16):
        for row in range(start, stop):
            for column in range(tile, min(tile + 16, row)):
                table[column, row] = table[row, column] * scale[row]
                table[row, column] *= scale[column]
    for row in range(start, stop):
        table[row, row] = 0


@vector_kernel
def _add_rows(
    likes: Parts,
    users: np.ndarray,
    table: np.ndarray,
    kept: np.ndarray,
    total: np.ndarray,
    scores: np.ndarray,
) -> None:
    for line in range(len(users)):
        for column in range(len(total)):
            total[column] = 0
        for at in range(likes[0][users[line]], likes[0][users[line] + 1]):
            row, weight = table[likes[1][at]], likes[2][at]
            for column in range(len(total)):
                total[column] += weight * row[column]
        for column in range(len(total)):
            scores[line, kept[column]] = total[column]


@vector_kernel
def _find_largest(
    likes: Parts, users: np.ndarray, table: np.ndarray, columns: np.ndarray, best: np.ndarray
) -> None:
    for line in range(len(users)):
        for place in range(columns.shape[1]):
            column, largest = columns[line, place], 0.0
            for at in range(likes[0][users[line]], likes[0][users[line] + 1]):
                liked, weight = likes[1][at], likes[2][at]
                if column >= 0 and weight * table[liked, column] > largest:
                    largest, best[line, place] = weight * table[liked, column], liked
