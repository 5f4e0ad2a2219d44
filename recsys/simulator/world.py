"""What is true of the simulated works and people before anything happens."""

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
class Works:
    """One entry for each item. `released` is a week, negative for the back catalogue."""

    medium: np.ndarray
    genres: np.ndarray
    style: np.ndarray
    quality: np.ndarray
    fame: np.ndarray
    released: np.ndarray
    saga: np.ndarray
    episode: np.ndarray
    sequel: np.ndarray

    def flags(self) -> np.ndarray:
        """Items × genres, true where the item has the genre."""
        return (self.genres[:, :, None] == np.arange(len(GENRES))).any(axis=1)

    def buzz(self, week: int) -> np.ndarray:
        """How likely each item is to be met: nil before its release, then a fading burst."""
        age = week - self.released
        return self.fame * (age >= 0) * (1 + 4 * np.exp(-np.maximum(age, 0) / 5))


@dataclass(frozen=True)
class People:
    """One entry for each user. `scouts` and `followed_from` have a column for each link."""

    taste: np.ndarray
    style: np.ndarray
    generosity: np.ndarray
    keenness: np.ndarray
    joined: np.ndarray
    age: np.ndarray
    subscriber: np.ndarray
    is_scout: np.ndarray
    scouts: np.ndarray
    followed_from: np.ndarray


def make_works(count: int, rng: np.random.Generator) -> Works:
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
    return Works(
        medium=medium[saga],
        genres=genres[saga],
        style=rng.normal(size=(count, len(MOODS)))[saga],
        quality=quality,
        fame=np.exp(1.35 * rng.normal(size=count)[saga] + 0.4 * quality),
        released=latest[saga] - to_come * rng.integers(20, 70, count)[saga],
        saga=saga,
        episode=episode,
        sequel=np.where(to_come > 0, np.arange(count) + 1, NOTHING),
    )


def make_people(count: int, rng: np.random.Generator) -> People:
    """Draw members, who join over time and mostly follow scouts of their own taste."""
    taste = rng.integers(len(TASTES), size=count)
    joined = np.sort(np.maximum(rng.integers(-WEEKS // 6, WEEKS, count), 0))
    is_scout = np.arange(count) % 25 == 0
    subscriber = rng.random(count) < 0.12 + 0.04 * taste
    scouts = _choose_scouts(taste, np.flatnonzero(is_scout), rng)
    both_here = np.maximum(joined[:, None], joined[scouts])
    follows = (rng.random(scouts.shape) < 0.6) & (scouts != np.arange(count)[:, None])
    return People(
        taste=taste,
        style=rng.normal(size=(count, len(MOODS))) / np.sqrt(len(MOODS)),
        generosity=rng.normal(size=count) * 0.6,
        keenness=rng.lognormal(size=count, sigma=0.7) * (1 + 0.4 * subscriber + 2 * is_scout),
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


def choose_companions(works: Works, rng: np.random.Generator) -> np.ndarray:
    """Items × 4: the works to which each one leads, of its medium and genre and near in style."""
    companions, kind = (
        np.empty((len(works.fame), 4), int),
        works.medium * len(GENRES) + works.genres[:, 0],
    )
    for one in np.unique(kind):
        alike = np.flatnonzero(kind == one)
        appeal = np.log(works.fame[alike]) + 0.5 * works.style[alike] @ works.style[alike].T
        appeal += rng.gumbel(size=appeal.shape)
        np.fill_diagonal(appeal, -np.inf)
        companions[alike] = alike[np.argsort(-appeal, axis=1)[:, :4]]
    return companions


def taste_fit(works: Works) -> np.ndarray:
    """Tastes × items: 1 where the item has one of the taste's favourite genres."""
    favourite = np.array([np.isin(GENRES, genres) for genres, *_ in TASTES])
    return favourite[:, works.genres].any(axis=2).astype(float)


def appetite(works: Works) -> np.ndarray:
    """Tastes × items: how much the taste seeks out the item's medium."""
    return np.array([media for _, media, _ in TASTES])[:, works.medium]
