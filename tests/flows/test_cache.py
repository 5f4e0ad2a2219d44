"""A stale hit is a wrong result: whatever changes, a warm run equals one in an empty workspace."""

import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from recsys.errors import ModelError
from recsys.store.runs import list_runs
from recsys.store.workspace import Workspace
from tests.logs import day, random_log
from tests.splits.test_returns import END, orders

EVENTS, ITEMS = random_log()
STUDY = {
    "source": {"events": "events.csv", "items": "items.csv"},
    "repeats": False,
    "split": {"pivots": ["2021-08-01"], "window": "4d"},
    "models": ["item_knn"],
}


@pytest.fixture
def run(run_study, tmp_path):
    def run(events=EVENTS, items=ITEMS, out="warm", **changes):
        events.to_csv(tmp_path / "events.csv", index=False)
        items.to_csv(tmp_path / "items.csv", index=False)
        return run_study(out, **STUDY | changes)

    return run


def numbers(run):
    metrics = run.frame("metrics")
    return metrics[~metrics.metric.str.endswith("seconds")].reset_index(drop=True)


def computed(run):
    return [stage for stage in run.manifest()["stages"] if stage["status"] != "cached"]


def test_a_second_run_computes_nothing_and_a_new_day_only_its_context(run):
    daily = {"split": {"window": "1d", "contexts": 3}, "repeats": None}
    first = run(EVENTS[EVENTS.timestamp < day(39)], **daily)
    second = run(EVENTS[EVENTS.timestamp < day(39)], **daily)
    assert computed(second) == []
    pd.testing.assert_frame_equal(first.frame("metrics"), second.frame("metrics"))

    newcomer = {
        "user_id": "a",
        "item_id": "a",
        "timestamp": day(39.5),
        "rating": 9,
        "kind": "review",
    }
    grown = pd.concat([EVENTS, pd.DataFrame([newcomer])])
    third = run(grown, **daily)
    assert list(third.manifest()["contexts"]) == ["2021-08-07", "2021-08-08", "2021-08-09"]
    assert {stage["context"] for stage in computed(third)} == {None, "2021-08-09"}
    pd.testing.assert_frame_equal(numbers(third), numbers(run(grown, out="empty", **daily)))


def test_another_sample_is_computed_afresh_and_has_a_history_of_its_own(run):
    half = {"source": STUDY["source"] | {"sample": 0.5}}
    whole, warm, cold = run(), run(**half), run(out="empty", **half)
    pd.testing.assert_frame_equal(numbers(warm), numbers(cold))
    assert not numbers(warm).equals(numbers(whole))
    assert warm.manifest()["protocol"] != whole.manifest()["protocol"]


def test_the_window_that_a_workspace_chose_is_kept_for_that_log(run):
    def window(events):
        ran = run(events, split={"contexts": 1}, models=["popular"])
        return ran.manifest()["study"]["split"]["window"]

    busier, another = (random_log(seed, events=30_000, users=1500)[0] for seed in (1, 2))
    grown = pd.concat([EVENTS, busier])
    assert [window(events) for events in (EVENTS, grown, another)] == ["7d", "7d", "1d"]


def test_a_kept_window_that_gives_no_context_is_given_up(run):
    options = {"split": {"contexts": 1}, "models": ["popular"]}
    assert run(**options).manifest()["study"]["split"]["window"] == "7d"
    trimmed = run(EVENTS[EVENTS.timestamp >= day(35)], **options)
    assert trimmed.manifest()["study"]["split"]["window"] == "1d"


EDITS = {
    "score": lambda row: {
        "events": EVENTS.assign(rating=EVENTS.rating.mask(chosen(row), 11 - EVENTS.rating))
    },
    "removal": lambda row: {"events": EVENTS[~chosen(row)]},
    "genre": lambda row: {
        "items": ITEMS.assign(genres=ITEMS.genres.mask(ITEMS.index == row, "New"))
    },
    "like_above": lambda row: {"like_above": 7},
    "model": lambda row: {"models": [{"name": "item_knn", "neighbours": 2 + row}]},
    "layout": lambda row: {"layouts": {"top": 5 + row, "per_category": 2}},
}


def chosen(row):
    return EVENTS.index % 20 == row


@pytest.mark.parametrize("edit", EDITS)
def test_after_an_edit_a_warm_run_equals_a_cold_one(edit, run):
    before, changes = numbers(run()), EDITS[edit](3)
    warm = numbers(run(**changes))
    assert not warm.equals(before)
    pd.testing.assert_frame_equal(warm, numbers(run(out="empty", **changes)))


@settings(max_examples=3, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.dictionaries(st.sampled_from(sorted(EDITS)), st.integers(0, 19), min_size=2))
def test_after_any_edits_a_warm_run_equals_a_cold_one(run, tmp_path, edits):
    changes = {key: value for edit, row in edits.items() for key, value in EDITS[edit](row).items()}
    shutil.rmtree(tmp_path / "empty", ignore_errors=True)
    pd.testing.assert_frame_equal(numbers(run(**changes)), numbers(run(out="empty", **changes)))


def test_deleted_and_truncated_stage_files_are_computed_again(run, tmp_path):
    first = run()
    for damage in (Path.unlink, lambda path: path.write_bytes(path.read_bytes()[:100])):
        stages = [stage for stage in run().manifest()["stages"] if stage["path"]]
        for stage in stages:
            if Path(stage["path"]).is_relative_to(tmp_path / "warm" / "stages"):
                damage(Path(stage["path"]))
        again = run()
        assert {"ingest", "split", "recommend", "measure"} <= {
            one["name"] for one in computed(again)
        }
        pd.testing.assert_frame_equal(numbers(again), numbers(first))


