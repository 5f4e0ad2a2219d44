"""The metrics that need a context, against values worked out by hand."""

from dataclasses import replace
from itertools import combinations
from math import log2, nan

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from recsys.metrics.measure import measure, measure_shown
from recsys.metrics.reference import Reference
from recsys.metrics.registry import at_cutoffs, check_cutoffs, metric_named
from recsys.metrics.shown import Shown
from recsys.models.builtin.item_knn import ItemKnn
from recsys.models.builtin.popular import Popular
from recsys.models.external import ListScorer
from recsys.models.run import recommend
from recsys.ranking.lists import Layouts
from recsys.ranking.selector import Selector
from tests.logs import context_of, random_log

ITEMS = pd.DataFrame(
    [
        ("a", "film", "Drama", "2000-01-01"),
        ("b", "film", "Drama|Crime", "2010-01-01"),
        ("c", "book", "Crime", None),
        ("d", "book", "Space", "2020-01-01"),
        ("e", "film", "Drama|Space", None),
    ],
    columns=["item_id", "category", "genres", "release_date"],
)
TRAIN = [("ann", "a", 1), ("bob", "a", 2), ("bob", "a", 3), ("bob", "b", 4), ("cy", "a", 5)]
TRAIN += [("cy", "c", 45), ("di", "d", 46), ("di", "e", 47), ("di", "b", 48)]
TEST = [("ann", "b", 51), ("ann", "c", 52), ("ann", "a", 53), ("new", "a", 54), ("new", "e", 55)]


def measured(lists, repeats=False, asked=(), events=TRAIN + TEST, items=ITEMS):
    context, layouts = (
        context_of(events, 50, items, repeats=repeats),
        Layouts(top=3, per_category=1),
    )
    places = [(user, item) for user, shown in lists.items() for item in shown]
    scorer, page = ListScorer(context.past, *zip(*places, strict=True)), layouts.page(context.past)
    ranked = Selector(context.past, 3, page).lists(scorer, context.requests, context.truth)
    segments = pd.DataFrame({"warm": context.warm})
    return measure(ranked, Reference.of(context), page, segments, {}, asked)


@pytest.fixture(scope="module")
def result():
    return measured({"ann": "dbe", "new": "acb"}, asked=["ndcg@2", "coverage@1", "recall[book]@1"])


def rarity(*events):
    return sum(1 / (log2(count + 2) + 1) for count in events)


@pytest.mark.parametrize(
    ("name", "ann", "new"),
    [
        ("diversity", 3 + 1 + 2, 2 + 1 + 1),
        ("pairwise_distance", 6 / 3, 4 / 3),
        ("serendipity", 1 / 3, 1 / 3),
        ("discovery", 1 / 3, 1 / 3),
        ("calibration", -log2(0.99 * (0.5 + 0.5) / 3 + 0.01), nan),
        ("novelty", rarity(1, 2, 1), rarity(4, 1, 2)),
        ("self_information", (2 + 1 + 2) / 3, (log2(4 / 3) + 2 + 1) / 3),
        ("long_tail_share", 1, 2 / 3),
        ("freshness", 2015, 2005),
        ("recall_head", nan, 1),
        ("recall_tail", 1 / 2, 0),
        ("recall_old", 1, 1),
        ("recall_new", 0, 0),
        ("recall[film]", 1, 1 / 2),
        ("recall[book]", 0, nan),
        ("recall[book]@1", 0, nan),
        ("ndcg@2", 1 / log2(3) / (1 + 1 / log2(3)), 1 / (1 + 1 / log2(3))),
    ],
)
def test_each_users_value(result, name, ann, new):
    assert list(result.per_user["top"][name]) == approx([ann, new], nan_ok=True)


def test_the_page(result):
    """Ann sees b and d, and the new user a and c."""
    page = pd.DataFrame(result.per_user["per_category"])
    assert (list(page.ndcg), list(page.precision)) == ([1 / 2, 1], [1 / 2, 1 / 2])
    assert list(page.pairwise_distance) == [3, 2]
    assert not {"mrr", "r_precision", "ndcg@2", "recall_head"} & {*page}


def test_sets_for_each_segment(result):
    values = result.sets.set_index(["layout", "segment", "metric"]).value["top"]
    assert values["all"][["coverage", "coverage@1"]].tolist() == [1, 2 / 5]
    assert values["all", "personalisation"] == approx(2 / 3)
    assert values["warm=True", "coverage"] == 3 / 5
    assert "personalisation" not in values["warm=True"]


