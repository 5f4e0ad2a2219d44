"""Lists judged as given, against values worked out by hand."""

import json
from math import log2

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from recsys.errors import InputError
from recsys.library.score import score
from tests.logs import events_of

ACCURACY = [
    "ndcg",
    "hit_ratio",
    "precision",
    "recall",
    "mrr",
    "map",
    "map_trec",
    "mar",
    "r_precision",
]


def long(**lists):
    rows = [(user, *place) for user, items in lists.items() for place in enumerate(items, 1)]
    return pd.DataFrame(rows, columns=["user_id", "rank", "item_id"])


def pairs(**liked):
    return long(**liked).drop(columns="rank")


@pytest.mark.parametrize(
    ("shown", "truth", "k", "expected"),
    [
        ("axyzw", "a", 5, {"precision": 0.2, "recall": 1}),
        ("ab", "abcd", 2, {"map": 1, "map_trec": 0.5, "r_precision": 0.5}),
        ("abc", "abcd", 2, {"ndcg": 1}),
        ("xay", "ab", 3, {"ndcg": 0.3869, "mrr": 0.5, "mar": (0 + 0.5 + 0.5) / 3}),
        ("axy", "aa", 3, {"precision": 1 / 3, "recall": 1, "map": 1}),
        ("aab", "ab", 3, {"recall": 1, "ndcg": 0.9197, "r_precision": 0.5}),
        ("a", "ab", 5, {"precision": 0.2, "recall": 0.5, "map": 0.5, "ndcg": 0.6131}),
        ("xaybc", "abc", 5, {"r_precision": 1 / 3, "map": (1 / 2 + 2 / 4 + 3 / 5) / 3}),
    ],
)
def test_accuracy(shown, truth, k, expected):
    metrics = score(long(u=shown), pairs(u=truth), k=k).metrics
    assert {name: metrics[name] for name in expected} == approx(expected, abs=5e-5)


def test_all_that_is_amiss_is_counted():
    lists = long(u1="aaba", u3="a")
    scored = score(lists, pairs(u1="ab", u2="a"), items=pd.DataFrame({"item_id": ["a"]}), k=5)
    assert scored.metrics["hit_ratio"] == 0.5
    assert scored.counts == {
        "test users": 2,
        "unserved users": 1,
        "lists of users with no truth": 1,
        "empty slots": 1,
        "repeats": 2,
        "unknown items": 1,
    }


def test_users_with_no_like_are_not_tested():
    scored = score(long(u1="a", u2="a"), pairs(u1="a", u2="b").assign(rating=[9, 3]), k=1)
    assert (scored.counts["test users"], scored.metrics["precision"]) == (1, 1)


def test_the_truth_is_on_the_scale_of_the_training_events():
    lists, truth = long(u="ab"), pairs(u="ab").assign(rating=[4, 5])
    assert score(lists, truth, k=2).metrics["precision"] == 1
    assert score(lists, truth, k=2, like_above=4).metrics["precision"] == 0.5
    with pytest.raises(InputError, match="no like"):
        score(lists, truth, pairs(v="abc").assign(rating=[9, 10, 7]))


def test_a_relevance_of_zero_is_no_like():
    truth = pairs(u="abc").assign(relevance=[0, 1, 2])
    assert score(long(u="ab"), truth, k=2).metrics["ndcg"] == approx(0.3869, abs=5e-5)


def test_a_judgement_of_nobody_is_refused():
    with pytest.raises(InputError, match="row 2 has no user id"):
        score(long(u="a"), pairs(u="ab").assign(user_id=["u", ""], relevance=1))


def test_a_truth_may_hold_a_list_for_each_user():
    truth = pd.DataFrame({"user_id": ["u", "v"], "items": [["a", "b"], []]})
    assert score(long(u="ax"), truth, k=2).metrics["recall"] == 0.5


def test_ids_are_text_in_every_format(tmp_path):
    pd.DataFrame({"user_id": [1], "item_id": [7], "rank": [1]}).to_parquet(tmp_path / "l.parquet")
    (tmp_path / "t.csv").write_text("user_id,item_id\n1,7\n1,007\n")
    assert score(tmp_path / "l.parquet", tmp_path / "t.csv").metrics["recall"] == 0.5


def test_padding_is_not_item_zero():
    scored = score(long(u=[1], v=[1]), pairs(u=[0], v=[1]), k=5)
    assert list(scored.per_user.hit_ratio) == [0, 1]


def test_unknown_items_are_outside_coverage():
    catalogue = pd.DataFrame({"item_id": ["a", "b"]})
    scored = score(long(u="ay", v="az"), pairs(u="a", v="b"), items=catalogue, k=2)
    assert (scored.metrics["coverage"], scored.counts["unknown items"]) == (0.5, 2)


