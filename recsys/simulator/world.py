"""The world is what is true of the simulated items and users before anything happens."""

import numpy as np

from recsys.simulator.words import GENRES, MEDIA, MOODS

START = np.datetime64("2023-01-02")
"""A Monday, so that simulated weeks are the calendar's."""
WEEKS = 104
NOTHING = -1

TASTES = [
    # Favourite genres, appetite for each medium in MEDIA's order, and typical age.
    (["Action", "Science fiction", "Rock"], [6, 2, 2, 0.3, 0.5], 30),
    (["Drama", "History", "Jazz"], [6, 1, 0.1, 2, 1], 52),
    (["Comedy", "Romance", "Pop"], [3, 6, 0.2, 1, 1], 28),
    (["Strategy", "Puzzle", "Fantasy"], [1, 1, 8, 0.5, 0.4], 24),
    (["Crime", "History", "Classical"], [1, 2, 0.1, 7, 0.7], 56),
    (["Hip hop", "Electronic", "Comedy"], [1, 1, 0.6, 0.2, 8], 23),
    (["Horror", "Crime", "Rock"], [5, 2, 1.5, 1.5, 1], 35),
    (["Animation", "Fantasy", "Pop"], [3, 4, 1.5, 2, 0.4], 21),
]


class SimulatedItems:
    """The items are the works of the catalogue. Row `i` of every array describes item `i`.

    The works come in sagas of up to four episodes, which share a medium, genres and style.
    """

    def __init__(self, count: int, rng: np.random.Generator) -> None:
        lengths = rng.choice([1, 2, 3, 4], count, p=[0.8, 0.1, 0.06, 0.04])
        self.saga = saga = np.repeat(np.arange(count), lengths)[:count]
        """The episodes of one saga share this number. The shape is (items,)."""
        self.episode = np.arange(count) - np.searchsorted(saga, saga)
        """The episodes of a saga are counted from 0. The shape is (items,)."""
        to_come = np.bincount(saga)[saga] - 1 - self.episode
        self.sequel = np.where(to_come > 0, np.arange(count) + 1, NOTHING)
        """An item's next episode is this item, or `NOTHING`. The shape is (items,)."""

        medium = rng.choice(len(MEDIA), count, p=[0.32, 0.18, 0.15, 0.17, 0.18])
        self.medium = medium[saga]
        """Each item's medium is a position in `MEDIA`. The shape is (items,)."""
        allowed = np.array([np.isin(GENRES, genres) for genres in MEDIA.values()])[medium]
        genres = np.argsort(-rng.random(allowed.shape) * allowed, axis=1, kind="stable")[:, :2]
        genres[:, 1] = np.where(rng.random(count) < 0.5, genres[:, 0], genres[:, 1])
        self.genres = genres[saga]
        """Each item has two positions in `GENRES`, which may be equal. The shape is (items, 2)."""
        self.genre_flags = (self.genres[:, :, None] == np.arange(len(GENRES))).any(axis=1)
        """A flag is true where the item has the genre. The shape is (items, genres)."""

        is_new = rng.random(count) < 0.35
        latest = np.where(is_new, rng.integers(WEEKS, size=count), -rng.geometric(1 / 500, count))
        self.quality = rng.normal(size=count)[saga] * 0.8 + rng.normal(size=count) * 0.5
        """Quality raises ratings, and is about standard normal. The shape is (items,)."""
        self.style = rng.normal(size=(count, len(MOODS)))[saga]
        """Style is standard normal on each axis of `MOODS`. The shape is (items, axes)."""
        self.popularity = np.exp(1.35 * rng.normal(size=count)[saga] + 0.4 * self.quality)
        """Popularity is an item's relative chance of being met. The shape is (items,)."""
        self.released = latest[saga] - to_come * rng.integers(20, 70, count)[saga]
        """An item comes out in this week, which is negative for old ones. The shape is (items,)."""

        favourite = np.array([np.isin(GENRES, liked) for liked, *_ in TASTES])
        self.taste_fit = favourite[:, self.genres].any(axis=2).astype(float)
        """The fit is 1 where the item has a favourite genre. The shape is (tastes, items)."""
        self.appetite = np.array([media for _, media, _ in TASTES])[:, self.medium]
        """A taste seeks the item's medium this much. The shape is (tastes, items)."""

    def exposure(self, week: int) -> np.ndarray:
        """Return each item's chance of being met: nil before its release, then a fading burst."""
        age = week - self.released
        return self.popularity * (age >= 0) * (1 + 4 * np.exp(-np.maximum(age, 0) / 5))

    def choose_companions(self, rng: np.random.Generator) -> np.ndarray:
        """Choose four items to which each leads: of its medium and genre, and near in style."""
        companions = np.empty((len(self.medium), 4), int)
        kind = self.medium * len(GENRES) + self.genres[:, 0]
        for one in np.unique(kind):
            alike = np.flatnonzero(kind == one)
            appeal = np.log(self.popularity[alike]) + 0.5 * self.style[alike] @ self.style[alike].T
            appeal += rng.gumbel(size=appeal.shape)
            np.fill_diagonal(appeal, -np.inf)
            companions[alike] = alike[np.argsort(-appeal, axis=1)[:, :4]]
        return companions


class SimulatedUsers:
    """The users are the community's members. Row `u` of every array describes user `u`.

    They join over time, and mostly follow scouts of their own taste.
    """

    def __init__(self, count: int, rng: np.random.Generator) -> None:
        self.taste = rng.integers(len(TASTES), size=count)
        """Each user's taste is a position in `TASTES`. The shape is (users,)."""
        self.joined = np.sort(np.maximum(rng.integers(-WEEKS // 6, WEEKS, count), 0))
        """A user first visits in this week. The shape is (users,)."""
        self.is_scout = np.arange(count) % 25 == 0
        """This flag is true for a user whom others may follow. The shape is (users,)."""
        self.subscriber = rng.random(count) < 0.12 + 0.04 * self.taste
        """This flag is true for a user who pays. The shape is (users,)."""
        self.scouts = scouts = _choose_scouts(self.taste, np.flatnonzero(self.is_scout), rng)
        """A user may come to follow these users. The shape is (users, 4)."""
        follows = (rng.random(scouts.shape) < 0.6) & (scouts != np.arange(count)[:, None])

        self.style = rng.normal(size=(count, len(MOODS))) / np.sqrt(len(MOODS))
        """Each user weighs the axes of `MOODS` in their own way. The shape is (users, axes)."""
        self.rating_bias = rng.normal(size=count) * 0.6
        """A user adds this many points to every rating. The shape is (users,)."""
        keenness = 1 + 0.4 * self.subscriber + 2 * self.is_scout
        self.activity = rng.lognormal(size=count, sigma=0.7) * keenness
        """Activity scales how often a user visits, and for how long. The shape is (users,)."""
        self.age = np.array([age for *_, age in TASTES])[self.taste] + rng.normal(size=count) * 7
        """A user's age is in years. The shape is (users,)."""
        both_here = np.maximum(self.joined[:, None], self.joined[scouts])
        self.followed_from = np.where(follows, both_here + rng.geometric(0.3, scouts.shape), WEEKS)
        """Each link of `scouts` begins in this week, or never if it is `WEEKS` or more. The shape
        is (users, 4)."""


def _choose_scouts(taste: np.ndarray, scouts: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    alike = taste[:, None] == taste[scouts]
    appeal = 3 * alike + rng.normal(size=len(scouts)) + rng.gumbel(size=alike.shape)
    return scouts[np.argsort(-appeal, axis=1, kind="stable")[:, :4]]
