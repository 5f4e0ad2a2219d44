"""What holds for every built-in model on the surfaces whose requests know more than the pivot."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from recsys.models.builtin.als import Als
from recsys.models.builtin.as_shown import AsShown
from recsys.models.builtin.item_knn import ItemKnn
from recsys.models.builtin.together import Together
from recsys.models.combined.blend import Blend
from recsys.models.combined.switch import Switch
from recsys.models.external import ExternalModel
from recsys.models.registry import MODELS
from recsys.models.run import recommend
from recsys.ranking.lists import Layouts
from recsys.surfaces import window_requests
from tests.logs import context_of, day, lists_by_request, visits_log
from tests.models.fitted import scores_of

PIVOT, SURFACES = 30, ["next_item", "similar_items", "basket"]
EVENTS, ITEMS = visits_log()
LINKS = pd.DataFrame({"user_id": ["u1", "u2", "u3"], "scout_id": ["u3", "u4", "u5"]})
CASES = [
    *(kind() for kind in MODELS if not issubclass(kind, ExternalModel | Blend | Switch | AsShown)),
    ItemKnn(label="reranked", period="9d", half_life="3d", rerank={"diversity": 0.4}),
]
each_surface = pytest.mark.parametrize("surface", SURFACES)


@pytest.fixture(params=CASES, ids=lambda model: model.title)
def model(request):
    return request.param


def context_from(events, surface, repeats=False):
    return context_of(events, PIVOT, ITEMS, links=LINKS, repeats=repeats, surface=surface)


@cache
def usual(surface, repeats=False):
    return context_from(EVENTS, surface, repeats)


@pytest.mark.slow
@each_surface
def test_lists_are_full_and_hide_what_they_must_whatever_the_batches(model, surface, monkeypatch):
    context = usual(surface)
    lists = recommend(model, context, Layouts(top=10)).lists
    hidden = context.requests.known.hidden.toarray() > 0
    assert (lists.top >= 0).all() and not np.take_along_axis(hidden, lists.top, axis=1).any()
    monkeypatch.setattr(window_requests, "BATCH_REQUESTS", 37)
    for name, values in vars(recommend(model, context, Layouts(top=10)).lists).items():
        np.testing.assert_array_equal(values, getattr(lists, name))


def test_a_personalised_model_reacts_to_what_a_request_knows(model):
    """With repeats nothing is hidden, so only the model can make one user's lists differ."""
    context = usual("next_item", repeats=True)
    result = recommend(model, context, Layouts())
    lists = pd.DataFrame(result.lists.top).assign(user=context.users).drop_duplicates()
    reacts = model.personalised and model.name != "scouts"
    assert lists.user.duplicated().any() == reacts
    assert not any("cannot react" in note for note in result.notes)


def test_a_product_page_depends_on_the_product_alone(model):
    context = usual("similar_items")
    top = recommend(model, context, Layouts()).lists.top
    lists = pd.DataFrame(top).assign(item=context.requests.given_items).drop_duplicates()
    assert len(lists) < len(top) / 2 and not lists.item.duplicated().any()


@pytest.mark.slow
@each_surface
@settings(max_examples=2, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(seed=st.integers(1, 1000))
def test_no_list_changes_with_later_events_or_with_other_peoples(model, surface, seed):
    moment, kept, edited = another_window(seed)
    before = lists_by_request(model, usual(surface))
    after = lists_by_request(model, context_from(edited, surface))
    both = [key for key in before.keys() & after.keys() if key[0] in kept and key[1] < moment]
    assert len(both) > 20 and before.keys() != after.keys()
    assert [before[key] for key in both] == [after[key] for key in both]


@cache
def another_window(seed):
    """A third of the users keep their visits up to some moment. All else in the window changes."""
    rng = np.random.default_rng(seed)
    moment, kept = day(int(rng.integers(35, 39))), set(rng.choice(EVENTS.user_id.unique(), 50))
    safe = (EVENTS.timestamp < day(PIVOT)) | EVENTS.user_id.isin(kept) & (EVENTS.timestamp < moment)
    others = EVENTS[~safe].sample(frac=0.7, random_state=seed)
    others["item_id"] = rng.choice([*ITEMS.item_id, "new", "newer"], len(others))
    strangers = others[:40].assign(user_id="a" + others.user_id[:40], session_id="a")
    return moment, kept, pd.concat([EVENTS[safe], others, strangers])


def test_together_adds_each_items_share_of_common_sessions():
    sessions = {1: "ab", 2: "abc", 3: "ac", 4: "bd", 5: "a"}
    rows = [("x", item, number) for number, items in sessions.items() for item in items]
    context = context_of([*rows, ("u", "d", 1, 2), ("u", "a", 6, 2), ("u", "b", 6, 2)], 9)
    assert scores_of(Together(), context, "u") == pytest.approx(
        {"a": 1 + 2 / 3, "b": 2 / 4 + 1, "c": 2 / 4 + 1 / 3, "d": 1 / 3}
    )


def test_als_solves_for_a_requests_vector_against_the_fitted_items():
    context, model = usual("basket"), Als(factors=16)
    scorer, known = model.fit(context.past), context.requests.known
    items, liked = scorer._items.astype(float), known.liked.matrix[[-1]].indices
    frequency = len(liked) + model.unobserved_weight * np.count_nonzero(items.any(axis=1))
    system = items[liked].T @ items[liked] + model.unobserved_weight * items.T @ items
    vector = np.linalg.solve(
        system + model.regularisation * frequency * np.eye(16), items[liked].sum(0)
    )
    found = scorer.for_requests(known).scores(context.requests.rows[-1:])[0]
    np.testing.assert_allclose(found, items @ vector, atol=0.005)


@each_surface
def test_the_latest_events_hold_the_whole_session_and_last_step(surface):
    known = usual(surface).requests.known
    latest = known.latest
    assert (len(latest.events) < len(known.events) / 2) == (surface != "similar_items")
    assert (latest.last_step() != known.last_step()).nnz == 0
    assert (latest.tally(latest.in_session) != known.tally(known.in_session)).nnz == 0
