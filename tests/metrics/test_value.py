import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import ndcg_score

import recsys
from recsys.errors import InputError
from recsys.models.builtin.item_knn import ItemKnn
from tests.logs import day, random_log, visits_log

SPLIT = {"pivots": "2021-07-11", "window": "5d"}
EARLIER = [
    *(("old", item, "purchase", 1, 0, 1) for item in "abcd"),
    *(("older", item, "view", 1, 0, 0) for item in "abc"),
    ("u", "a", "view", 2, 0, 0),
    ("u", "d", "purchase", 2, 0, 5),
]
WINDOW = [
    ("u", "b", "view", 11, 0, 0),
    ("u", "c", "view", 11, 1, 0),
    ("u", "a", "purchase", 11, 2, 10),
    ("u", "b", "purchase", 11, 2, 3),
    ("u", "d", "purchase", 11, 2, 50),
    ("u", "a", "purchase", 11, 3, 1),
    ("u", "a", "purchase", 12, 0, 100),
]


def shop(**options):
    columns = ["user_id", "item_id", "event_type", "day", "minute", "paid"]
    rows = pd.DataFrame([*EARLIER, *WINDOW], columns=columns)
    time = rows.pop("day").map(day) + pd.to_timedelta(rows.pop("minute"), unit="m")
    return recsys.log_from_frames(rows.assign(timestamp=time), **{"value": "paid"} | options)


def context(surface="home", repeats=False, **options):
    return next(recsys.contexts(shop(), SPLIT, repeats, surface=surface, **options))


def truths(made):
    table = made.truth_table()
    requests = table.groupby("request" if "request" in table else "user_id")
    return [dict(zip(one.item_id, one.gain, strict=True)) for _, one in requests]


@pytest.mark.parametrize(
    ("surface", "target", "repeats", "expected"),
    [
        ("home", [], False, [{"b": 3, "c": 0}]),
        ("home", "purchase", False, [{"a": 111, "b": 3}]),
        ("home", "purchase", True, [{"a": 111, "b": 3, "d": 50}]),
        ("next_item", "purchase", False, [{"a": 10, "b": 3}]),
        ("next_item", "purchase", True, [{"a": 10, "b": 3, "d": 50}, {"a": 1}, {"a": 100}]),
        ("basket", "purchase", False, [{"b": 3}, {"a": 11}]),
        (
            "similar_items",
            "purchase",
            False,
            [{"a": 11, "d": 50}, {"a": 11, "b": 3, "d": 50}, {"b": 3, "d": 50}, {"a": 11, "b": 3}],
        ),
    ],
)
def test_the_truth_and_its_gains(surface, target, repeats, expected):
    assert truths(context(surface, repeats, target=target)) == expected


def test_only_the_target_hides_an_item_and_decides_repeats():
    served = recsys.recommend("popular", context(target="purchase"))
    assert set(served.lists.item_id) == set("abc")
    found = served.metrics().iloc[0]
    assert (found.value, found.value_recall) == (114, 1)
    notes = recsys.evaluate(shop(), "popular", split=SPLIT, target="purchase").notes
    assert any(note.startswith("repeats is true: 33% of") for note in notes)


def test_the_next_item_is_also_judged_on_what_is_new_to_the_session():
    made = context("next_item", True, target="purchase")
    found = recsys.recommend("popular", made, {"top": 2}).metrics()
    assert list(found.recall) == [2 / 3, 1, 1]
    np.testing.assert_array_equal(found.recall_new_to_session, [1 / 2, np.nan, 1])


def test_recall_is_given_for_each_type():
    found = recsys.recommend("popular", context(repeats=True), {"top": 2}).metrics().iloc[0]
    assert (found["recall_type[view]"], found["recall_type[purchase]"]) == (1 / 2, 2 / 3)


