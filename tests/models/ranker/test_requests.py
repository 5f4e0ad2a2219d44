"""The ranker on the surfaces whose requests know more than the pivot."""

import numpy as np
import pandas as pd
import pytest

import recsys
from recsys.models.builtin.again import Again
from recsys.models.ranker.features import Features
from recsys.models.ranker.model import Ranker
from recsys.models.ranker.validation_windows import validation_windows
from recsys.ranking.selector import Selector
from recsys.surfaces import window_requests
from tests.logs import context_of, visits_log

EVENTS, ITEMS = visits_log(events=6000)
USERS = pd.DataFrame({"user_id": [f"u{n}" for n in range(120)], "side": ["even", "odd"] * 60})


@pytest.mark.parametrize("surface", ["next_item", "similar_items", "basket"])
def test_it_learns_from_requests_of_the_surface(surface, monkeypatch):
    monkeypatch.setattr(window_requests, "BATCH_REQUESTS", 150)
    context = context_of(EVENTS, 38, ITEMS, USERS, repeats=True, surface=surface)
    assert next(validation_windows(context.past, 1)).surface.name == surface
    scorer = Ranker(windows=2, trees=5, period="30d", user_features="metadata").fit(context.past)
    used = scorer.diagnostics["importances"].keys()
    assert {"session_knn", "together"} <= used
    personal = {"again", "own_likes", "session_length", "liked_by_same_side"}
    assert personal & used == (set() if surface == "similar_items" else personal)
    selector = Selector(context.past, 10)
    top = selector.lists(scorer, context.requests).top
    for number in range(0, len(top), len(top) // 12):
        alone = selector.list_of_one(scorer, context.requests, number).top
        np.testing.assert_array_equal(alone[0], top[number])


def test_the_features_of_a_session():
    minute = 1 / 1440
    visit = [("u", item, 10 + step * minute) for step, item in enumerate("abac")]
    before = [("u", "c", 1), ("x", "a", 2), ("x", "b", 3)]
    context = context_of([*before, *visit], 9, repeats=True, surface="next_item")
    items = pd.Index(context.past.items.item_id).get_indexer(["a", "b", "c"])
    features = Features(context.past, 1e15, "none").for_requests(context.requests.known)
    last = features.of(np.full(3, 3), items)
    assert last["times_in_session"] == pytest.approx(np.log1p([2, 1, 0]))
    assert last["recency_in_session"] == pytest.approx([1, np.exp(-1 / 4), 0])
    assert last["session_length"][0] == pytest.approx(np.log1p(3))
    assert last["pause"][0] == pytest.approx(np.log1p(60))


def test_with_a_target_it_sees_what_people_have_only_looked_at():
    types = np.resize(["view", "purchase"], len(EVENTS))
    log = recsys.log_from_frames(EVENTS.drop(columns="rating").assign(kind=types))
    split = {"window": "2d", "pivots": ["2021-08-08"]}
    (context,) = recsys.contexts(log, split, False, surface="next_item", target=["purchase"])
    used = Ranker(windows=2, trees=5).fit(context.past).diagnostics["importances"].keys()
    assert {"again", "own_likes", "in_session"} <= used
    assert not Again().fit(context.past).notes