def test_with_repeats_recall_is_split(result):
    values = measured({"ann": "abd", "new": "bcd"}, repeats=True).per_user["top"]
    assert list(values["recall_repeat"]) == approx([1, nan], nan_ok=True)
    assert list(values["recall_explore"]) == [1 / 2, 0]
    assert "recall_repeat" not in result.per_user["top"] and not result.left_out


def test_many_categories_are_capped_and_any_can_be_asked_for():
    ids = [f"i{number:03}" for number in range(300)]
    events = [("bob", item, 1) for item in ids] + [("ann", "i299", 60)]
    items = pd.DataFrame({"item_id": ids, "category": ids})
    values = measured({"ann": ["i299"]}, False, ["recall[i299]"], events, items).per_user["top"]
    assert sum(name.startswith("recall[") for name in values) == 12 + 1
    assert list(values["recall[i299]"]) == [1]


def test_the_kernels_agree_with_the_formulas():
    events, items = random_log()
    context = context_of(events, 30, items)
    layouts, reference = Layouts(top=7), Reference.of(context)
    lists = recommend(ItemKnn(), context, layouts).lists
    everyone = pd.DataFrame(index=range(len(context.users)))
    found = measure(lists, reference, layouts.page(context.past), everyone, {}).per_user["top"]
    flags = context.items.genres.str.get_dummies("|").to_numpy()
    shares = flags / flags.sum(axis=1, keepdims=True)
    for row, top in enumerate(lists.top):
        distances = [abs(flags[a] - flags[b]).sum() for a, b in combinations(top, 2)]
        assert found["pairwise_distance"][row] == approx(np.mean(distances))
        liked = context.past.liked.matrix[[context.users[row]]].indices
        hits, profile = (
            flags[np.intersect1d(top, context.truth[[row]].indices)],
            flags[liked].any(0),
        )
        assert found["serendipity"][row] == approx(abs(hits - profile).sum() / 7)
        assert found["discovery"][row] == approx((hits > profile).any(axis=1).sum() / 7)
        if len(liked):
            p, q = shares[liked].mean(0)[profile], shares[top].mean(0)[profile]
            assert found["calibration"][row] == approx(
                np.sum(p * np.log2(p / (0.99 * q + 0.01 * p)))
            )


def test_names():
    assert (metric_named("gini@10").better, metric_named("gini@10").cutoff) == ("lower", 10)
    assert metric_named("recall[a@5]").cutoff is None
    assert metric_named("recall[a@5]@3").name == "recall[a@5]@3"
    assert {"ndcg@5", "coverage@10"} < {*at_cutoffs([10, 5])}
    for name in ("ndcg@0", "ndcg@5@3", "ndgc@5", "refresh_clicks@5", "fit_seconds@5", "ndcg[film]"):
        with pytest.raises(ValueError, match=r"unknown metric|takes no cut-off"):
            metric_named(name)
    with pytest.raises(ValueError, match=r"Set layouts\.top to 50"):
        check_cutoffs(["ndcg@50"], 25)


def test_k_above_the_catalogue():
    events = [("u", "a", 1), ("v", "b", 1), ("w", "b", 1), ("v", "c", 1), ("u", "c", 60)]
    context, layouts = context_of(events, 50), Layouts(top=5)
    lists = recommend(Popular(), context, layouts).lists
    shown = Shown(Reference.of(context), lists.top, 5)
    assert (shown.length, metric_named("precision")(shown), metric_named("mrr")(shown)) == (
        2,
        0.2,
        0.5,
    )


def test_a_pair_on_both_sides_leaves_the_truth(result):
    """Ann likes a again, with b and c, and is shown b."""
    assert result.per_user["top"]["recall"][0] == 1 / 2


def test_blocks_and_threads_change_nothing():
    events, items = random_log()
    context = context_of(events, 30, items)
    top, reference = recommend(ItemKnn(), context, Layouts()).lists.top, Reference.of(context)
    alone = measure_shown({"top": Shown(reference, top, 25)}, {}).per_user["top"]
    rows = np.arange(20_000) % len(top)
    background = replace(reference.past, requests=reference.past.requests[rows])
    crowd = replace(reference, truth=reference.truth[rows], background=background)
    crowd = replace(crowd, disliked=reference.disliked[rows])
    together = measure_shown({"top": Shown(crowd, top[rows], 25)}, {}).per_user["top"]
    assert pd.DataFrame(together).equals(pd.DataFrame(alone).iloc[rows].reset_index(drop=True))
