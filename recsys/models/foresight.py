"""Finding out that a model, or a file of lists, knew what people would like after the pivot.

Items with no training event are never shown, so they earn nothing. But a model that offers them to
the very users who go on to like them has seen the test, and its other items cannot be trusted.
"""

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.special import bdtrc

from recsys.compute.sparse import tally
from recsys.errors import ModelError
from recsys.ids import rows_of
from recsys.splits.contents import contents_of
from recsys.splits.context import Context

DEPTHS = (1, 5, 25)
"""How many of each user's unknown items are tried. Padding after the first must not hide them."""
FEWEST_USERS = 5
ODDS_RATIO = 5
LUCK = 1e-6


def refuse_foresight(context: Context, unknown: pd.DataFrame) -> None:
    """`unknown` has the `user` and the `item_id` of each such place, a user's best first."""
    listed = unknown.drop_duplicates()
    row = pd.Index(context.users).get_indexer(listed.user)
    listed, row = listed[row >= 0], row[row >= 0]
    if listed.empty:
        return
    item = rows_of(listed.item_id, context.items.item_id)
    place, tastes = listed.groupby("user").cumcount().to_numpy(), _tastes(context)
    for depth in DEPTHS:
        tried = place < depth
        rows, items = row[tried & (item >= 0)], item[tried & (item >= 0)]
        hit = _values(context.truth, rows, items) > 0
        if len(np.unique(rows[hit])) < FEWEST_USERS:
            continue
        chance = _chance(context.truth, tastes, rows, items, hit)
        if _far_above(int(hit.sum()), chance, int(tried.sum())):
            raise ModelError(
                f"it knows the future. It listed items that have no training event, such as "
                f'"{context.items.item_id.iloc[items[hit][0]]}", for the very users who went on to '
                f"like them: {hit.sum():,} times in {tried.sum():,}, where chance gives "
                f"{chance:,.1f}. Let it learn only from the training events: those that `fit` is "
                "given, or that `recsys split` exports."
            )


def _chance(
    truth: csr_array, tastes: np.ndarray, rows: np.ndarray, items: np.ndarray, hit: np.ndarray
) -> float:
    """The hits to expect if the same items went to anyone, or to others of the same taste.

    The first clears a best-seller that everyone is offered. The second clears a model that matches
    new items to genres, or that offers more to those who like more.
    """
    sizes, likes = np.diff(truth.indptr), truth.tocoo()
    to_anyone = np.bincount(likes.col, minlength=truth.shape[1])[items].sum() / len(sizes)
    by_taste = tally(tastes[likes.row], likes.col, (tastes.max() + 1, truth.shape[1]))
    others_who_like = _values(by_taste, tastes[rows], items) - hit
    others_likes = np.bincount(tastes, sizes)[tastes[rows]] - sizes[rows]
    to_the_alike = np.minimum(sizes[rows] * others_who_like / np.maximum(others_likes, 1), 1).sum()
    return float(max(to_anyone, to_the_alike))


def _far_above(hits: int, chance: float, tries: int) -> bool:
    far = hits * (tries - chance) > ODDS_RATIO * chance * (tries - hits)
    return bool(far and bdtrc(hits - 1, tries, chance / tries) < LUCK)


def _tastes(context: Context) -> np.ndarray:
    """A number for each test user's favourite genre; 0 for those who have none."""
    counts = context.past.liked.matrix[context.users] @ contents_of(context.past.items)[0]
    return np.where(np.diff(counts.indptr) > 0, counts.argmax(axis=1) + 1, 0)


def _values(matrix: csr_array, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    return matrix[rows, columns] if len(rows) else np.empty(0)