@pytest.mark.parametrize(("lists", "noun"), [(long(U1="a"), "user"), (long(u1="A"), "item")])
def test_ids_that_match_nothing_are_an_error(lists, noun):
    with pytest.raises(InputError, match=f"none of its {noun} ids"):
        score(lists, pairs(u1="a"))


def test_exposure():
    truth, items = pairs(u="a", v="a", w="a"), pd.DataFrame({"item_id": list("abcdef")})
    metrics = score(long(u="ab", v="ac", w="de"), truth, items=items, k=2).metrics
    assert metrics["personalisation"] == approx(5 / 6)
    assert metrics["shannon_entropy"] == approx(log2(3) / 3 + 4 * log2(6) / 6)
    # Exposure is 2, 1, 1, 1, 1, 0: its 15 pairs differ by 10 in all.
    assert metrics["gini"] == approx(10 / (6 * 6))
    assert (metrics["coverage"], metrics["entropy"]) == (5 / 6, 1)


def test_personalisation_of_unequal_lists_leaves_out_the_unserved():
    metrics = score(long(u="a", v="abcd"), pairs(u="a", v="a", w="a"), k=4).metrics
    assert metrics["personalisation"] == approx(1 - 1 / 2)


def test_a_missing_input_leaves_a_metric_out():
    scored = score(long(u="ab"), pairs(u="a"))
    assert set(scored.metrics) == {*ACCURACY, "shannon_entropy", "entropy"}
    assert "Left out, because the catalogue is unknown: coverage, gini." in scored.notes


def test_training_events_change_no_accuracy():
    lists, truth = long(u="hab", new="a"), pairs(u="hb", new="c")
    alone, informed = score(lists, truth, k=3), score(lists, truth, pairs(u="h", v="ha"), k=3)
    assert alone.per_user[ACCURACY].equals(informed.per_user[ACCURACY])
    assert list(informed.per_user.self_information) == approx([1, (0 + 1 + 1) / 3])


def test_a_file_of_several_contexts_needs_one_named():
    lists = pd.concat([long(u="a").assign(context="x"), long(u="ba").assign(context="y")])
    assert score(lists, pairs(u="a"), context="y").metrics["mrr"] == 0.5
    with pytest.raises(InputError, match="Choose from: x, y"):
        score(lists, pairs(u="a"))


some_lists = st.lists(st.text("abcdef", min_size=1, max_size=6), min_size=3, max_size=6)


@pytest.mark.slow
@given(some_lists, some_lists, st.integers(1, 7), st.randoms())
def test_properties(shown, liked, k, random):
    lists = long(keep="a", **{f"u{at}": items for at, items in enumerate(shown)})
    truth = pairs(keep="a", **{f"u{at}": items for at, items in enumerate(liked)})
    train = pairs(u0="ab", u1="bc", other="cde")
    items = pd.DataFrame({"item_id": list("abcde"), "genres": ["x", "x|y", "z", "", "y"]})
    metrics = score(lists, truth, train, items, k=k).metrics
    unbounded = "pairwise_distance calibration diversity serendipity novelty"
    unbounded += " shannon_entropy self_information"
    assert all(0 <= metrics[name] <= 1 + 1e-12 for name in metrics.keys() - unbounded.split())

    def mixed(frame):
        return pd.concat([frame, frame]).sample(frac=1, random_state=random.randrange(99))

    assert score(mixed(lists), mixed(truth), mixed(train), items, k=k).metrics == metrics
    fewer = score(lists[lists.user_id != "u1"], truth, k=k).metrics
    assert np.all([fewer[name] <= metrics[name] for name in ACCURACY])


def test_the_command_gives_trec_evals_values_without_prefect(shared, command):
    folder = shared / "data/formats/trec"
    arguments = folder / "results.test", "--truth", folder / "qrels.test", "--k", 10, "--json"
    done = command("score", *arguments, env={"PYTHONPROFILEIMPORTTIME": "1"})
    expected = {
        "precision": 0.3,
        "recall": 0.0317,
        "ndcg": 0.3016,
        "map_trec": 0.0259,
        "hit_ratio": 0.6667,
    }
    metrics = json.loads(done.stdout)
    assert {name: metrics[name] for name in expected} == approx(expected, abs=5e-5)
    assert "pandas" in done.stderr and "prefect" not in done.stderr


def test_bad_options_are_bad_input():
    with pytest.raises(InputError, match="k: "):
        score(long(u="a"), pairs(u="a"), k=0)


def test_a_like_that_is_taken_back_is_no_truth():
    truth = events_of(("ann", "a", 1, 9), ("ann", "a", 2, 2), ("ann", "b", 1, 9))
    lists = pd.DataFrame({"user_id": ["ann"], "items": [["a", "b"]]})
    assert score(lists, truth, k=2, like_above=5).metrics["mrr"] == 1 / 2
