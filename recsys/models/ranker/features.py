"""The features of (asker, item) pairs, other than the cheap models' scores."""

from collections.abc import Callable
from copy import copy
from typing import Self

import numpy as np
import pandas as pd

from recsys.compute.grouping import sums
from recsys.compute.sparse import tally
from recsys.compute.threads import in_pieces, take
from recsys.models.ranker.facts import Columns, OfPairs, item_facts, user_facts
from recsys.models.ranker.session import session_facts
from recsys.models.user_features import UserFeatures, user_features
from recsys.surfaces import surface_named
from recsys.training.data import Training
from recsys.training.user_history import UserHistory

OWN_HALF_LIVES = {"own_likes": np.inf, "own_likes_lately": 2, "own_likes_this_season": 8}
TASTES: dict[str, tuple[Callable[[np.ndarray], np.ndarray], float]] = {
    "category_taste": (np.ones_like, 1),
    "category_taste_lately": (lambda age: (1 + age) ** -2, 0.1),
}
"""The weight of an event of each age, and the prior."""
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
    """What it has learnt of the items stays. `for_requests` adds the askers, whom `of` needs."""

    def __init__(self, past: Training, scale: float, people: UserFeatures) -> None:
        self._past, self._scale = past, scale
        age = self._ages(past)
        self._items = item_facts(past, age)
        self._typical = {name: _typical(values) for name, values in self._items.items()}
        codes, names = pd.factorize(past.items.category)
        self._category = codes.astype(np.int32)
        self._category_shares = {
            name: _shares(take(self._category, past.events.item), in_pieces(weigh, age), len(names))
            for name, (weigh, _) in TASTES.items()
            if len(names) > 1
        }
        self._people = user_features(past, people)
        self._peers = {name: _peers(past, column) for name, column in self._people.items()}
        self._users: Columns = {}
        self._pairs: dict[str, OfPairs] = {}

    def for_requests(self, known: UserHistory) -> Self:
        """The features whose `users` are the rows of `known`."""
        other, age = copy(self), self._ages(known)
        other._users = user_facts(known, age, self._items)
        other._pairs = {name: self._taste(name, known, age) for name in self._category_shares}
        if known.personal and known.shows_again:
            other._pairs |= _own_likes(known, age)
        if known.personal:
            other._add_people(known.request_users)
        if known.personal and surface_named(self._past.surface).in_window:
            of_askers, of_pairs = session_facts(known.latest, self._category)
            other._users |= of_askers
            other._pairs |= of_pairs
        return other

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

    def _ages(self, known: UserHistory) -> np.ndarray:
        """In training they count from the latest event, so a pause cannot flatten the counts."""
        now = known.events.time[-1] if known is self._past else known.pivot
        return in_pieces(lambda times: (now - times) / self._scale, known.events.time)

    def _taste(self, name: str, known: UserHistory, age: np.ndarray) -> OfPairs:
        """How much more than others the asker turns to the item's category."""
        (weigh, prior), events, category = TASTES[name], known.events, self._category
        entries = events.user, take(category, events.item), in_pieces(weigh, age)
        lift = _lift(*entries, known.user_count, self._category_shares[name], prior)
        return lambda users, items: lift(users, category[items])

    def _add_people(self, request_users: np.ndarray) -> None:
        def by_asker(of: OfPairs) -> OfPairs:
            return lambda users, items: of(request_users[users], items)

        for name, column in self._people.items():
            self._pairs[f"liked_by_same_{name}"] = by_asker(self._peers[name])
            if not isinstance(column.dtype, pd.CategoricalDtype):
                self._users[f"user_{name}"] = column.to_numpy()[request_users]


def _typical(values: np.ndarray) -> float:
    """Among the first items in fallback order, which are the usual candidates."""
    return float(np.nan_to_num(pd.Series(values[:100]).mean()))


def _shares(columns: np.ndarray, weights: np.ndarray, count: int) -> np.ndarray:
    totals = sums(columns, weights, count)
    return totals / max(totals.sum(), 1)


def _lift(
    rows: np.ndarray,
    columns: np.ndarray,
    weights: np.ndarray,
    height: int,
    shares: np.ndarray,
    prior: float,
) -> OfPairs:
    """The logarithm of a cell's count over what its row and its column's share would give."""
    width, sizes = len(shares), sums(rows, weights, height)
    if height * width <= len(rows):  # Dense, it is far quicker to add up, and no larger.
        counts = sums(rows * np.int32(width) + columns, weights, height * width).reshape(-1, width)
    else:
        counts = tally(rows, columns, (height, width), weights.astype(np.float64))

    def lift(row: np.ndarray, column: np.ndarray) -> np.ndarray:
        return np.log((counts[row, column] + prior) / (sizes[row] * shares[column] + prior))

    return lift


def _own_likes(known: UserHistory, age: np.ndarray) -> dict[str, OfPairs]:
    events, shape = known.events, (known.user_count, known.item_count)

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
    likes = past.events[past.liked.event]
    shares = _shares(likes.item, likes.like, past.item_count)
    lift = _lift(group[likes.user], likes.item, likes.like, int(group.max()) + 1, shares, prior=5)
    return lambda users, items: lift(group[users], items)
