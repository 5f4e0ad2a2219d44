"""Models that count events, against values worked out by hand."""

import pandas as pd
import pytest
from pytest import approx

from recsys.models.builtin.again import Again
from recsys.models.builtin.most_liked import MostLiked
from recsys.models.builtin.popular import Popular
from recsys.models.builtin.random import Random
from recsys.models.builtin.scouts import Scouts
from recsys.models.builtin.trending import Trending
from recsys.models.builtin.watchlist import Watchlist
from tests.logs import context_of
from tests.models.fitted import scores_of, tops_of

ROWS = [
    ("u", "old", 0),
    ("u", "a", 86),
    ("v", "a", 93, 2),
    ("w", "a", 93),
    ("v", "b", 79),
    ("w", "b", 90, "bookmark"),
    ("new", "a", 100),
]


def test_popular_counts_all_but_bookmarks():
    context = context_of(ROWS, 100)
    assert scores_of(Popular(), context, "u") == {"a": 3, "b": 1}
    assert scores_of(Popular(period="all"), context, "u") == {"a": 3, "b": 1, "old": 1}
    assert scores_of(Popular(period="7d"), context, "u") == {"a": 2}


def test_most_liked_counts_likes():
    assert scores_of(MostLiked(), context_of(ROWS, 100), "u") == {"a": 2, "b": 1}


@pytest.mark.parametrize("pivot", [100, 3000])
def test_trending_halves_a_like_each_week(pivot):
    expected = {"a": 1 + 1 / 2, "b": 1 / 4, "old": 2 ** (-93 / 7)}
    assert scores_of(Trending(), context_of(ROWS[:-1], pivot), "u") == approx(expected)


def test_random_differs_by_user_and_seed_and_keeps_to_its_period():
    recent = [("u", f"i{number}", 99) for number in range(20)]
    context = context_of([*recent, ("u", "old", 0), ("x", "i1", 100), ("y", "i1", 100)], 100)
    lists = tops_of(Random(), context)
    assert lists["x"] != lists["y"]
    assert lists["x"] != tops_of(Random(seed=1), context)["x"]
    assert lists["x"][-1] == lists["y"][-1] == "old"


def test_again_counts_own_likes_and_forgets_what_was_given_up():
    rows = [("u", "milk", 0), ("u", "milk", 10), ("u", "tea", 20), ("v", "jam", 20)]
    context = context_of([*rows, ("u", "gin", 1), ("u", "gin", 2, 1)], 4000, repeats=True)
    assert scores_of(Again(half_life="10d"), context, "u") == {"milk": 1 / 4 + 1 / 2, "tea": 1}
    assert scores_of(Again(half_life=None), context, "u") == {"milk": 2, "tea": 1}
    assert not Again().fit(context.past).notes


def test_watchlist_puts_the_newest_open_bookmark_first():
    wishes = [
        ("u", item, when, "bookmark") for item, when in zip("abcde", [1, 9, 2, 7, 5], strict=True)
    ]
    had = [("u", "c", 3), ("u", "d", 6), ("u", "e", 5), ("u", "a", 6, "bookmark")]
    scores = scores_of(Watchlist(), context_of(wishes + had, 10, repeats=True), "u")
    assert scores == approx({"b": 1 / 2, "d": 1 / 4, "a": 1 / 5})


def test_scouts_count_once_each_and_only_for_their_likes():
    rows = [("s", "a", 1), ("s", "a", 2), ("t", "a", 1), ("t", "b", 1), ("s", "c", 1, 2)]
    links = pd.DataFrame({"user_id": ["u", "u", "u", "s"], "scout_id": ["s", "t", "t", "x"]})
    context = context_of([*rows, ("x", "d", 1), ("u", "a", 5)], 5, links=links)
    assert scores_of(Scouts(), context, "u") == {"a": 2, "b": 1}


@pytest.mark.parametrize(
    ("model", "missing"), [(Scouts(), "follow"), (Watchlist(), "bookmarks"), (Again(), "repeats")]
)
def test_a_model_says_what_it_lacks(model, missing):
    (note,) = model.fit(context_of(ROWS[:3], 100).past).notes
    assert missing in note and "fallback order" in note
