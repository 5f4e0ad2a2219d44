"""One shop's study with a metric of its own, through the whole flow."""

import numpy as np
import pytest

from recsys.errors import GateError, InputError
from recsys.history.protocol import protocol_changes
from recsys.pipeline.todays_lists import best_first, choose_model, study_from_latest_run
from recsys.store.runs import list_runs
from recsys.store.workspace import Workspace
from tests.logs import random_log

CODE = """
def missed(data):
    took = data.lists.groupby("request").gain.sum().reindex(data.requests.index, fill_value=0)
    return {} * (data.truth.groupby("request").gain.sum() - took).clip(lower=0)
"""


def pooled(run, metric):
    rows = run.frame("metrics").query("context == 'all' and segment == 'all' and layout == 'top'")
    return rows[rows.metric == metric].set_index("model").value


def test_it_decides_is_cached_by_its_file_and_outlives_it(run_study, tmp_path):
    events = random_log()[0]
    events["price"] = np.where(events.user_id.isin(["u1", "u2", "u3"]), 500, 2)
    events.to_csv(tmp_path / "events.csv", index=False)
    file, workspace = tmp_path / "own.py", Workspace(tmp_path / "workspace")
    study = {
        "source": {"events": "events.csv", "value": "price"},
        "split": {"window": "10d", "contexts": 1},
        "models": ["popular", "item_knn"],
        "own_metrics": [{"path": "own.py:missed", "better": "lower", "least": 0}],
        "metric": "missed",
        "gates": {"no_drop": True, "floors": [{"metric": "like_share", "at_least": 0.2}]},
    }
    with pytest.raises(InputError, match=r"own\.py does not exist"):
        run_study(**study)
    file.write_text(CODE.format(1))
    first = run_study(**study)
    values = pooled(first, "missed")
    assert first.manifest()["headline"]["leader"] == values.idxmin() == "item_knn"
    page = first.report.read_text()
    for said in ("not what the list caused", "Just 10 of the", "judged_", "own metrics"):
        assert said in page

    file.write_text(CODE.format(2))
    limit = {"metric": "missed", "at_most": 1.5 * values["item_knn"]}
    with pytest.raises(GateError, match="for missed, and must have at most"):
        run_study(**study | {"gates": {"floors": [limit]}})
    second = list_runs(workspace)[-1]
    assert list(pooled(second, "missed")) == pytest.approx(list(2 * values))
    states = {(one["name"], one["status"]) for one in second.manifest()["stages"]}
    assert {("recommend", "cached"), ("measure", "computed")} <= states

    file.unlink()
    changed = protocol_changes(first.manifest(), second.manifest())
    assert changed == ["the function of the study's metric"]
    recorded = study_from_latest_run(workspace, None)
    assert [model.title for model in best_first(*recorded)] == ["item_knn", "popular"]
    advised, why = choose_model(*recorded, None)
    assert advised.title == "popular" and "no clear winner" in why
