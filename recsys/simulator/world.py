"""The world is what is true of the simulated items and users before anything happens."""

from dataclasses import dataclass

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


@dataclass(frozen=True)
class SimulatedItems:
    """The items are the works of the catalogue. Row `i` of every array describes item `i`."""

    medium: np.ndarray
    """Each item's medium is a position in `MEDIA`. The shape is (items,)."""
    genres: np.ndarray
    """Each item has two positions in `GENRES`, which may be equal. The shape is (items, 2)."""
    style: np.ndarray
    """Each item has a standard normal score on each axis of `MOODS`. The shape is (items, axes)."""
    quality: np.ndarray
    """Quality raises an item's ratings, and is about standard normal. The shape is (items,)."""
    popularity: np.ndarray
    """Popularity is an item's relative chance of being met. The shape is (items,)."""
    released: np.ndarray
    """An item comes out in this week, negative for the back catalogue. The shape is (items,)."""
    saga: np.ndarray
    """The episodes of one saga share this number. The shape is (items,)."""
    episode: np.ndarray
    """The episodes of a saga are counted from 0. The shape is (items,)."""
    sequel: np.ndarray
    """An item's next episode is this item, or `NOTHING`. The shape is (items,)."""

    def genre_flags(self) -> np.ndarray:
        """Return an array of shape (items, genres) that is true where the item has the genre."""
        return (self.genres[:, :, None] == np.arange(len(GENRES))).any(axis=1)

    def exposure(self, week: int) -> np.ndarray:
        """Return each item's chance of being met: nil before its release, then a fading burst."""
        age = week - self.released
        return self.popularity * (age >= 0) * (1 + 4 * np.exp(-np.maximum(age, 0) / 5))

    def taste_fit(self) -> np.ndarray:
        """Return an array of shape (tastes, items): 1 where the item has a favourite genre."""
        favourite = np.array([np.isin(GENRES, genres) for genres, *_ in TASTES])
        return favourite[:, self.genres].any(axis=2).astype(float)

    def appetite(self) -> np.ndarray:
        """Return an array of shape (tastes, items): how much the taste seeks the medium."""
        return np.array([media for _, media, _ in TASTES])[:, self.medium]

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


@dataclass(frozen=True)
class SimulatedUsers:
    """The users are the community's members. Row `u` of every array describes user `u`."""

    taste: np.ndarray
    """Each user's taste is a position in `TASTES`. The shape is (users,)."""
    style: np.ndarray
    """Each user weighs the axes of `MOODS` in their own way. The shape is (users, axes)."""
    rating_bias: np.ndarray
    """A user adds this many points to every rating. The shape is (users,)."""
    activity: np.ndarray
    """Activity scales how often a user visits, and for how long. The shape is (users,)."""
    joined: np.ndarray
    """A user first visits in this week. The shape is (users,)."""
    age: np.ndarray
    """A user's age is in years. The shape is (users,)."""
    subscriber: np.ndarray
    """This flag is true for a user who pays. The shape is (users,)."""
    is_scout: np.ndarray
    """This flag is true for a user whom others may follow. The shape is (users,)."""
    scouts: np.ndarray
    """A user may come to follow these users. The shape is (users, 4)."""
    followed_from: np.ndarray
    """Each link of `scouts` begins in this week, or never if it is `WEEKS` or more. The shape is
    (users, 4)."""


def make_items(count: int, rng: np.random.Generator) -> SimulatedItems:
    """Draw a catalogue in which sagas of up to four episodes share a medium, genres and style."""
    lengths = rng.choice([1, 2, 3, 4], count, p=[0.8, 0.1, 0.06, 0.04])
    saga = np.repeat(np.arange(count), lengths)[:count]
    episode = np.arange(count) - np.searchsorted(saga, saga)
    medium = rng.choice(len(MEDIA), count, p=[0.32, 0.18, 0.15, 0.17, 0.18])
    allowed = np.array([np.isin(GENRES, genres) for genres in MEDIA.values()])[medium]
    genres = np.argsort(-rng.random(allowed.shape) * allowed, axis=1, kind="stable")[:, :2]
    genres[:, 1] = np.where(rng.random(count) < 0.5, genres[:, 0], genres[:, 1])
    is_new = rng.random(count) < 0.35
    latest = np.where(is_new, rng.integers(WEEKS, size=count), -rng.geometric(1 / 500, count))
    to_come = np.bincount(saga)[saga] - 1 - episode
    quality = rng.normal(size=count)[saga] * 0.8 + rng.normal(size=count) * 0.5
    return SimulatedItems(
        medium=medium[saga],
        genres=genres[saga],
        style=rng.normal(size=(count, len(MOODS)))[saga],
        quality=quality,
        popularity=np.exp(1.35 * rng.normal(size=count)[saga] + 0.4 * quality),
        released=latest[saga] - to_come * rng.integers(20, 70, count)[saga],
        saga=saga,
        episode=episode,
        sequel=np.where(to_come > 0, np.arange(count) + 1, NOTHING),
    )


def make_users(count: int, rng: np.random.Generator) -> SimulatedUsers:
    """Draw members, who join over time and mostly follow scouts of their own taste."""
    taste = rng.integers(len(TASTES), size=count)
    joined = np.sort(np.maximum(rng.integers(-WEEKS // 6, WEEKS, count), 0))
    is_scout = np.arange(count) % 25 == 0
    subscriber = rng.random(count) < 0.12 + 0.04 * taste
    scouts = _choose_scouts(taste, np.flatnonzero(is_scout), rng)
    both_here = np.maximum(joined[:, None], joined[scouts])
    follows = (rng.random(scouts.shape) < 0.6) & (scouts != np.arange(count)[:, None])
    return SimulatedUsers(
        taste=taste,
        style=rng.normal(size=(count, len(MOODS))) / np.sqrt(len(MOODS)),
        rating_bias=rng.normal(size=count) * 0.6,
        activity=rng.lognormal(size=count, sigma=0.7) * (1 + 0.4 * subscriber + 2 * is_scout),
        joined=joined,
        age=np.array([age for *_, age in TASTES])[taste] + rng.normal(size=count) * 7,
        subscriber=subscriber,
        is_scout=is_scout,
        scouts=scouts,
        followed_from=np.where(follows, both_here + rng.geometric(0.3, scouts.shape), WEEKS),
    )


def _choose_scouts(taste: np.ndarray, scouts: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    alike = taste[:, None] == taste[scouts]
    appeal = 3 * alike + rng.normal(size=len(scouts)) + rng.gumbel(size=alike.shape)
    return scouts[np.argsort(-appeal, axis=1, kind="stable")[:, :4]]
