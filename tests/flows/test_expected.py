"""The whole command against values from a separate implementation, and against published ones."""

import numpy as np
import pandas as pd
import pytest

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
