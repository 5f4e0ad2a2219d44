import json
import os
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from contextvars import copy_context
from subprocess import DEVNULL
from unittest.mock import patch

import psutil
import pytest

from recsys.errors import InputError
from tests.operations.helpers import (
    alive,
    assert_own_flows_and_tasks_ran,
    assert_same_metrics,
    fitting,
    held_model,
    runs_in,
    started,
    until,
    warmed,
    with_own_flows_and_tasks,
    write_study,
)

pytest.importorskip("prefect_dask")


@pytest.fixture(scope="module")
def scheduler(tmp_path_factory):
    """The address of a real scheduler, with two workers in processes of their own."""
    from distributed import Client

    file = tmp_path_factory.mktemp("dask") / "scheduler.json"
    with_own_flows_and_tasks(file.parent)
    common = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
    with ExitStack() as stack:

        def start(*arguments):
            line = *arguments, *common, "--scheduler-file", file
            stack.enter_context(started("dask", *line, cwd=file.parent, stdout=DEVNULL))

        start("scheduler", "--port", 0)
        for _ in range(2):
            start("worker", "--nthreads", 1, "--memory-limit", 0, "--no-nanny")
        until(lambda: file.exists() and file.read_text().endswith("}"))
        address = json.loads(file.read_text())["address"]
        with Client(address, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=300)
        yield address


def test_a_worker_with_other_code_is_refused(
    scheduler, tiny_study, evaluate_file, tmp_path, monkeypatch
):
    from tasks import cache

    monkeypatch.setattr(cache, "versions", lambda: {"numpy": "0.1"})
    with pytest.raises(InputError, match=r"A Dask worker has numpy .* this command has 0\.1"):
        evaluate_file(tiny_study, tmp_path, dask=scheduler)
    assert not list(tmp_path.glob("stages/recommend/*"))


def test_the_metrics_are_those_of_a_local_run_though_a_worker_is_killed(
    scheduler, evaluate_file, tmp_path, monkeypatch
):
    held = tmp_path / "held"
    monkeypatch.setenv("HELD", str(held))  # The workers have started without it.
    model = held_model(held) | {"params": {"folder": "${HELD}"}}
    code = "def hits(data): return data.lists.groupby('request').hit.sum()"
    (tmp_path / "own.py").write_text(code)
    own = {"own_metrics": [{"path": "own.py:hits", "better": "higher"}], "metric": "hits"}
    study = write_study(tmp_path, models=["popular", "item_knn", model], **own)
    with ThreadPoolExecutor(1) as pool:
        spread = pool.submit(
            copy_context().run, evaluate_file, study, tmp_path / "dask", dask=scheduler
        )
        try:
            until(lambda: fitting(held) or spread.done())
            assert not spread.done(), spread.result()
            model = psutil.Process(fitting(held)[0])
            _keeper, _launcher, worker, *_ = model.parents()
            assert worker.ppid() == os.getpid()
            worker.kill()
            until(lambda: not alive(model))
        finally:
            (held / "go").touch()
        run = spread.result()
    assert len(fitting(held)) == 3  # one for each context, and the one that was lost
    assert_same_metrics(run, evaluate_file(study, tmp_path / "local"))


def test_a_local_cluster_gives_the_same_metrics(command, tiny_study, clean_run, tmp_path):
    warmed(clean_run, tmp_path, "validate", "archetypes", "long_tail")
    done = command("evaluate", tiny_study, "--out", tmp_path, "--dask", "local")
    assert (done.returncode, done.stderr) == (0, "")
    assert "Dask workers: " in done.stdout
    assert_same_metrics(*runs_in(tmp_path), clean_run)


@pytest.mark.slow
def test_local_workers_share_all_the_cores_for_blas_too(monkeypatch):
    from distributed import Client, LocalCluster

    from flows.server import cluster

    others = {name: text for name, text in os.environ.items() if "_NUM_THREADS" not in name}
    monkeypatch.setattr(cluster, "MOST_LOCAL_WORKERS", 1)
    with patch.dict(os.environ, others | {"NUMBA_NUM_THREADS": "2"}, clear=True):
        options = cluster._runner_options("local")["cluster_kwargs"]
        with LocalCluster(**options) as local, Client(local, set_as_default=False) as client:
            assert [*client.run(os.getenv, "OPENBLAS_NUM_THREADS").values()] == ["2"]


def test_a_local_cluster_works_beside_the_users_flows_and_tasks(served_command, tmp_path):
    write_study(tmp_path, **with_own_flows_and_tasks(tmp_path))
    done = served_command("evaluate", "study.yaml", "--out", "out", "--dask", "local", cwd=tmp_path)
    assert (done.returncode, done.stderr) == (0, "")
    assert_own_flows_and_tasks_ran(*runs_in(tmp_path / "out"))
    line = "recommend", "--user", "u1", "--model", "mine", "--out", "out"
    done = served_command(*line, cwd=tmp_path)
    assert (done.returncode, done.stderr) == (0, "") and "Model: mine" in done.stdout


def test_a_scheduler_that_does_not_answer_is_named(
    tiny_study, evaluate_file, tmp_path, monkeypatch
):
    from flows.server import cluster
    from recsys.errors import RecsysError

    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.2)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(RecsysError, match="No Dask scheduler answers at"):
            evaluate_file(tiny_study, tmp_path, dask=f"127.0.0.1:{closed.getsockname()[1]}")
