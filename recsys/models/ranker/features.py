"""The features of (user, item) pairs, other than the cheap models' scores."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from recsys.compute.sparse import tally
from recsys.models.ranker.facts import Columns, item_facts, user_facts
from recsys.models.user_features import UserFeatures, user_features
from recsys.splits.training import Training

OfPairs = Callable[[np.ndarray, np.ndarray], np.ndarray]

OWN_HALF_LIVES = {"own_likes": np.inf, "own_likes_lately": 2, "own_likes_this_season": 8}
BANDS = 4
COLDNESS = 2
FOR_COLD_USERS = (
    "likes",
    "likes_lately",
    "likes_of_newcomers",
    "like_rate",
    "growth",
    "item_age",
    "release_age",
)
"""With no history to go on, these count differently, and the regression needs a term for that."""


class Features:
    def __init__(self, past: Training, scale: float, people: UserFeatures) -> None:
        # Ages count from the latest event, so a pause before the pivot cannot flatten the counts.
        age = ((past.events.time[-1] - past.events.time) / scale).astype(np.float32)
        self._items = item_facts(past, age)
        self._users = user_facts(past, age, self._items)
        self._typical = {name: _typical(values) for name, values in self._items.items()}
        self._pairs = _tastes(past, age) | (_own_likes(past, age) if past.repeats else {})
        for name, column in user_features(past, people).items():
            self._pairs[f"liked_by_same_{name}"] = _peers(past, column)
            if not isinstance(column.dtype, pd.CategoricalDtype):
                self._users[f"user_{name}"] = column.to_numpy()

    def of(self, users: np.ndarray, items: np.ndarray) -> Columns:
        columns = {name: values[items] for name, values in self._items.items()}
        columns |= {name: values[users] for name, values in self._users.items()}
        for name in [name for name in self._items if f"usual_{name}" in self._users]:
            columns[f"unusual_{name}"] = abs(columns[name] - columns[f"usual_{name}"])
        cold = np.exp(-COLDNESS * columns["history"])
        for name in [name for name in FOR_COLD_USERS if name in self._items]:
            columns[f"{name}_if_cold"] = cold * (columns[name] - self._typical[name])
        return (
            columns | {"cold": cold} | {name: of(users, items) for name, of in self._pairs.items()}
        )


def _typical(values: np.ndarray) -> float:
    """Among the first items in fallback order, which are the usual candidates."""
    return float(np.nan_to_num(pd.Series(values[:100]).mean()))


def _lift(
    rows: np.ndarray, columns: np.ndarray, weights: np.ndarray, shape: tuple[int, int], prior: float
) -> OfPairs:
    """The logarithm of a cell's count over what its row and its column lead one to expect."""
    counts = tally(rows, columns, shape, weights.astype(np.float32))
    sizes = np.bincount(rows, weights, shape[0])
    shares = np.bincount(columns, weights, shape[1]) / max(sizes.sum(), 1)

    def lift(row: np.ndarray, column: np.ndarray) -> np.ndarray:
        return np.log((counts[row, column] + prior) / (sizes[row] * shares[column] + prior))

    return lift


def _tastes(past: Training, age: np.ndarray) -> dict[str, OfPairs]:
    """How much more than others the user turns to the item's category."""
    category, names = pd.factorize(past.items.category)
    events, shape = past.events, (past.user_count, len(names))

    def taste(weights: np.ndarray, prior: float) -> OfPairs:
        lift = _lift(events.user, category[events.item], weights, shape, prior)
        return lambda users, items: lift(users, category[items])

    if len(names) < 2:
        return {}
    return {
        "category_taste": taste(np.ones_like(age), 1),
        "category_taste_lately": taste((1 + age) ** -2, 0.1),
    }


def _own_likes(past: Training, age: np.ndarray) -> dict[str, OfPairs]:
    events, shape = past.events, (past.user_count, past.item_count)

    def own(half_life: float) -> OfPairs:
        counts = tally(events.user, events.item, shape, events.like * np.exp2(-age / half_life))
        return lambda users, items: np.log1p(10 * counts[users, items])

    return {name: own(half_life) for name, half_life in OWN_HALF_LIVES.items()}


def _peers(past: Training, column: pd.Series) -> OfPairs:
    """How much more than others those with the user's value, or in their band, like the item."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        group = column.cat.codes.to_numpy(np.int32) + 1
    else:
        edges = column.iloc[: past.known_users].quantile(np.arange(BANDS) / BANDS).to_numpy()
        group = np.where(column.isna(), 0, np.searchsorted(edges, column) + 1)
    likes, shape = past.events[past.liked.event], (group.max() + 1, past.item_count)
    lift = _lift(group[likes.user], likes.item, likes.like, shape, prior=5)
    return lambda users, items: lift(group[users], items)
