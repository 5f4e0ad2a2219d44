"""Combined models in the flow: the cache, a cluster, gates, personas and the commands."""

import json

import pandas as pd
import pytest

from recsys.errors import ModelError
from recsys.history.changes import version_changes
from recsys.store.runs import list_runs
from recsys.store.workspace import Workspace
from tests.flows.test_cache import computed, numbers
from tests.logs import random_log
from tests.models.python.files import favouring, write

MINE = {"name": "python", "label": "mine", "path": "mine.py:Mine", "depends_on": []}
NOTE_THE_FIT = "open(HERE + '/fits', 'a').write('.')"


def study(weight=1, **changes):
    cases = {"activity=5-19": "mix", "history=warm": "staged"}
    return {
        "source": {"events": "events.csv", "items": "items.csv", "stale_after_days": 0},
        "repeats": False,
        "split": {"pivots": ["2021-08-01"], "window": "4d"},
        "models": [
            {"name": "switch", "label": "policy", "cases": cases, "otherwise": "popular"},
            {"name": "blend", "label": "mix", "of": {"mine": weight, "popular": 1}},
            {"name": "item_knn", "label": "staged", "candidates": {"from": "mine", "depth": 30}},
            "popular",
            MINE,
        ],
    } | changes


@pytest.fixture(autouse=True)
def files(tmp_path):
    for table, name in zip(random_log(), ("events.csv", "items.csv"), strict=True):
        table.to_csv(tmp_path / name, index=False)
    write(tmp_path / "mine.py", favouring("'i70'", fit=NOTE_THE_FIT))


def remade(run):
    return {stage["model"] for stage in computed(run) if stage["name"] == "recommend"}


def test_a_model_is_remade_when_a_member_changes_and_fails_when_one_does(run_study, tmp_path):
    first = run_study(**study())
    assert (tmp_path / "fits").read_text() == "." and remade(run_study(**study())) == set()
    assert remade(run_study(**study(weight=3))) == {"mix", "policy"}

    write(tmp_path / "mine.py", favouring("'i4'", fit=NOTE_THE_FIT))
    edited = run_study(**study())
    assert remade(edited) == {"mine", "mix", "staged", "policy"}
    assert (
        not numbers(edited).query("model == 'mix'").equals(numbers(first).query("model == 'mix'"))
    )
    changes = (
        version_changes(first.manifest(), edited.manifest(), m) for m in ("policy", "popular")
    )
    assert [*changes] == [["in its member mine, mine.py changed"], []]

    write(tmp_path / "mine.py", favouring("'i4'", fit="raise ValueError('no luck')"))
    with pytest.raises(ModelError, match="results: mine, mix, policy, staged"):
        run_study(**study())
    failed = list_runs(Workspace(tmp_path / "workspace"))[-1]
    assert set(numbers(failed).model) == {"popular"}


def test_a_trial_is_stale_when_a_members_code_changes(run_study, tmp_path):
    mix = {"name": "blend", "of": {"mine": 5, "popular": 1}, "tune": {"trials": 3}}
    tuned = study(models=[mix, "popular", MINE], retune=True)
    run_study(**tuned)
    write(tmp_path / "mine.py", favouring("'i4'"))
    assert sum(stage["name"] == "trial" for stage in computed(run_study(**tuned))) == 3


def test_on_a_cluster_and_through_the_commands(served_command, run_study, tmp_path):
    gates = {"models": ["staged"], "floors": [{"metric": "candidate_recall", "at_least": 0.1}]}
    options = study(gates=gates, personas=[{"name": "Ann", "likes": ["i2", "i4"]}])
    (tmp_path / "study.yaml").write_text(json.dumps(options))

    def recsys(*line):
        done = served_command(*line, "--out", "out", cwd=tmp_path)
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout

    recsys("evaluate", "study.yaml", "--dask", "local", "--models", "policy")
    (run,) = list_runs(Workspace(tmp_path / "out"))
    keys = ["model", "context", "layout", "segment", "metric"]
    ours, local = (
        numbers(one).sort_values(keys, ignore_index=True) for one in (run, run_study(**study()))
    )
    pd.testing.assert_frame_equal(ours, local)
    assert run.frame("persona_pages").model.nunique() == 5
    assert "policy has ndcg" in recsys("explain", "policy", "--against", "mix")
    recsys("recommend", "--model", "policy", "--all", "lists.csv")
    lists = pd.read_csv(tmp_path / "lists.csv")
    assert lists.user_id.nunique() == 120 and set(lists.model) == {"policy"}
    assert lists.reason.str.startswith("because you liked").any()