def test_a_target_must_be_a_type_that_is_liked():
    with pytest.raises(InputError, match='"buy"'):
        context(target="buy")
    log = shop(event_types={"bookmark": ["view"]})
    with pytest.raises(InputError, match="no event of the type view is a like"):
        recsys.evaluate(log, "popular", split=SPLIT, target="view")


def test_a_liked_pair_weighs_as_its_heaviest_type():
    log = shop(weights={"view": 4, "purchase": 2})
    (past,) = (
        one.past for one in recsys.contexts(log, {"pivots": "2021-07-13", "window": "1d"}, True)
    )
    row = ItemKnn().likes(past)[np.flatnonzero(past.users.user_id == "u")].toarray()[0]
    assert dict(zip(past.items.item_id, row, strict=True)) == {"a": 1, "b": 1, "c": 1, "d": 0.5}


@pytest.mark.parametrize("seed", range(3))
def test_graded_ndcg_is_scikit_learns(seed):
    rng, k = np.random.default_rng(seed), [3, 10, 25][seed]
    gains = rng.lognormal(0, 2, (40, 30)) * (rng.random((40, 30)) < 0.3)
    gains[:, 0], scores = 1.5, rng.random(gains.shape)
    user, item = np.nonzero(gains)
    truth = pd.DataFrame({"user_id": user, "item_id": item, "relevance": gains[user, item]})
    lists = pd.DataFrame({"user_id": range(40), "items": np.argsort(-scores).tolist()})
    found = recsys.score(lists, truth, k=k).metrics
    assert found["ndcg_graded"] == pytest.approx(ndcg_score(gains, scores, k=k), rel=1e-12)
    top = np.take_along_axis(gains, np.argsort(-scores)[:, :k], axis=1)
    assert found["value"] == pytest.approx(top.sum(axis=1).mean())


def test_a_graded_item_is_worth_its_latest_score():
    rows = [("a", 10, 1), ("a", 7, 2), ("b", 9, 1), ("c", 9, 1), ("c", 2, 2)]
    truth = pd.DataFrame(rows, columns=["item_id", "rating", "timestamp"]).assign(user_id="u")
    truth["timestamp"] = truth.timestamp.map(day)
    lists = pd.DataFrame({"user_id": ["u"], "items": [["a", "c"]]})
    found = recsys.score(lists, truth, k=2, source={"value": "rating"}).metrics
    assert (found["value"], found["value_recall"]) == (7, 7 / 16)
    assert "value" not in recsys.score(lists, truth, k=2).metrics


def test_an_own_model_is_given_types_values_and_the_columns_asked_for():
    seen = {}

    class Curious:
        def fit(self, data):
            seen.update(events=data.events, items=data.items, size=len(data.item_ids))

        def score_requests(self, requests):
            seen.setdefault("asked", []).append(requests.events)
            return np.zeros((len(requests), seen["size"]))

    items = pd.DataFrame({"item_id": [*"abcd"], "brand": [*"WXYZ"], "title": "A title"})
    log = shop(items=items, extra_columns={"events": ["paid"], "items": ["brand", "title"]})
    recsys.recommend(Curious, next(recsys.contexts(log, SPLIT, surface="next_item")))
    for events in (seen["events"], pd.concat(seen["asked"])):
        assert set(events.type) == {"view", "purchase"} and events.value.max() >= 5
        assert list(events.paid.astype(float)) == list(events.value)
    assert dict(zip(seen["items"].item_id, seen["items"].brand, strict=True))["c"] == "Y"
    assert "extra:title" in seen["items"]


def test_the_ranker_follows_the_studys_metric_to_more_value(shared):
    log = recsys.read_log(shared / "data/complete-journey", value="sales_value")
    models = [{"name": "ranker", "label": "for likes", "aim": "ndcg"}, "ranker"]
    split = {"pivots": "2017-02-15", "window": "7d"}
    found = recsys.evaluate(log, models, split=split, metric="value").comparisons
    overall = found.query("segment == 'all' and layout == 'top'").set_index("metric")
    assert overall.verdict["value"] == "better"


