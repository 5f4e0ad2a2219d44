import numpy as np
import pandas as pd
import pytest
from pytest import approx

from recsys.errors import InputError
from recsys.ingest.source import Source
from recsys.library.logs import log_from_frames
from recsys.metrics.own import OwnMetric
from recsys.metrics.registry import metric_named
from recsys.online import bias
from recsys.online.options import Production
from recsys.online.served import VariantOptions, following_likes, judge_online, read_served
from recsys.splits.context import context_between
from recsys.splits.scope import Scope
from recsys.splits.split import SplitPoint
from tests.logs import day, events_of


def served(tmp_path, log, *lists):
    """Each list is (user, items, day, variant)."""
    rows = [
        (user, item, rank, day(when), variant)
        for user, items, when, variant in lists
        for rank, item in enumerate(items, 1)
    ]
    columns = ["user_id", "item_id", "rank", "timestamp", "variant"]
    pd.DataFrame(rows, columns=columns).to_parquet(tmp_path / "served.parquet")
    production = Production(path=str(tmp_path / "served.parquet"))
    return read_served(production, log, Source(events="events"))


def log_of(*events):
    return log_from_frames(events_of(*events), like_above=5)


def judged(listed, log, repeats=False):
    return judge_online(
        listed, log, VariantOptions(2, "7d", repeats, "A", "hit_ratio", ["recall@1"])
    )


def test_a_like_counts_for_the_latest_list_before_it(tmp_path):
    log = log_of(
        ("u", "h", 1),
        ("u", "h", 11),  # already had
        ("u", "a", 11),  # a hit of the first list
        ("u", "x", 11.5),  # a miss of the first list
        ("u", "b", 13),  # the first list showed it, but the second is the latest
        ("v", "a", 11, 2),  # no like
        ("v", "b", 17),  # too late
        ("w", "b", 10.5),
        ("z", "c", 30),
    )
    lists = [("u", "ba", 10, "A"), ("u", "hc", 12, "A"), ("v", "ab", 10, "A"), ("w", "bb", 10, "B")]
    listed = served(tmp_path, log, *lists, ("u", "ab", 99, "A"))
    online = judged(listed, log)
    values = online.metrics.set_index(["variant", "scope", "metric"]).sort_index()
    assert values.loc[("A", "all", "recall"), ["value", "lists", "users"]].tolist() == [
        0.5 / 3,
        3,
        2,
    ]
    assert values.value["A", "followed by a like", "recall"] == 0.5 / 2
    assert values.value["A", "all", "recall@1"] == 0
    assert values.value["B", "all", "precision"] == 0.5
    assert (
        "1 lists served after the log ends" in online.notes[0] and "repeats: 1" in online.notes[1]
    )
    assert "does not say which variant" in online.sentences[1]
    again = judged(listed, log, repeats=True).metrics.set_index(["variant", "scope", "metric"])
    assert again.value["A", "all", "recall"] == approx(1 / 3 / 3)


def test_a_production_log_that_cannot_be_judged_is_refused(tmp_path):
    log = log_of(("u", "a", 1))
    for one, message in [(("U", "a", 0, "A"), "user ids"), (("u", "a", 9, "A"), "after the log")]:
        with pytest.raises(InputError, match=message):
            served(tmp_path, log, one)
    with pytest.raises(InputError, match=r"production\.control"):
        Production(path="x", control="C").control_of(pd.Series(["A", "B"]))
    assert Production(path="x").control_of(pd.Series(["A", "B", "B"])) == "B"
    assert Production(path="x").control_of(pd.Series(["Control", "B", "B"])) == "Control"


