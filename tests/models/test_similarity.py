"""Models that relate items to items, against hand-worked values and plain dense formulas."""

from math import log, sqrt

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from recsys.compute.lanes import lanes_for, padded_rows
from recsys.models.builtin import als, content, sar
from recsys.models.builtin.als import Als
from recsys.models.builtin.content import Content
from recsys.models.builtin.ease import Ease
from recsys.models.builtin.item_knn import ItemKnn
from recsys.models.builtin.rp3beta import Rp3Beta
from recsys.models.builtin.sar import Sar
from recsys.models.scorers import Factors
from tests.logs import context_of, day, random_log
from tests.models.fitted import scores_of, tops_of

LIKES = {"u": "a", "v": "ab", "w": "abc", "x": "c"}
ROWS = [(user, item, 1) for user, items in LIKES.items() for item in items]


@pytest.fixture(scope="module")
def small():
    return context_of([*ROWS, ("x", "a", 2, 3)], 5)


@pytest.fixture(scope="module")
def past():
    """More items than one tile or block, and both sparse and dense rows."""
    return context_of(random_log(events=4000, users=900, items=700)[0], 35).past


def every_score(model, past):
    return model.fit(past).scores(np.arange(past.user_count))


def ratio(top, bottom):
    return np.divide(top, bottom, out=np.zeros(np.broadcast(top, bottom).shape), where=bottom > 0)


def test_item_knn_is_the_cosine_of_likes(small):
    assert scores_of(ItemKnn(), small, "u") == approx({"b": 2 / sqrt(6), "c": 1 / sqrt(6)})
    assert scores_of(ItemKnn(neighbours=1), small, "u") == approx({"b": 2 / sqrt(6)})


def test_rp3beta_is_a_walk_divided_by_popularity(small):
    walks = {"a": (1 + 1 / 2 + 1 / 3) / 3 / 3, "b": (1 / 2 + 1 / 3) / 3 / 2, "c": 1 / 3 / 3 / 2}
    assert scores_of(Rp3Beta(beta=1), small, "u") == approx(walks)


def test_rp3beta_prunes_rows_or_columns(small):
    assert scores_of(Rp3Beta(beta=0, neighbours=1), small, "u").keys() == {"a"}
    by_columns = Rp3Beta(beta=0, neighbours=2, prune="columns")
    assert scores_of(by_columns, small, "u") == approx({"a": 11 / 18, "b": 5 / 18})


def test_ease_of_two_items_is_a_ridge_regression():
    context = context_of([row for row in ROWS if row[1] != "c"], 5)
    assert scores_of(Ease(regularisation=1), context, "u") == approx({"b": 2 / (3 + 1)})


def test_sar_weighs_scores_and_relates_disliked_items_too(small):
    a, c = 3, 9 / 2
    expected = {"a": a + c * 2 / 4, "b": a * 2 / 4 + c * 1 / 3, "c": a * 2 / 4 + c}
    assert scores_of(Sar(half_life="1d"), small, "x") == approx(expected)


@pytest.mark.parametrize("kind", [ItemKnn, Rp3Beta, Sar])
def test_likes_of_a_thousand_half_lives_ago_still_count(kind):
    context = context_of(ROWS, 1000)
    scores = scores_of(kind(half_life="1d"), context, "u")
    assert np.inf > scores["b"] > scores["c"] > 0


def test_rp3beta_matches_the_dense_formula(past):
    likes = past.liked.matrix.toarray().astype(float)
    walk = ratio(likes, likes.sum(0)).T @ ratio(likes, likes.sum(1, keepdims=True))
    expected = likes @ ratio(walk, likes.sum(0) ** 0.6)
    np.testing.assert_allclose(every_score(Rp3Beta(beta=0.6, neighbours=999), past), expected, 1e-4)


def test_sar_matches_the_dense_formula(past):
    had = past.history.matrix.toarray().astype(float)
    both, events = had.T @ had, past.events[past.events.consumed]
    affinity = np.zeros(had.shape)
    np.add.at(affinity, (events.user, events.item), events.score)
    expected = affinity @ ratio(both, had.sum(0)[:, None] + had.sum(0) - both)
    np.testing.assert_allclose(every_score(Sar(half_life=None), past), expected, 1e-4)