OWN = """
import importlib

class Mine:
    def fit(self, data):
        print("fitting")
        self.counts = data.events.item_id.value_counts() * importlib.import_module("helper").SIGN

    def score(self, user_ids):
        return self.counts
"""


def test_an_own_model_is_keyed_on_what_it_really_loaded(run, tmp_path, monkeypatch, caplog):
    (tmp_path / "mine.py").write_text(OWN)
    (tmp_path / "far").mkdir()
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "far"))

    def with_sign(sign, **options):
        (tmp_path / "far/helper.py").write_text(f"SIGN = {sign}")
        return run(models=[{"name": "python", "path": "mine.py:Mine", "depends_on": []}], **options)

    first, edited, back = with_sign("+1"), with_sign("-1"), with_sign("+1")
    assert not numbers(edited).equals(numbers(first))
    pd.testing.assert_frame_equal(numbers(edited), numbers(with_sign("-1", out="empty")))
    assert computed(back) == [] and numbers(back).equals(numbers(first))
    assert back.manifest()["peak_memory"]["python"] > 10 * 2**20
    logged = [one.message for one in caplog.records if one.name == "prefect.task_runs"]
    assert "python at 2021-08-01: fitting" in logged


def test_a_model_that_exits_fails_alone_and_once(run, tmp_path):
    (tmp_path / "mine.py").write_text("import os\nos._exit(0)")
    models = ["popular", {"name": "python", "path": "mine.py:Mine"}]
    with pytest.raises(ModelError, match="left out of the results: python"):
        run(models=models, split={"window": "4d", "contexts": 2})
    (ran,) = list_runs(Workspace(tmp_path / "warm"))
    (failed,) = [one for one in ran.manifest()["stages"] if one["status"] == "failed"]
    assert "status 0" in failed["notes"][0] and set(ran.frame("metrics").model) == {"popular"}


def test_a_change_of_a_models_or_a_surfaces_code_is_noticed(prefect_server, tmp_path, monkeypatch):
    for package in ("recsys", "tasks", "flows"):
        shutil.copytree(Path(__file__).parents[2] / package, tmp_path / package)
    EVENTS.to_csv(tmp_path / "events.csv", index=False)
    monkeypatch.setenv("PREFECT_API_URL", prefect_server)

    def evaluate():
        arguments = ["evaluate", "events.csv", "--models", "popular,most_liked", "--contexts", "1"]
        line = [
            sys.executable,
            "-c",
            "from flows.commands.main import main; main()",
            *arguments,
            "--out",
            "out",
        ]
        subprocess.run(line, cwd=tmp_path, check=True, capture_output=True)
        run = list_runs(Workspace(tmp_path / "out"))[-1]
        values = numbers(run).pivot(
            index=["context", "layout", "segment", "metric"], columns="model"
        )
        return values.value, {stage["name"] for stage in computed(run)}

    before, every_stage = evaluate()
    assert evaluate()[1] == set()
    with (tmp_path / "recsys/models/builtin/popular.py").open("a") as source:
        source.write(
            "\nfrom recsys.models.builtin.most_liked import MostLiked\n"
            "Popular.fit = MostLiked.fit\n"
        )
    after, recomputed = evaluate()
    assert not before.popular.equals(before.most_liked)
    assert after.popular.dropna().equals(before.most_liked.dropna())
    assert recomputed == every_stage

    # A surface is imported by its name, so no import statement leads from a stage to its code.
    with (tmp_path / "recsys/surfaces/home.py").open("a") as source:
        source.write("\nEDITED = True\n")
    assert "split" in evaluate()[1]


def test_a_return_is_a_change_only_for_the_contexts_that_know_it(run):
    rows = orders(0)
    study = {
        "source": {"events": "events.csv", "value": ["quantity", "price"]},
        "split": {"pivots": ["2021-07-11"], "window": "5d"},
        "surface": "next_item",
    }
    run(rows[rows.quantity > 0], **study)
    known = run(rows[(rows.quantity > 0) | (rows.timestamp < END)], **study)
    later = run(rows, **study)
    assert "recommend" in {stage["name"] for stage in computed(known)}
    assert not {"split", "recommend", "measure"} & {stage["name"] for stage in computed(later)}
    pd.testing.assert_frame_equal(numbers(later), numbers(run(rows, out="cold", **study)))


def test_a_reshaped_log_follows_its_query_and_each_of_its_tables(run_study, tmp_path):
    shop = tmp_path / "shop"
    shop.mkdir()
    rows = EVENTS.rename_axis("ref").reset_index()
    rows.drop(columns=["user_id", "timestamp"]).to_csv(shop / "lines.csv", index=False)
    join = "select * exclude (ref) from lines join visits using (ref)"

    def run(out="warm", **source):
        return run_study(out, **STUDY | {"source": {"events": "shop"} | source})

    for kept, condition in ((rows, ""), (rows[::2], ""), (rows[::2], " where ref::int % 3 > 0")):
        kept[["ref", "user_id", "timestamp"]].to_csv(shop / "visits.csv", index=False)
        plain = kept[kept.ref % 3 > 0] if condition else kept
        plain.drop(columns="ref").to_csv(tmp_path / "a.csv", index=False)
        pd.testing.assert_frame_equal(
            numbers(run(reshape=join + condition)), numbers(run("plain", events="a.csv"))
        )
    assert "ingest" not in {stage["name"] for stage in computed(run(reshape=join + condition))}
