import pandas as pd
import pytest

import recsys
from recsys.metrics.registry import metric_named
from recsys.study import build_study
from tests.logs import random_log

LISTS = pd.DataFrame({"user_id": ["ann-01", "bob-02"], "items": [["x", "a"], ["y"]]})
TRUTH = pd.DataFrame({"user_id": ["ann-01", "bob-02"], "item_id": ["a", "b"], "relevance": [3, 2]})


def misses(data):
    return 1 - data.lists.groupby("request").hit.any().reindex(data.requests.index, fill_value=0)


def scored(tmp_path, body, head="def mine(data):", **options):
    (tmp_path / "own.py").write_text(f"import numpy as np\n{head}\n    {body}\n")
    own = {"path": f"{tmp_path}/own.py:mine", "better": "higher", **options}
    return recsys.score(LISTS, TRUTH, k=2, cutoffs=[1], own_metrics=[own])


def test_a_function_decides_in_the_library_with_the_numbers_of_its_built_in_mirror():
    own = recsys.OwnMetric.of(misses, better="lower", least=0, most=1)
    log, split = recsys.log_from_frames(*random_log()), {"window": "10d", "contexts": 1}
    found = recsys.evaluate(
        log, ["random", "item_knn"], split=split, own_metrics=[own], metric="misses@5", cutoffs=[5]
    )
    means = found.metrics.query("layout == 'top'").groupby("metric")
    ours, mirror = (means.get_group(name) for name in ("misses@5", "hit_ratio@5"))
    assert ours[["value", "low", "high"]].to_numpy() == pytest.approx(
        1 - mirror[["value", "high", "low"]].to_numpy()
    )
    tests = found.comparisons.query("layout == 'top'").groupby("metric")
    ours, mirror = (tests.get_group(name) for name in ("misses@5", "hit_ratio@5"))
    assert list(ours.verdict) == list(mirror.verdict)
    assert list(ours.p_value) == pytest.approx(list(mirror.p_value))
    assert found.answer[0].startswith('"item_knn" is the best model')
    with pytest.raises(ValueError, match="unknown metric"):
        metric_named("misses")


def test_the_frames_hold_the_lists_and_the_truth():
    seen = []
    own = recsys.OwnMetric.of(lambda data: seen.append(data) or [1, None], name="n", better="lower")
    assert recsys.score(LISTS, TRUTH, k=2, own_metrics=[own]).metrics["n"] == 1
    (data,) = seen
    assert data.lists.to_numpy().tolist() == [
        [0, 1, "x", False, 0],
        [0, 2, "a", True, 3],
        [1, 1, "y", False, 0],
    ]
    assert data.truth.to_numpy().tolist() == [[0, "a", 3], [1, "b", 2]]
    assert (data.k, list(data.requests.user_id)) == (2, ["ann-01", "bob-02"])
    assert {*data.items.index} == {*"abxy"}


def test_a_file_is_read_afresh_and_a_series_is_aligned(tmp_path):
    assert scored(tmp_path, "return np.ones(2) * data.k").metrics["mine@1"] == 1
    found = scored(tmp_path, 'return data.lists.groupby("request").gain.sum()[::-1]')
    assert list(found.per_user.mine) == list(found.per_user.value) == [3, 0]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("return 1 / 0", r"raised ZeroDivisionError.*own.py, line 3: return 1 / 0"),
        ("return {}[data.requests.user_id[0]]", "KeyError: '<user>'"),
        ("raise SystemExit", "raised SystemExit"),
        ("return (", "loading own.py raised SyntaxError"),
        ("pass", "a number for each of the 2 requests, but its NoneType is not"),
        ("return 0.5", "its float is not"),
        ("return [1, 2, 3]", "its list of 3 is not"),
        ("return ['a', 'b']", "its list is not"),
        ("return data.lists", "its DataFrame is not"),
        ("return data.lists.query('hit').groupby('request').size()", "fill_value=0"),
        ("return [0, np.inf]", "inf for request 1"),
        ("return [-1, 0]", "-1 for request 0, which is not a finite number within its least"),
    ],
)
def test_a_faulty_function_gets_a_clear_error(tmp_path, body, message):
    with pytest.raises(recsys.InputError, match=f'^Metric "mine": .*{message}'):
        scored(tmp_path, body, least=0)


def test_a_missing_function_or_file_is_named(tmp_path):
    with pytest.raises(recsys.InputError, match=r'no such function\. Did you mean "mines"'):
        scored(tmp_path, "pass", "def mines(data):")
    with pytest.raises(recsys.InputError, match=r"gone\.csv does not exist"):
        scored(tmp_path, "pass", reads=[str(tmp_path / "gone.csv")])


@pytest.mark.parametrize(
    ("own", "message"),
    [
        ({"path": "own.py"}, "names no function"),
        ({"path": "own.py:ndcg"}, 'the name "ndcg" is taken'),
        ({"least": 1, "most": 1}, "least must be below most"),
        ({"better": "neither"}, '"mine" cannot decide'),
        ({"path": "own.py:mines"}, 'unknown metric "mine". Did you mean "mines"'),
    ],
)
def test_a_study_checks_the_declaration(tmp_path, own, message):
    own = {"path": "own.py:mine", "better": "higher"} | own
    with pytest.raises(recsys.InputError, match=message):
        build_study({"source": "log.csv", "own_metrics": [own], "metric": "mine"}, tmp_path, "s")
