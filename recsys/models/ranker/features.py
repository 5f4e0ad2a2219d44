"""Features describe the item, the request and the pair of them. Ages are counted in windows.

The scores of the signals are features too, and come with the candidates.
"""

from collections.abc import Callable
from copy import copy
from typing import Self

import numpy as np
import pandas as pd

from recsys.compute.grouping import means, owners, sums
from recsys.compute.sparse import reciprocal, scaled, tally
from recsys.compute.threads import in_blocks, in_pieces, take
from recsys.log import DAY
from recsys.models.steps import session_weights
from recsys.models.user_features import UserFeatures, user_features
from recsys.surfaces import surface_named
from recsys.training.catalogue import release_years
from recsys.training.data import Training
from recsys.training.user_history import UserHistory

OWN_HALF_LIVES = {"own_likes": np.inf, "own_likes_lately": 2, "own_likes_this_season": 8}
TASTES: dict[str, tuple[Callable[[np.ndarray], np.ndarray], float]] = {
    "category_taste": (np.ones_like, 1),
    "category_taste_lately": (lambda age: (1 + age) ** -2, 0.1),
}
"""Each taste has a function that weighs an event by its age, and a prior."""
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
Columns = dict[str, np.ndarray]
OfPairs = Callable[[np.ndarray, np.ndarray], np.ndarray]

HALF_LIVES = {"now": 1 / 8, "lately": 1 / 2, "this_season": 3.0}
NEWCOMER = 0.25
"""For this long after their first event, a user is a newcomer."""
USERS_AT_ONCE = 4096
_FORGOTTEN = 100
"""Ages are cut at this many half-lives, as smaller weights only take longer to compute."""
LARGEST_SCORE = 1e12
"""Any number can be a score, and the squares of the features must fit float32."""
DECAY = 4
SECOND = 10**9


class Features:
    """The items' features are computed once. `for_requests` adds the rest, which `of` needs."""

    def __init__(self, past: Training, scale: float, people: UserFeatures) -> None:
        self._past, self._scale = past, scale
        age = self._ages(past)
        self._items = item_features(past, age)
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
        """Give the features whose `users` are the rows of `known`."""
        other, age = copy(self), self._ages(known)
        other._users = history_features(known, age, self._items)
        other._pairs = {name: self._taste(name, known, age) for name in self._category_shares}
        if known.personal and known.shows_again:
            other._pairs |= _own_likes(known, age)
        if known.personal:
            other._add_people(known.request_users)
        if known.personal and surface_named(self._past.surface).in_window:
            of_requests, of_pairs = session_features(known.latest, self._category)
            other._users |= of_requests
            other._pairs |= of_pairs
        return other

    def of(self, users: np.ndarray, items: np.ndarray) -> Columns:
        """Give every feature of each pair of a request and an item."""
        columns = {name: values[items] for name, values in self._items.items()}
        columns |= {name: values[users] for name, values in self._users.items()}
        for name in [name for name in self._items if f"usual_{name}" in self._users]:
            columns[f"unusual_{name}"] = abs(columns[name] - columns[f"usual_{name}"])
        cold = np.exp(-COLDNESS * columns["history"])
        for name in [name for name in FOR_COLD_USERS if name in self._items]:
            columns[f"{name}_if_cold"] = cold * (columns[name] - self._typical[name])
        columns["cold"] = cold
        return columns | {name: of(users, items) for name, of in self._pairs.items()}

    def _ages(self, known: UserHistory) -> np.ndarray:
        """Give each event's age. In training it counts from the latest event, to skip a pause."""
        now = known.events.time[-1] if known is self._past else known.pivot
        return in_pieces(lambda times: (now - times) / self._scale, known.events.time)

    def _taste(self, name: str, known: UserHistory, age: np.ndarray) -> OfPairs:
        """Measure how much more than others the user turns to the item's category."""
        (weigh, prior), events, category = TASTES[name], known.events, self._category
        entries = events.user, take(category, events.item), in_pieces(weigh, age)
        lift = _lift(*entries, known.user_count, self._category_shares[name], prior)
        return lambda users, items: lift(users, category[items])

    def _add_people(self, request_users: np.ndarray) -> None:
        def by_request(of: OfPairs) -> OfPairs:
            return lambda users, items: of(request_users[users], items)

        for name, column in self._people.items():
            self._pairs[f"liked_by_same_{name}"] = by_request(self._peers[name])
            if not isinstance(column.dtype, pd.CategoricalDtype):
                self._users[f"user_{name}"] = column.to_numpy()[request_users]


def _typical(values: np.ndarray) -> float:
    """Average over the first items in fallback order, which are the usual candidates."""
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
    """Give the logarithm of a cell's count over what its row and its column's share would give."""
    width, sizes = len(shares), sums(rows, weights, height)
    if height * width <= len(rows):  # Dense, it is far quicker to add up, and no larger.
        counts = sums(rows * np.int32(width) + columns, weights, height * width).reshape(-1, width)
    else:
        counts = tally(rows, columns, (height, width), weights.astype(np.float64))

    def lift(row: np.ndarray, column: np.ndarray) -> np.ndarray:
        return np.log((counts[row, column] + prior) / (sizes[row] * shares[column] + prior))

    return lift


def _own_likes(known: UserHistory, age: np.ndarray) -> dict[str, OfPairs]:
    def own(half_life: float) -> OfPairs:
        counts = known.totals(known.events.like * np.exp2(-age / half_life)).astype(np.float32)
        return lambda users, items: np.log1p(10 * counts[users, items])

    return {name: own(half_life) for name, half_life in OWN_HALF_LIVES.items()}


