from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

from recsys.models.builtin.item_knn import ItemKnn
from recsys.models.builtin.popular import Popular
from recsys.models.run import recommend
from recsys.models.scorers import SameForEveryone
from recsys.ranking.lists import Layouts
from recsys.ranking.rerank import Rerank
from recsys.ranking.selector import Selector
from recsys.training.catalogue import contents_of
from tests.logs import context_of, random_log, shown_ids
from tests.models.fitted import all_shown, tops_of

COUNTS = {"a": 6, "b": 5, "c": 4, "d": 3, "e": 2, "f": 1}
ITEMS = pd.DataFrame(
    {
        "item_id": list("abcdef"),
        "category": ["film"] * 3 + ["book"] * 3,
        "genres": ["War", "War", "Love", "Folk", "Folk", "Space"],
    }
)


@pytest.fixture(scope="module")
def six():
    rows = [(f"u{n}", item, 1) for item, count in COUNTS.items() for n in range(count)]
    return context_of([*rows, ("new", "f", 5)], 5, ITEMS)


@pytest.fixture(scope="module")
def context():
    events, items = random_log()
    return context_of(events, 30, items)


@pytest.mark.parametrize(
    ("rerank", "expected"),
    [
        ({"diversity": 0.1}, "abcdef"),
        # After a, b gains 0.8 × 5/6 - 0.2 and c gains 0.8 × 4/6; then d gains only 0.8 × 3/6.
        ({"diversity": 0.2}, "acbdfe"),
        ({"diversity": 1}, "acdfbe"),
        ({"popularity_penalty": 1}, "fedcba"),
    ],
)
def test_the_order_worked_out_by_hand(six, rerank, expected):
    assert tops_of(Popular(rerank=rerank), six) == {"new": list(expected)}


def test_a_shelf_outside_the_top_list_and_its_clicks_follow(six):
    layouts = Layouts(top=2, per_category=2)
    plain = recommend(Popular(), six, layouts).lists
    varied = recommend(Popular(rerank={"diversity": 1, "depth": 3}), six, layouts).lists
    assert (shown_ids(six, plain.page)["new"], plain.clicks[0]) == (list("abde"), 1)
    assert (shown_ids(six, varied.page)["new"], varied.clicks[0]) == (list("acdf"), 0)


@pytest.mark.parametrize("weight", [0, 1e-9])
def test_no_weight_gives_the_models_own_lists(context, weight):
    model = ItemKnn(rerank={"diversity": weight, "popularity_penalty": weight, "depth": 12})
    assert all_shown(model, context) == all_shown(ItemKnn(), context)
    ours, own = (recommend(one, context, Layouts()).lists for one in (model, ItemKnn()))
    assert (ours.clicks == own.clicks).all() and (ours.fallback == own.fallback).all()


def test_more_weight_gives_more_genres_and_fewer_events(context):
    def tops(option):
        models = [ItemKnn(rerank={option: weight}) for weight in (0, 0.3, 0.9)]
        return [recommend(model, context, Layouts(top=4)).lists.top for model in models]

    flags = contents_of(context.past.items)[0].toarray()
    overlap = [(flags[top].sum(axis=1) - 1).clip(0).mean() for top in tops("diversity")]
    events = [context.past.event_counts[top].mean() for top in tops("popularity_penalty")]
    assert all(more > less for values in (overlap, events) for more, less in pairwise(values))


def test_infinite_scores_are_reranked_too(six):
    selector = Selector(six.past, 6)
    scorer = SameForEveryone(np.array([np.inf, np.inf, 1e38, 0, -np.inf, -np.inf]))
    lists = selector.lists(Rerank(diversity=1).around(scorer, selector), six.requests)
    assert shown_ids(six, lists.top) == {"new": list("acdfbe")}