@pytest.mark.parametrize("cap", [300, 10_000])
def test_ease_matches_the_dense_formula_on_the_most_liked_items(past, cap):
    likes = past.liked.matrix.toarray().astype(float)
    liked = np.count_nonzero(likes.sum(0))
    likes[:, np.argsort(-likes.sum(0), kind="stable")[cap:]] = 0
    inverse = np.linalg.inv(likes.T @ likes + 5 * np.eye(past.item_count))
    expected = likes @ (np.eye(past.item_count) - inverse / inverse.diagonal())
    model = Ease(regularisation=5, max_items=cap)
    np.testing.assert_allclose(every_score(model, past), expected, atol=1e-5)
    notes = [note[:39] for note in model.fit(past).notes]
    assert notes == ([f"It models the 300 most liked of {liked} ite"] if cap < liked else [])


def test_sar_says_when_it_cuts_its_table(past, monkeypatch):
    assert not Sar().fit(past).notes
    monkeypatch.setattr(sar, "MOST_SIMILARITIES", 5 * past.item_count)
    assert "only its 5 most similar" in Sar().fit(past).notes[0]


def test_als_finds_the_users_group():
    rows = [
        (f"{side}{n}", f"{side}{m}", 1)
        for side in "ab"
        for n in range(6)
        for m in range(6)
        if n != m
    ]
    context = context_of([*rows, ("a0", "a0", 5), ("b3", "b3", 5)], 5)
    assert tops_of(Als(factors=2), context, k=1) == {"a0": ["a0"], "b3": ["b3"]}


@pytest.mark.parametrize("factors", [1, 64, 2048])
def test_factor_scores_are_the_same_whatever_the_block(factors):
    rng = np.random.default_rng(0)
    users, items = (rng.random((2, 200, factors)) * rng.lognormal(0, 3, (2, 200, 1))).astype("f")
    scorer = Factors(None, users, items)
    together = scorer.scores(np.arange(200))
    alone = [scorer.scores(np.array([user]))[0] for user in range(200)]
    np.testing.assert_array_equal(together, alone)
    np.testing.assert_allclose(together, users.astype(float) @ items.T, 1e-5)


@pytest.mark.parametrize("common_share", [0, 0.3, 1])
def test_content_reaches_items_that_nobody_has_had(common_share, monkeypatch):
    monkeypatch.setattr(content, "COMMON_SHARE", common_share)
    items = pd.DataFrame(
        {
            "item_id": list("abcd"),
            "title": ["Star Wars", "STÁR, Trek", "Emma", "Heat"],
            "genres": ["Space", "Crime", "Space|Drama", "Crime"],
            "available_from": day(0),
        }
    )
    context = context_of([("u", "a", 1)], 5, items)
    space = log(2) / sqrt(log(2) ** 2 + log(4) ** 2)
    expected = {"a": 1, "b": 1 / 2, "c": space / sqrt(2)}
    assert scores_of(Content(), context, "u") == approx(expected)
    assert scores_of(Content(text_share=0), context, "u") == approx({"a": 1, "c": space})


def test_content_says_when_items_are_not_described(small):
    assert "No genres or words" in Content().fit(small.past).notes[0]


@pytest.mark.parametrize("length", [1, 33, 96])
def test_a_row_held_as_one_value_gives_numpys_sums(length):
    rng, rows = np.random.default_rng(0), padded_rows(9, length)
    rows[:, :length] = rng.normal(size=(9, length))
    vector, scale, result, fixed = *rows[:3], rows[3:]
    others, weights = np.array([5, 0, 3], np.int32), np.array([1, 0.5, 4], np.float32)
    als._apply(vector, np.float32(1), fixed, others, weights, scale, result, lanes_for(length))
    expected = scale * vector + weights * (fixed[others] @ vector - 1) @ fixed[others]
    np.testing.assert_allclose(result, expected, atol=1e-3)
    curvature = als._curvature(vector, fixed, others, weights, scale, lanes_for(length))
    expected = scale @ vector**2 + weights @ (fixed[others] @ vector) ** 2
    assert curvature == approx(expected, rel=1e-4)
    assert rows.ctypes.data % 64 == 0