def test_a_metric_of_value_is_refused_where_nothing_has_one():
    with pytest.raises(InputError, match=r"Set source\.value"):
        recsys.evaluate(recsys.log_from_frames(random_log()[0]), "popular", metric="value@5")


def baskets():
    events, _ = visits_log(events=1500)
    price = events.item_id.str[1:].astype(int) ** 2 + 1
    events = events[["user_id", "item_id", "timestamp", "session_id"]].assign(price=price)
    return recsys.log_from_frames(events, value="price", duplicates="drop")


@pytest.mark.slow
@pytest.mark.parametrize("metric", ["ndcg", "value_recall@5"])
def test_on_a_basket_value_recall_is_the_share_of_the_money(metric):
    options = {"surface": "basket", "split": {"window": "7d", "contexts": 2}, "metric": metric}
    found = recsys.evaluate(baskets(), ["popular", "together"], **options)
    cut = metric.removeprefix("ndcg").removeprefix("value_recall")
    hits = found.lists.query("model == 'together' and layout == 'top' and hit")
    hits = hits[hits["rank"] <= (5 if cut else 25)][["context", "request"]].assign(hit=1)
    sizes = found.per_request.query("model == 'together'")[
        ["context", "request", "place_in_session"]
    ]
    rows = found.truth.merge(hits, how="left").merge(sizes)
    rows = rows.assign(
        held=rows.gain * rows.hit, segment="place_in_session=" + rows.place_in_session.astype(str)
    )
    rows = pd.concat([rows, rows.assign(context="all")])
    sums = (
        pd.concat([rows, rows.assign(segment="all")])
        .groupby(["context", "segment"])[["held", "gain"]]
        .sum()
    )
    shares = found.metrics.query(f"metric == 'value_recall{cut}' and layout == 'top'")
    ours = shares[shares.model == "together"].set_index(["context", "segment"])
    np.testing.assert_allclose(ours.value[sums.index], sums.held / sums.gain)
    assert not ((ours.low > ours.value) | (ours.value > ours.high) | (ours.high > 1)).any()

    whole = "layout == 'top' and segment == 'all' and model == 'together'"
    tests = found.comparisons.query(whole).set_index("metric")
    pooled = shares.query("context == 'all' and segment == 'all'").set_index("model").value
    test = tests.loc[f"value_recall{cut}"]
    assert test.difference == pytest.approx(pooled["together"] - pooled[test.baseline])
    assert test.p_value == tests.p_value[f"value{cut}"]
    assert "ndcg_graded" not in set(found.metrics.metric)
    assert metric in " ".join(found.answer) and metric in set(
        found.tables["archetype_metrics"].metric
    )
    assert "value_recall" in found.report()


def test_ndcg_graded_cannot_decide_on_a_basket():
    with pytest.raises(InputError, match="value_recall"):
        recsys.evaluate(shop(), surface="basket", split=SPLIT, metric="ndcg_graded")


@pytest.mark.parametrize("surface", ["home", "next_item", "basket", "similar_items"])
def test_gains_and_types_are_the_same_in_small_pieces(surface, monkeypatch):
    events, rng = visits_log()[0][["user_id", "item_id", "timestamp"]], np.random.default_rng(0)
    types = rng.choice(["cart", "purchase"], len(events))
    events = events.assign(event_type=types, paid=rng.random(len(events)))
    log = recsys.log_from_frames(events, value="paid")
    (whole,) = recsys.contexts(log, SPLIT, True, surface=surface)
    expected, table = (whole.gains, whole.types), whole.truth_table()
    monkeypatch.setattr("recsys.surfaces.requests.PIECE", 7)
    (pieced,) = recsys.contexts(log, SPLIT, True, surface=surface)
    assert len(whole.gains) > 50 and whole.types.keys() == {"cart", "purchase"}
    np.testing.assert_equal((pieced.gains, pieced.types), expected)
    pd.testing.assert_frame_equal(pieced.truth_table(), table)
