"""The whole command against values from a separate implementation, and against published ones."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

import recsys
from recsys.store.runs import list_runs
from recsys.store.workspace import Workspace


@pytest.mark.parametrize("name", ["movietweetings-100k", "ml-100k"])
def test_every_expected_value(name, shared, served_command, tmp_path):
    expected = pd.read_csv(shared / "expected" / f"{name}.csv")
    when = ["--pivot", expected.context[0], "--window", expected.window[0]]
    models = ["--models", ",".join(expected.model.unique())]
    done = served_command("evaluate", shared / "data" / name, *when, *models, "--out", tmp_path)
    assert done.returncode == 0, done.stderr

    (run,) = list_runs(Workspace(tmp_path))
    assert str(run.report) in done.stdout and "most_liked" in done.stdout
    assert done.stderr == ""
    ours = run.frame("metrics").query("segment == 'all'")
    both = expected.merge(ours, "left", ["context", "model", "layout", "metric"])
    assert list(both.users_y) == list(both.users_x)
    for row in both.itertuples():
        tolerance = 5e-3 if row.model == "previous_content" else 1e-5
        assert row.value_y == pytest.approx(row.value_x, rel=tolerance, abs=1e-5), row


@pytest.fixture
def movielens(shared):
    names = ["user_id", "item_id", "rating", "timestamp"]
    return lambda file="u.data": pd.read_csv(shared / "data/ml-100k" / file, sep="\t", names=names)


@pytest.fixture
def run_given(run_study, tmp_path):
    def run(train, test, **options):
        train.to_csv(tmp_path / "train.csv", index=False)
        test.to_csv(tmp_path / "test.csv", index=False)
        split = {"kind": "given", "test": "test.csv"}
        metrics = run_study(source="train.csv", split=split, **options).frame("metrics")
        pooled = metrics.query("context == 'all' and segment == 'all'")
        return pooled.set_index(["model", "layout", "metric"]).value

    return run


def test_sar_as_published_by_microsoft_recommenders(movielens, run_given):
    rows = (
        movielens().assign(z=np.random.RandomState(42).rand(100_000)).sort_values(["item_id", "z"])
    )
    by_item = rows.groupby("item_id").z
    trains = by_item.cumcount() < (0.75 * by_item.transform("size")).round()
    assert trains.sum() == 75_066
    rows = rows.drop(columns="z")
    found = run_given(
        rows[trains], rows[~trains], models=["sar"], like_above=0, layouts={"top": 10}
    )
    published = {"map_trec": 0.114038, "ndcg": 0.393819, "precision": 0.340615, "recall": 0.185377}
    assert {name: found["sar", "top", name] for name in published} == pytest.approx(
        published, abs=1e-4
    )


def test_user_mean_as_published_by_mymedialite(movielens, run_given):
    found = run_given(movielens("u1.base"), movielens("u1.test"), models=["user_mean"])
    assert found["user_mean", "rating", "rmse"] == pytest.approx(1.062995, abs=1e-4)
    assert found["user_mean", "rating", "mae"] == pytest.approx(0.850191, abs=1e-4)


def test_biases_and_svd_as_published_by_surprise(movielens, run_given):
    rows, order = movielens(), np.arange(100_000)
    np.random.RandomState(0).shuffle(order)
    folds = np.split(order, 5)
    found = sum(run_given(rows.drop(f), rows.loc[f], models=["biases", "svd"]) for f in folds) / 5
    assert found["biases", "rating", "rmse"] == pytest.approx(0.943969, abs=1e-4)
    assert found["biases", "rating", "mae"] == pytest.approx(0.748373, abs=1e-4)
    assert found["svd", "rating", "rmse"] <= 0.94


OFF_HOME = [
    *(("movietweetings-100k", one) for one in ("next_item", "similar_items", "basket")),
    *(("complete-journey", one) for one in ("next_item", "similar_items", "basket", "home")),
]


@cache
def real_log(folder):
    return recsys.read_log(folder, value="sales_value" if "journey" in folder.name else [])


@pytest.mark.parametrize(("name", "surface"), OFF_HOME)
def test_every_surfaces_expected_values(name, surface, shared):
    expected = pd.read_csv(shared / "expected/surfaces.csv")
    expected = expected[(expected.log == name) & (expected.surface == surface)]
    split = {"pivots": expected.context.iloc[0], "window": expected.window.iloc[0]}
    options = {"split": split, "surface": surface, "repeats": name == "complete-journey"}
    ours = recsys.evaluate(real_log(shared / "data" / name), expected.model.unique(), **options)
    ours = ours.metrics.query("segment == 'all' and layout == 'top'")
    for row in expected.merge(ours, "left", ["context", "model", "metric"]).itertuples():
        tolerance = 1e-5 if row.model == "popular" else 5e-3
        assert row.users == row.requests, row
        assert row.value_y == pytest.approx(row.value_x, rel=tolerance, abs=1e-6), row


@pytest.mark.parametrize("surface", ["home", "next_item"])
def test_the_expected_values_of_combined_models(surface, shared):
    expected = pd.read_csv(shared / "expected/candidates.csv").query("surface == @surface")
    mix = {"name": "blend", "label": "mix", "of": {"popular": 1, "previous_content": 2}}
    staged = {"name": "previous_content", "label": "staged", "candidates": {"from": "popular"}}
    log, models = real_log(shared / "data/movietweetings-100k"), ["popular", "previous_content"]
    split = {"pivots": "2013-07-15", "window": "7d"}
    ours = recsys.evaluate(log, [*models, mix, staged], split=split, surface=surface).metrics
    ours = ours.query("segment == 'all' and layout == 'top'")
    both = expected.merge(ours, "left", ["context", "model", "metric"])
    assert len(both) == 4 and list(both.users) == list(both.requests)
    assert list(both.value_y) == pytest.approx(list(both.value_x), rel=5e-3)


def test_anonymous_visits_as_in_the_papers(shared):
    split, models = {"pivots": "2016-05-26", "window": "7d"}, ["popular", "previous_content"]
    log, models = real_log(shared / "data/diginetica"), [*models, "session_knn"]
    ours = recsys.evaluate(log, models, split=split, repeats=True, layouts={"top": 20})
    assert any(note.startswith("surface is next_item") for note in ours.notes)
    warm = ours.metrics.query("segment == 'history=warm' and context == 'all'")
    warm = warm.set_index(["model", "metric"])
    assert warm.users["popular", "mrr"] == 60_858
    assert warm.value["session_knn", "hit_ratio"] > 0.515
    assert warm.value["session_knn", "mrr"] > 0.180
    for model, values, slack in [
        ("popular", (0.010976, 0.001493), {"abs": 1e-6}),
        ("previous_content", (0.350850, 0.131314), {"rel": 5e-3}),
    ]:
        assert tuple(warm.value[model][["hit_ratio", "mrr"]]) == pytest.approx(values, **slack)
