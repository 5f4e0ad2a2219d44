"""Runs are logged to a real MLflow server on loopback."""

import json
import socket
from contextlib import suppress

import httpx
import pytest

from tests.logs import random_log
from tests.operations.helpers import started, until, watching_the_network

OFFLINE = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_MODEL_CATALOG_URI": ""}
MODEL = """
class Mine:
    def __init__(self, token, damping): pass
    def fit(self, data): self.counts = data.events.item_id.value_counts()
    def score(self, user_ids): return self.counts
"""
MINE = {"name": "python", "path": "mine.py:Mine", "params": {"token": "hunter2", "damping": 0.5}}
STUDY = {
    "source": "log.csv",
    "split": {"window": "7d", "contexts": 1},
    "models": [{"name": "popular", "label": "a/b"}, {"name": "random", "label": "a+b"}, MINE],
    "cutoffs": [5],
    "archetypes": {"count": 0},
    "mlflow": {"experiment": "shop"},
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    random_log()[0].to_csv(tmp_path / "log.csv", index=False)
    (tmp_path / "mine.py").write_text(MODEL)
    for name, value in OFFLINE.items():
        monkeypatch.setenv(name, value)
    return tmp_path


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@pytest.fixture
def server(folder):
    """MLflow's own server runs on the client's package, with the Flask that moto brings."""
    port, home = free_port(), folder / "mlflow"
    home.mkdir()
    line = ["server", "--host", "127.0.0.1", "--port", port, "--workers", 1]
    line += ["--backend-store-uri", "sqlite:///mlflow.db", "--artifacts-destination", "artifacts"]
    env = watching_the_network(folder / "watch") | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    log, address = folder / "server.log", f"http://127.0.0.1:{port}"
    with log.open("w") as file, started("mlflow", *line, env=env, cwd=home, stdout=file) as process:

        def answers():
            assert process.poll() is None, log.read_text()
            with suppress(httpx.TransportError):
                return httpx.get(f"{address}/health").is_success

        until(answers)
        yield address


def test_a_run_is_logged_with_no_secret(folder, server, run_study, monkeypatch, capfd):
    from mlflow import MlflowClient

    monkeypatch.setenv("MLFLOW_TRACKING_URI", server.replace("//", "//me:hunter3@"))
    run, client = run_study(**STUDY), MlflowClient()
    assert run.manifest()["notes"][-1] == 'Logged to the MLflow experiment "shop".'
    (logged,) = client.search_runs([client.get_experiment_by_name("shop").experiment_id])
    assert (logged.info.run_name, logged.info.status) == (run.id, "FINISHED")

    pooled = run.frame("metrics").query("context == segment == 'all' and layout == 'top'")
    values, metrics = pooled.set_index(["model", "metric"]).value, logged.data.metrics
    assert metrics["python/ndcg_at_5"] == values["python", "ndcg@5"]
    alike = {values["a/b", "ndcg"], values["a+b", "ndcg"]}
    assert {metrics["a_b/ndcg"], metrics["a_b/ndcg.2"]} == alike and len(alike) == 2
    params = logged.data.params
    assert (params["split.window"], params["models.python.params.damping"]) == ("7d", "0.5")
    assert params["models.python.params.token"].startswith("(not recorded")
    (report,) = (folder / "mlflow/artifacts").rglob("report.html")
    assert report.read_bytes() == run.report.read_bytes()

    assert "hunter" not in "".join(capfd.readouterr()) + json.dumps(run.manifest())
    for file in filter(lambda one: one.is_file(), (folder / "mlflow").rglob("*")):
        assert b"hunter" not in file.read_bytes(), file


def test_a_server_that_is_down_fails_nothing(run_study, monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"http://me:hunter3@127.0.0.1:{closed.getsockname()[1]}"
        monkeypatch.setenv("MLFLOW_TRACKING_URI", address)
        monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
        note = run_study(**STUDY | {"models": ["popular"]}).manifest()["notes"][-1]
    assert "could not be logged" in note and "hunter" not in note
