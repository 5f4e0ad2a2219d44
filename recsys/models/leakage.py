"""This check finds that a model, or a file of lists, knew what people would like later.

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
from recsys.splits.context import Context
from recsys.training.catalogue import contents_of

DEPTHS = (1, 5, 25)
"""How many of each user's unknown items are tried. Padding after the first must not hide them."""
FEWEST_USERS = 5
ODDS_RATIO = 5
LUCK = 1e-6


def refuse_leakage(context: Context, unknown: pd.DataFrame) -> None:
    """Judge what `ExternalScorer.unknown_items` gave. Each user, or product, counts once."""
    listed, by_product = unknown.drop_duplicates(), "given_item_id" in unknown
    if by_product:
        listed = listed[listed.given_item_id != listed.item_id]
        products, truth, tastes = _products(context)
        row = rows_of(listed.given_item_id, products)
    else:
        by_user = context.by_user
        truth, past = by_user.truth, by_user.past
        tastes = _favourites(past.liked.matrix[by_user.users], past.items)
        row = pd.Index(by_user.users).get_indexer(listed.user)
    listed, row = listed[row >= 0], row[row >= 0]
    if listed.empty:
        return
    item = rows_of(listed.item_id, context.items.item_id)
    place = listed.groupby(row).cumcount().to_numpy()
    whom = "products whose viewers" if by_product else "users who"
    for depth in DEPTHS:
        tried = place < depth
        rows, items = row[tried & (item >= 0)], item[tried & (item >= 0)]
        hit = _values(truth, rows, items) > 0
        if len(np.unique(rows[hit])) < FEWEST_USERS:
            continue
        chance = _chance(truth, tastes, rows, items, hit)
        if _far_above(int(hit.sum()), chance, int(tried.sum())):
            raise ModelError(
                f"it knows the future. It listed items that have no training event, such as "
                f'"{context.items.item_id.iloc[items[hit][0]]}", for the very {whom} went on to '
                f"like them: {hit.sum():,} times in {tried.sum():,}, where chance gives "
                f"{chance:,.1f}. Let it learn only from the training events: those that `fit` is "
                "given, or that `recsys split` exports."
            )


def _chance(
    truth: csr_array, tastes: np.ndarray, rows: np.ndarray, items: np.ndarray, hit: np.ndarray
) -> float:
    """Give the hits to expect if the same items went to anyone, or to others of the same taste.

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


def _products(context: Context) -> tuple[pd.Index, csr_array, np.ndarray]:
    """Give the given items, all that is liked after each, and its genre."""
    given, product = np.unique(context.requests.given_items, return_inverse=True)
    likes, shape = context.truth.tocoo(), (len(given), len(context.items))
    truth = tally(product[likes.row], likes.col, shape).sign()
    itself = tally(np.arange(len(given)), given, shape)
    return pd.Index(context.items.item_id.iloc[given]), truth, _favourites(itself, context.items)


def _favourites(likes: csr_array, items: pd.DataFrame) -> np.ndarray:
    """Number each row's favourite genre from 1. A row that has none gets 0."""
    counts = likes @ contents_of(items)[0]
    return np.where(np.diff(counts.indptr) > 0, counts.argmax(axis=1) + 1, 0)


def _values(matrix: csr_array, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    return matrix[rows, columns] if len(rows) else np.empty(0)