def test_imitating_production_is_found_out(tmp_path):
    users = [f"u{number}" for number in range(40)]
    likes = [(user, item, 11) for user in users for item in "pqx"]
    log = log_of(*[("z", item, 1) for item in "pqxy"], *likes)
    lists = [
        one
        for user in users
        for one in [(user, "p", 10, "A"), (user, "q", 5, "A"), (user, "x", 25, "A")]
    ]
    cut = SplitPoint(name="c", pivot=day(10).value, end=day(20).value)
    context = context_between(log, "c", cut.pivot, cut.end, False)
    number = pd.Index(context.items.item_id).get_indexer
    tops = {
        model: np.tile(number(list(items)), (40, 1)).astype(np.int32)
        for model, items in {"copy": "pq", "own": "xy"}.items()
    }
    found = bias.imitation(
        context, cut, served(tmp_path, log, *lists), tops, metric_named("recall")
    )
    result = bias.judge_bias({"c": found}, "recall", dated=True)
    assert list(result.table.value) == approx([1 / 2, 2 / 3, 0, 0, 1 / 3, 1])
    assert result.flattered == ["copy"] and "67% of the test likes" in result.sentences[0]
    assert result.sentences[-2].endswith('changes: "own" takes the lead.')
    assert result.notes == result.sentences[-2:-1]
    assert result.sentences[-1] == (
        '"copy" leads "own" on all likes, 0.6667 against 0.3333, but trails it on those never '
        "shown, 0.0000 against 1.0000."
    )


def test_bias_is_measured_in_accuracy():
    names = ["recall@5", "recall[film]", "diversity", "calibration@5"]
    assert [bias.accuracy_metric(name).name for name in names] == [*names[:2], "ndcg", "ndcg"]


def test_a_like_that_is_taken_back_in_time_does_not_count_for_a_list():
    rows = [("u", "undone", 2), ("u", "undone", 4, 2), ("u", "kept", 2), ("u", "kept", 9, 2)]
    lists = pd.DataFrame({"user_id": "u", "time": [day(1).value, day(3).value]})
    likes = following_likes(lists, log_from_frames(events_of(*rows), like_above=5), "7d", False)
    assert likes.to_numpy().tolist() == [[0, "kept"]]


def test_with_a_target_only_its_events_count_or_hide(tmp_path):
    events = events_of(("u", "a", 1), ("u", "a", 11), ("u", "b", 11)).drop(columns="rating")
    log = log_from_frames(events.assign(kind=["view", "purchase", "view"]))
    log = Scope(target=("purchase",)).of(log)
    listed = served(tmp_path, log, ("u", "ab", 10, "A"))
    assert list(following_likes(listed.lists, log, "7d", False).item_id) == ["a"]


@pytest.mark.parametrize("metric", ["value", "recall_type[cart]"])
def test_ndcg_stands_in_for_a_metric_that_plain_likes_do_not_give(metric, tmp_path):
    log = log_of(("u", "h", 1), ("u", "a", 11), ("v", "b", 30))
    listed = served(tmp_path, log, ("u", "ab", 10, "A"))
    online = judge_online(listed, log, VariantOptions(2, "7d", False, "A", metric, [metric]))
    assert 'Online, ndcg is 1.0000 for "A"' in online.sentences[0]
    assert online.metric == bias.accuracy_metric(metric).name == "ndcg"


def test_served_lists_have_value_and_the_studys_own_metrics(tmp_path):
    events = events_of(("u", "h", 1), ("u", "a", 11), ("u", "x", 11), ("v", "b", 30))
    log = log_from_frames(events.assign(price=[1, 20, 5, 1]), like_above=5, value="price")
    listed = served(tmp_path, log, ("u", "ab", 10, "A"), (None, "ab", 10, "A"))
    options = VariantOptions(2, "7d", False, "A", "value", [])

    def judged_with(function):
        own = OwnMetric.of(function, name="mine", better="higher")
        online = judge_online(listed, log, options, [own])
        return online, online.metrics.query("scope == 'all'").set_index("metric").value

    online, values = judged_with(lambda data: data.lists.groupby("request").gain.sum() / 2)
    assert values[["value", "value_recall", "mine"]].tolist() == [20, 20 / 25, 10]
    assert online.metric == "value"
    online, values = judged_with(lambda data: data.requests.given_item_id)
    assert "mine" not in values and "without the study's own metrics" in online.notes[0]