def _peers(past: Training, column: pd.Series) -> OfPairs:
    """Measure how much more than others those with the user's value or band like the item."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        group = column.cat.codes.to_numpy(np.int32) + 1
    else:
        edges = column.iloc[: past.known_users].quantile(np.arange(BANDS) / BANDS).to_numpy()
        group = np.where(column.isna(), 0, np.searchsorted(edges, column) + 1)
    likes = past.events[past.liked.event]
    shares = _shares(likes.item, likes.like, past.item_count)
    lift = _lift(group[likes.user], likes.item, likes.like, int(group.max()) + 1, shares, prior=5)
    return lambda users, items: lift(group[users], items)


def item_features(past: Training, age: np.ndarray) -> Columns:
    """Describe each item, from each event's `age`. Counts become logarithms of shares."""
    events, count = past.events, past.item_count

    def total(weights: np.ndarray) -> np.ndarray:
        return sums(events.item, weights, count)

    def recent(chosen: np.ndarray, half_life: float) -> np.ndarray:
        decay = in_pieces(lambda ages: np.exp2(-(ages / half_life).clip(max=_FORGOTTEN)), age)
        return _share(total(chosen * decay))

    likes, seen = total(events.like), past.event_counts
    columns = {"likes": _share(likes), "like_rate": _smoothed(likes, seen)}
    scored = ~np.isnan(events.score)
    if scored.any():
        scores = events.score.clip(-LARGEST_SCORE, LARGEST_SCORE)
        scores[~scored] = 0
        columns["mean_score"] = _smoothed(total(scores), total(scored))
    if past.repeats:
        buyers = np.bincount(past.history.item, minlength=count)
        columns["repeat_rate"] = np.log1p(_smoothed(seen, buyers))
    if not np.isnan(years := release_years(past.items)).all():
        now = 1970 + past.pivot / (365.25 * DAY) if past.timed else np.nanmax(years)
        columns["release_age"] = np.log1p((now - years).clip(0))
    if past.timed:
        for name, half_life in HALF_LIVES.items():
            columns[f"likes_{name}"] = recent(events.like, half_life)
        columns["momentum"] = columns["likes_now"] - columns["likes_lately"]
        columns["growth"] = columns["likes_lately"] - columns["likes_this_season"]
        columns["item_age"] = np.log1p(_oldest(events.item, age, count))
        new = take(_oldest(events.user, age, past.user_count), events.user) - age < NEWCOMER
        columns["likes_of_newcomers"] = recent(events.like & new, 3)
    return columns


def history_features(known: UserHistory, age: np.ndarray, items: Columns) -> Columns:
    """Describe each request's history. A request with none has gaps."""
    history, count = known.history, known.user_count

    def mean(of_pairs: Callable[[slice], np.ndarray]) -> np.ndarray:
        def block(first: int, last: int) -> np.ndarray:
            starts = history.starts[first : last + 1]
            return means(of_pairs(slice(starts[0], starts[-1])), starts - starts[0])

        return np.concatenate(in_blocks(block, count, USERS_AT_ONCE))

    def usual(values: np.ndarray) -> np.ndarray:
        return mean(lambda pairs: values.take(history.item[pairs]))

    columns = {"history": np.log1p(np.diff(history.starts))}
    for name in [name for name in ("likes", "like_rate", "release_age") if name in items]:
        columns[f"usual_{name}"] = usual(items[name])
    if known.timed:
        columns["absence"] = np.log(0.01 - _oldest(known.events.user, -age, count))
        item_age = np.expm1(items["item_age"])

        def age_when_met(pairs: slice) -> np.ndarray:
            then = item_age.take(history.item[pairs]) - age.take(history.event[pairs])
            return np.log1p(then.clip(0))

        columns["usual_item_age"] = mean(age_when_met)
    return columns


def _share(counts: np.ndarray) -> np.ndarray:
    return np.log((counts + 0.3) / (counts.sum() + 1))


def _smoothed(totals: np.ndarray, counts: np.ndarray, prior: float = 5) -> np.ndarray:
    return (totals + prior * totals.sum() / max(counts.sum(), 1)) / (counts + prior)


def _oldest(keys: np.ndarray, age: np.ndarray, count: int) -> np.ndarray:
    oldest = np.full(count, -np.inf, age.dtype)
    np.maximum.at(oldest, keys, age)
    return np.where(np.isinf(oldest), np.nan, oldest)


def session_features(
    known: UserHistory, category: np.ndarray
) -> tuple[Columns, dict[str, OfPairs]]:
    """Describe each request's session, and each item in it. `category` has a code for each item."""
    counts = known.tally(known.in_session & known.events.consumed)
    weights = session_weights(known, DECAY)
    length, distinct = counts.sum(axis=1), np.diff(counts.indptr)
    pause = np.where(length > 0, (known.pivot - known.last_time.astype(float)) / SECOND, np.nan)
    of_requests = {
        "session_length": np.log1p(length),
        "session_returns": (length - distinct) / (length + 1),
        "pause": np.log1p(pause),
    }
    of_pairs: dict[str, OfPairs] = {}
    if known.shows_again:
        of_pairs |= {
            "in_session": lambda users, items: np.sign(counts[users, items]),
            "times_in_session": lambda users, items: np.log1p(counts[users, items]),
            "recency_in_session": lambda users, items: weights[users, items],
        }
    if category.any():
        shares = scaled(weights, reciprocal(weights.sum(axis=1)))
        shape = known.user_count, category.max() + 1
        of_category = tally(owners(shares.indptr), category[shares.indices], shape, shares.data)
        of_pairs["category_in_session"] = lambda users, items: of_category[users, category[items]]
    return of_requests, of_pairs
