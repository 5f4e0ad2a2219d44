from functools import cache

import numpy as np
import pandas as pd
import pytest

import recsys
from recsys.errors import InputError
from tests.logs import visits_log

EVENTS, ITEMS = visits_log()
SPLIT = {"window": "5d", "contexts": 2}


@cache
def evaluated(surface="home"):
    log = recsys.log_from_frames(EVENTS, ITEMS, value="rating")
    options = {"surface": surface, "split": SPLIT, "repeats": True, "cutoffs": [3]}
    return recsys.evaluate(log, ["popular", "item_knn"], **options)


@pytest.mark.slow
@pytest.mark.parametrize("surface", ["home", "next_item", "similar_items", "basket"])
def test_every_ways_parts_add_up_to_the_runs_difference(surface):
    run = evaluated(surface)
    overall = run.comparisons.query("segment == 'all' and layout == 'top'").set_index("metric")
    for metric in ("ndcg", "mrr@3", "map", "value", "recall_tail", "diversity"):
        found = run.explain("item_knn", metric=metric)
        assert found.overall.difference == pytest.approx(overall.difference[metric])
        assert found.overall.low == pytest.approx(overall.low[metric])
        totals = found.shares.groupby("by")[["weight", "part", "share"]].sum()
        np.testing.assert_allclose(totals, [[1, found.overall.difference, 1]] * len(totals))
        assert ("item category" in totals.index) == (metric not in ("recall_tail", "diversity"))
        assert "Truth: Title" in repr(found)


def test_an_item_groups_part_is_what_its_hits_add():
    run = evaluated()
    hits = run.lists.query("layout == 'top' and hit").merge(ITEMS[["item_id", "category"]])
    gains = (hits.model == "item_knn") * 2 - 1
    expected = gains.groupby(hits.category).sum() / 25 / (len(run.per_request) / 2)
    shares = run.explain("item_knn", "popular", metric="precision").shares
    found = shares[shares.by == "item category"].set_index("group").part
    assert found.to_dict() == pytest.approx(expected.to_dict())


def test_the_requests_shown_lost_and_won_most():
    run = evaluated()
    ndcg = run.per_request.pivot(index=["context", "user_id"], columns="model", values="ndcg")
    gains = (ndcg.item_knn - ndcg.popular).sort_values()
    shown = run.explain("item_knn", examples=2).requests.drop_duplicates(["context", "request"])
    assert list(shown.gain) == pytest.approx([*gains[:2], *gains[::-1][:2]])
    assert list(shown.gain) == [
        gains[key] for key in zip(shown.context, shown.user_id, strict=True)
    ]


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ("item_nn", {}, 'Did you mean "item_knn"'),
        ("popular", {}, "Name another model"),
        ("item_knn", {"metric": "coverage"}, 'no "coverage" for each request'),
        ("item_knn", {"examples": -1}, "0 or more"),
        ("item_knn", {"user": "nobody"}, "That user is in no request"),
    ],
)
def test_what_cannot_be_explained_is_refused(model, options, message):
    with pytest.raises(InputError, match=message):
        evaluated().explain(model, **options)


def test_a_real_log_with_no_timeline(shared):
    log = recsys.read_log(shared / "data/ml-100k")
    found = recsys.evaluate(log, ["popular", "item_knn"], split="random").explain("item_knn")
    np.testing.assert_allclose(found.shares.groupby("by").share.sum(), 1)
    assert " that comes from where item popularity is head" in repr(found)


def test_a_user_who_may_be_shown_nothing_has_no_lists():
    users = pd.DataFrame({"user_id": EVENTS.user_id.unique()})
    users["zone"] = np.where(users.user_id == "u1", "away", "here")
    offers = ITEMS[["item_id"]].assign(zone="here")
    log = recsys.log_from_frames(EVENTS, ITEMS, users, availability=offers)
    run = recsys.evaluate(log, ["popular", "most_liked"], split=SPLIT)
    assert repr(run.explain("most_liked", user="u1")).endswith("No item could be shown.")
