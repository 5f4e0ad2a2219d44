"""Lists made elsewhere, through the commands and the flow."""

import json

import pandas as pd
import pytest
from pytest import approx

from recsys.errors import InputError
from tests.logs import day, random_log

SPLIT = {"pivots": ["2021-07-27", "2021-08-03"], "window": "5d"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory, command):
    folder = tmp_path_factory.mktemp("lists")
    events, items = random_log()
    events.to_parquet(folder / "events.parquet")
    items.to_parquet(folder / "items.parquet")
    (folder / "study.yaml").write_text(json.dumps(study_of(folder)))
    done = command("split", "study.yaml", "--out", "export", "--truth", "truth", cwd=folder)
    assert done.returncode == 0, done.stderr
    lists = [most_liked(folder / "export" / pivot) for pivot in SPLIT["pivots"]]
    pd.concat(lists).to_csv(folder / "lists.csv", index=False)
    return folder


def study_of(folder):
    source = {"events": str(folder / "events.parquet"), "items": str(folder / "items.parquet")}
    return {"source": source, "split": SPLIT, "repeats": False}


def most_liked(export):
    """The built-in model of that name, from the export alone."""
    train, users, items = (
        pd.read_parquet(export / f"{n}.parquet") for n in ("train", "users", "items")
    )
    likes = train.groupby("item_id").like.sum().reindex(items.item_id)
    best = likes.sort_values(ascending=False, kind="stable").index
    had = train[train.kind != "bookmark"].groupby("user_id").item_id.agg(set)
    lists = [" ".join(best.difference([*had.get(user, [])], sort=False)) for user in users.user_id]
    return users.assign(items=lists)


def test_the_export_holds_no_future_and_overwrites_nothing(folder, command):
    export = folder / "export/2021-07-27"
    assert {file.stem for file in export.iterdir()} == {"train", "users", "items"}
    events = pd.read_parquet(folder / "events.parquet").drop_duplicates()
    train = pd.read_parquet(export / "train.parquet")
    assert len(train) == (events.timestamp < day(26)).sum() and train.timestamp.max() < day(26)
    again = command("split", "study.yaml", "--out", "export", cwd=folder)
    assert again.returncode == 2 and "nothing is overwritten" in again.stderr


def test_lists_from_the_export_score_as_the_built_in_model(folder, run_study, command):
    models = [
        {"name": "most_liked", "period": "all"},
        {"name": "lists", "path": str(folder / "lists.csv")},
    ]
    metrics = run_study(**study_of(folder), models=models, metric="ndcg@10", cutoffs=[3]).frame(
        "metrics"
    )
    values = metrics.set_index(
        ["model", "context", "layout", "segment", "metric"]
    ).value.sort_index()
    built_in = values["most_liked"]
    untimed = built_in[~built_in.index.get_level_values("metric").str.endswith("_seconds")]
    pd.testing.assert_series_equal(values["lists"], untimed)

    pivot = SPLIT["pivots"][0]
    files = ["--truth", f"truth/{pivot}.parquet", "--train", f"export/{pivot}/train.parquet"]
    options = [
        "--items",
        "items.parquet",
        "--context",
        pivot,
        "--cutoff",
        3,
        "--cutoff",
        10,
        "--json",
    ]
    scored = json.loads(command("score", "lists.csv", *files, *options, cwd=folder).stdout)
    # Without the pivot, new items are counted from the last training event.
    expected = untimed[pivot, "top", "all"].drop(["recall_new", "recall_old"], errors="ignore")
    # The exported truth holds only likes.
    expected = expected[~expected.index.str.match("dislikes|like_share|judged_items")]
    assert {"ndcg@10", "gini@3", "calibration", "recall[film]"} < {*expected.index}
    assert {name: scored[name] for name in expected.index} == approx(expected.to_dict())


def test_an_early_pivot_is_refused_before_any_model_is_fitted(folder, run_study, tmp_path):
    lists = {"name": "lists", "path": str(folder / "lists.csv"), "trained_until": "2021-08-01"}
    with pytest.raises(InputError, match="may have seen the test events of 2021-07-27"):
        run_study(**study_of(folder), models=["popular", lists])
    assert list(tmp_path.rglob("events.parquet")) and not list(tmp_path.rglob("lists.parquet"))


def test_production_is_judged_and_judged_again_when_its_log_changes(folder, run_study, tmp_path):
    served = pd.read_csv(folder / "lists.csv").rename(columns={"context": "timestamp"})

    def tables(length):
        served.assign(items=served["items"].str.split().str[:length]).to_parquet(
            tmp_path / "served.parquet"
        )
        models = [{"name": "most_liked", "period": "all"}, "random"]
        run = run_study(**study_of(folder), models=models, production="served.parquet")
        paths = {stage["name"]: stage["path"] for stage in run.manifest()["stages"]}
        online, imitation = (pd.read_parquet(paths[n]) for n in ("online", "imitation"))
        return run.frame("metrics"), online, imitation.set_index(["model", "measure"]).value

    offline, online, imitation = tables(25)
    ndcg = offline.set_index(["context", "model", "layout", "segment", "metric"]).value[
        "all", "most_liked", "top", "all", "ndcg"
    ]
    assert online.set_index(["scope", "metric"]).value["all", "ndcg"] == approx(ndcg)
    assert imitation["most_liked"].tolist() == approx([1, ndcg, 0])
    assert tables(5)[2]["most_liked", "overlap"] == approx(5 / 25)
