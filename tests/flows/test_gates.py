"""The gates through the flow: a project whose model breaks, and whose folder then moves."""

import json
import re
import time
from types import SimpleNamespace

import pytest
from prefect import tags
from prefect.client.orchestration import get_client
from prefect.client.schemas.filters import ArtifactFilter, TaskRunFilter
from prefect.client.schemas.sorting import ArtifactSort
from typer.testing import CliRunner

from flows.commands.main import app
from flows.evaluate import evaluate
from flows.nightly import nightly
from flows.server import running
from recsys.errors import GateError, InputError
from recsys.study import Study, build_study, load_study
from tests.logs import day, events_of, random_log
from tests.operations.helpers import runs_in, until

MODEL = """
from helper import SIGN

class Mine:
    def fit(self, data):
        self.counts = data.events.item_id.value_counts()

    def score(self, user_ids):
        return SIGN * self.counts
"""
STUDY = {
    "source": {"events": "log.csv"},
    "split": {"window": "1d", "contexts": 2},
    "models": ["most_liked", {"name": "python", "label": "mine", "path": "mine.py:Mine"}],
    "gates": {"no_drop": True, "models": ["most_liked", "mine"]},
    "layouts": {"top": 10},
    "archetypes": {"count": 0},
    "retention": {"runs": 1},
}


def night(folder, accept=False, trial=False, **changes):
    study = build_study(STUDY | changes, folder, "study")
    return evaluate(study, str(folder / "out"), accept=accept, trial=trial)


def recsys(folder, *arguments):
    line = [*map(str, arguments), "--out", str(folder / "out")]
    return " ".join(CliRunner().invoke(app, line, catch_exceptions=False).output.split())


def latest_artifact(key):
    with get_client(sync_client=True) as client:
        named = ArtifactFilter(key={"any_": [key]})
        return client.read_artifacts(artifact_filter=named, sort=ArtifactSort.CREATED_DESC)[0]


def gates_task_ended_as(state):
    wanted = {"id": {"any_": [latest_artifact("gates").task_run_id]}}
    with get_client(sync_client=True) as client:
        runs = client.read_task_runs(task_run_filter=TaskRunFilter(**wanted))
    return [run.state_name for run in runs] == [state]


def test_a_broken_model_fails_wherever_it_moves_until_that_is_accepted(
    prefect_server, tmp_path, monkeypatch
):
    (folder := tmp_path / "project").mkdir()
    random_log(events=5000, users=400, days=20)[0].to_csv(folder / "log.csv", index=False)
    (folder / "mine.py").write_text(MODEL)
    (folder / "helper.py").write_text("SIGN = 1")
    first = night(folder)
    skipped = "The gate no_drop was skipped."
    answer = re.sub(r"</?a\b[^>]*>", "", first.report.read_text().partition('id="gates"')[0])
    assert skipped in answer and "was skipped" in latest_artifact("report").data

    (folder / "helper.py").write_text("SIGN = -1")
    with pytest.raises(GateError, match=r"(?s)mine went from ndcg.*helper.py changed.*--accept"):
        night(folder)
    until(lambda: gates_task_ended_as("Failed"), 60)
    assert "Code mine: helper.py changed" in recsys(folder, "runs", "previous", "latest")

    folder = folder.rename(tmp_path / "renamed")
    said = " ".join(recsys(folder, "recommend", folder / "log.csv", "--user", "u1").split())
    latest = max((folder / "out/runs").iterdir()).name
    assert "Model: most_liked (" in said and f"by ndcg in run {latest}" in said
    idle = {"source": {"events": "log.csv", "exclude_items": ["no such item"]}}
    worse = [{"name": "most_liked", "rerank": {"popularity_penalty": 1}}, STUDY["models"][1]]
    with pytest.raises(GateError, match=r"(?s)option rerank changed.*mine went.*not been mended"):
        night(folder, models=worse, **idle)
    assert "Code: no change" in recsys(folder, "runs", "previous", "latest")

    accepted = night(folder, accept=True, **idle)
    statuses = accepted.frame("gates").groupby("model").status.first()
    assert statuses.to_dict() == {"mine": "accepted", "most_liked": "passed"}
    assert "that was accepted" in accepted.report.read_text().partition('id="gates"')[0]
    assert "loss accepted" in recsys(folder, "runs")

    stray = events_of(("u1", "late", 30.5), ("u1", "later", 31.01))
    stray.to_csv(folder / "log.csv", mode="a", header=False, index=False)
    monkeypatch.setattr(time, "time_ns", lambda: day(31.2).value)
    with pytest.raises(GateError, match=r"(?s)only a few stray rows.*too little evidence"):
        night(folder, gates={"no_drop": True, "not_worse": "overall", "max_age": "36h"})
    gates = runs_in(folder / "out")[-1].frame("gates")
    assert set(gates.status) == {"failed"}


def test_worse_weights_fail_beside_an_edited_catalogue_and_trials_set_nothing(
    prefect_server, tmp_path
):
    events, items = random_log(events=5000, users=400, days=20)
    events.to_csv(tmp_path / "log.csv", index=False)
    weighed = 'from pathlib import Path\nSIGN = int(Path(__file__).with_name("sign").read_text())'
    (tmp_path / "helper.py").write_text(weighed)
    (tmp_path / "mine.py").write_text(MODEL)

    def run(sign, title, **options):
        (tmp_path / "sign").write_text(sign)
        items.assign(title=title).to_csv(tmp_path / "items.csv", index=False)
        return night(tmp_path, source={"events": "log.csv", "items": "items.csv"}, **options)

    run("-1", "a")
    tried = run("1", "a", trial=True)
    assert "This run is a trial" in tried.report.read_text()
    assert "trial" in recsys(tmp_path, "runs") and "(trial)" in recsys(
        tmp_path, "runs", "--model", "mine"
    )
    assert "went from" not in " ".join(run("-1", "b").frame("gates").reason)

    with tags("auto-scheduled"):
        assert not run("1", "b", trial=True).manifest()["trial"]
    with pytest.raises(GateError, match="mine went from ndcg"):
        run("-1", "c")


def test_accept_from_the_form_judges_the_file_that_the_nights_read(
    prefect_server, tmp_path, monkeypatch
):
    random_log(events=5000, users=400, days=20)[0].to_csv(tmp_path / "log.csv", index=False)
    file, out = tmp_path / "study.yaml", str(tmp_path / "out")
    study = STUDY | {"models": ["most_liked"], "gates": {"no_drop": True}}
    file.write_text(json.dumps(study))
    form = load_study(file)
    evaluate(form, out)
    worse = {"name": "most_liked", "rerank": {"popularity_penalty": 1}}
    file.write_text(json.dumps(study | {"models": [worse]}))
    with pytest.raises(GateError):
        evaluate(load_study(file), out)

    monkeypatch.setattr(running, "deployment", SimpleNamespace(id="form"))
    accepted = evaluate(form, out, accept=True, trial=True)
    assert "accepted" in {*accepted.frame("gates").status} and not accepted.manifest()["trial"]
    again = evaluate(form, out, accept=True)
    assert "There was nothing to accept" in again.report.read_text()


def test_accept_is_for_one_run_that_someone_starts(prefect_server, tmp_path):
    assert "accept" in evaluate.parameters.properties
    assert "accept" not in {*Study.model_fields, *nightly.parameters.properties}
    with tags("auto-scheduled"), pytest.raises(InputError, match="scheduled run cannot accept"):
        night(tmp_path, accept=True)
    with pytest.raises(InputError, match="does not set it"):
        night(tmp_path, accept=True, gates={})
