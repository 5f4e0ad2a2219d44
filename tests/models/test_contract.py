"""What holds for every model in the registry."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from recsys.library.logs import log_from_frames
from recsys.models.builtin.as_shown import AsShown
from recsys.models.builtin.popular import Popular
from recsys.models.combined.blend import Blend
from recsys.models.combined.switch import Switch
from recsys.models.external import ExternalModel
from recsys.models.python.model import Python
from recsys.models.registry import MODELS, default_models
from recsys.models.run import ranking, recommend
from recsys.ranking import selector
from recsys.ranking.lists import Layouts
from recsys.splits.context import build_context
from tests.logs import context_of, day, events_of, random_log
from tests.models.fitted import all_shown, tops_of

EXAMPLES = Path(__file__).parents[2] / "data/examples"
PIVOT = 30
EVENTS, ITEMS = random_log()
LINKS = pd.DataFrame(
    [(f"u{user}", f"u{(user * 7 + step) % 120}") for user in range(120) for step in (2, 4, 6)],
    columns=["user_id", "scout_id"],
)
CASES = [
    *(kind() for kind in MODELS if not issubclass(kind, ExternalModel | Blend | Switch | AsShown)),
    Python(path=f"{EXAMPLES}/my_model.py:MyModel"),
    Popular(label="reranked", rerank={"diversity": 0.4, "popularity_penalty": 0.2, "depth": 30}),
]


@pytest.fixture(params=CASES, ids=lambda model: model.title)
def model(request):
    return request.param


def context_from(events, repeats=False):
    return context_of(events, PIVOT, ITEMS, links=LINKS, repeats=repeats)


@cache
def usual(repeats=False):
    return context_from(EVENTS, repeats)


@cache
def muddled():
    return context_from(pd.concat([EVENTS, EVENTS]).sample(frac=1, random_state=1))


@cache
def another_future(repeats):
    """Half the window's events are gone, the rest have other scores, and strangers arrive."""
    later = EVENTS[EVENTS.timestamp >= day(PIVOT)]
    changed = later.iloc[::2].assign(rating=lambda rows: 12 - rows.rating)
    arrivals = events_of(*[(f"a{n}", f"i{n % 3}" if n % 2 else f"a{n}", PIVOT) for n in range(70)])
    return context_from(pd.concat([EVENTS.drop(later.index), changed, arrivals]), repeats)


@cache
def untimed():
    log = log_from_frames(EVENTS.drop(columns="timestamp"), ITEMS, like_above=5)
    held = np.arange(len(log.events)) % 5 == 0
    return build_context(log, "random", log.events[~held], log.events[held], 1, False)


def test_lists_are_full_distinct_and_free_of_history(model):
    context = usual()
    before = EVENTS[(EVENTS.timestamp < day(PIVOT)) & (EVENTS.kind != "bookmark")]
    history = before.groupby("user_id").item_id.agg(set)
    assert not context.warm.all()
    for user, (top, page) in all_shown(model, context).items():
        assert (len(set(top)), len(set(page))) == (10, 9)
        assert {*top, *page} <= set(before.item_id) - history.get(user, set())


def test_shuffled_and_doubled_rows_give_the_same_lists(model):
    assert all_shown(model, muddled()) == all_shown(model, usual())


@pytest.mark.parametrize("repeats", [False, True])
def test_nothing_at_or_after_the_pivot_changes_a_list(model, repeats):
    first, second = all_shown(model, usual(repeats)), all_shown(model, another_future(repeats))
    both = first.keys() & second.keys()
    assert len(both) > 50 and first.keys() != second.keys()
    assert {user: first[user] for user in both} == {user: second[user] for user in both}


def test_block_size_and_threads_change_nothing(model, monkeypatch):
    monkeypatch.setenv("NUMBA_NUM_THREADS", "1")
    context, layouts = usual(), Layouts()
    expected = recommend(model, context, layouts).lists
    monkeypatch.setenv("NUMBA_NUM_THREADS", "3")
    shared = selector.Selector(context.past, layouts.top, layouts.page(context.past))
    for shared.block in (1, 7):
        with ranking(model, shared, context.requests, context.truth) as ranked:
            lists = ranked.lists
        for name, values in vars(expected).items():
            np.testing.assert_array_equal(getattr(lists, name), values)


def test_fitting_leaves_the_training_data_as_it_was(model):
    past = replace(usual().past)

    def arrays():
        matrices = past.liked.matrix, past.history.matrix
        shared = [part for one in matrices for part in (one.data, one.indices, one.indptr)]
        return [one.tobytes() for one in (*past.events.columns().values(), *shared)]

    before = arrays()
    model.fit(past).scores(np.arange(past.user_count))
    assert arrays() == before


@pytest.mark.parametrize("score", [9, 1], ids=["one like", "no like"])
def test_one_training_event_is_enough(model, score):
    context = context_of([("old", "a", 0, score), ("old", "b", 50), ("new", "a", 50)], 45)
    assert tops_of(model, context) == {"old": [], "new": ["a"]}


def test_a_period_with_no_events_gives_the_fallback_order(model):
    if "period" not in type(model).model_fields or hasattr(model, "fit_scores"):
        pytest.skip("it has no period, or it refuses to predict scores from none")
    rows = [("u", "b", 0), ("v", "b", 0), ("v", "a", 1), ("new", "a", 50)]
    quiet = model.model_copy(update={"period": "1d"})
    assert tops_of(quiet, context_of(rows, 45)) == {"new": ["b", "a"]}


def test_a_log_with_no_times_is_served(model):
    assert {len(top) for top in tops_of(model, untimed(), k=10).values()} == {10}


def test_every_place_has_a_reason_or_none(model):
    context = usual()
    with ranking(model, selector.Selector(context.past, 200), context.requests) as ranked:
        top = ranked.lists.top
        reasons = ranked.result.reasons(np.arange(len(top)), top)
    assert reasons.shape == top.shape
    assert all(isinstance(reason, str) for reason in reasons.flat)


def test_search_ranges_hold_valid_values(model):
    for name, search in model.search_space().items():
        for value in search.choices or (search.low, search.high):
            assert getattr(model.model_validate(model.model_dump() | {name: value}), name) == value


def test_again_is_a_default_only_with_repeats():
    names = [{model.name for model in default_models(repeats)} for repeats in (False, True)]
    assert names[1] - names[0] == {"again"}
