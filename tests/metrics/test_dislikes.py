import pandas as pd
import pytest

import recsys
from tests.logs import context_of, events_of, random_log, visits_log

COUNTS = {"dislikes", "like_share", "judged_items"}
SPLIT = {"window": "10d", "contexts": 2}


@pytest.fixture(scope="module")
def run():
    log = recsys.log_from_frames(*random_log())
    return log, recsys.evaluate(log, ["popular", "random"], split=SPLIT, cutoffs=[1])


def by_hand(context, model):
    """Each test user's likes and dislikes among their top list."""
    test, lists = context.test, recsys.recommend(model, context).lists
    scores = pd.DataFrame(
        {
            "user_id": context.past.users.user_id.array.take(test.user),
            "item_id": context.items.item_id.array.take(test.item),
            "time": test.time,
            "score": test.score,
        }
    ).dropna()
    latest = scores.sort_values(["time", "score"]).groupby(["user_id", "item_id"]).score.last()
    listed = lists[lists.layout == "top"].join(latest, ["user_id", "item_id"])
    return (listed.score > 5).sum(), (listed.score <= 5).sum(), len(context.users)


def test_a_run_gives_the_ratio_of_sums_with_an_interval_a_verdict_and_its_count(run):
    log, found = run
    sums = {
        model: pd.DataFrame([by_hand(one, model) for one in recsys.contexts(log, SPLIT)]).sum()
        for model in ("popular", "random")
    }
    rows = found.metrics.query("context == 'all' and segment == 'all' and layout == 'top'")
    rows = rows.set_index(["model", "metric"])
    for model, (likes, dislikes, users) in sums.items():
        own = rows.loc[model]
        assert own.value["dislikes"] == pytest.approx(dislikes / 25 / users)
        assert own.value["judged_items"] == likes + dislikes
        assert own.value["like_share"] == pytest.approx(likes / (likes + dislikes))
        assert own.low["like_share"] < own.value["like_share"] < own.high["like_share"]
        assert 0 < own.value["judged_items@1"] < 100
        assert "like_share@1" not in own.index
    tests = found.comparisons.query("segment == 'all' and layout == 'top'").set_index("metric")
    shares = rows.value.xs("like_share", level="metric")
    assert tests.difference["like_share"] == pytest.approx(shares["random"] - shares["popular"])
    assert tests.verdict["like_share"] == "unclear"
    assert not {"like_share@1", "judged_items"} & {*tests.index}


def test_the_latest_score_decides_and_who_liked_nothing_is_not_tested():
    past = [("old", item, 0) for item in "abcd"]
    window = [("ann", "a", 2, 2), ("ann", "a", 3), ("ann", "b", 2), ("ann", "b", 3, 1)]
    window += [("ann", "c", 2, "bookmark"), ("bob", "a", 2, 1)]
    served = recsys.recommend("popular", context_of(past + window, 1), {"top": 4})
    assert served.metrics().dislikes.to_dict() == {"ann": 1 / 4}


def test_they_need_scores_and_the_home_page():
    events = visits_log()[0]
    for context in (
        context_of(events, 30, surface="next_item"),
        context_of(events[["user_id", "item_id", "timestamp"]], 30),
    ):
        assert not COUNTS & {*recsys.recommend("popular", context).metrics()}


@pytest.mark.parametrize("name", ["dislikes", "like_share", "dislikes@5", "judged_items"])
def test_they_cannot_decide(run, name):
    with pytest.raises(recsys.InputError, match=f'"{name}" cannot decide'):
        recsys.evaluate(run[0], metric=name)


@pytest.mark.parametrize("qrels", [False, True])
@pytest.mark.parametrize(("users", "share"), [(33, None), (34, 2 / 3)])
def test_scored_lists_have_a_like_share_from_100_judged_items(users, share, qrels):
    scores = {"a": 9, "b": 8, "c": 2, "unlisted": 1}
    truth = events_of(*((f"u{n}", i, 0, s) for n in range(users) for i, s in scores.items()))
    if qrels:
        truth = truth[["user_id", "item_id"]].assign(relevance=(truth.rating > 5) * 1)
    lists = pd.DataFrame({"user_id": truth.user_id.unique(), "items": [[*"abcx"]] * users})
    found = recsys.score(lists, truth, k=4).metrics
    assert (found["dislikes"], found["judged_items"]) == (1 / 4, 3 * users)
    assert found.get("like_share") == share
