import json
import os
import random
import resource
import shutil
import signal
import socket
import threading
import time
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from recsys.store.stages import find
from tests.operations.helpers import (
    alive,
    assert_same_metrics,
    family,
    fitting,
    held_model,
    runs_in,
    started,
    until,
    warmed,
    watching_the_network,
    write_study,
)

pytestmark = pytest.mark.slow


@pytest.fixture
def no_pause_between_tries(monkeypatch):
    from tasks import task

    for name, function in [("step", task._run_step), ("ingest", task._run_stage)]:
        monkeypatch.setattr(task._task(name, function), "retry_delay_seconds", 0)


@pytest.fixture
def start(prefect_server):
    return partial(started, "recsys", "evaluate", env={"PREFECT_API_URL": prefect_server})


def finished_stages(out):
    return {record.parent for record in out.glob("stages/*/*/stage.json")}


def test_after_kills_a_run_reuses_what_was_finished(
    start, tiny_study, clean_run, evaluate_file, tmp_path
):
    chance, out = random.Random(6), warmed(clean_run, tmp_path / "out", "validate")
    stages = len(clean_run.manifest()["stages"])
    for goal in [*sorted(chance.sample(range(2, stages), 2)), stages]:
        with start(tiny_study, "--out", out) as run:
            until(lambda: len(finished_stages(out)) >= goal or run.poll() is not None)  # noqa: B023
            time.sleep(chance.uniform(0, 0.02))
            run.kill()
        for shown in runs_in(out):
            assert_same_metrics(shown, clean_run)
            assert shown.report.exists()
    finished = finished_stages(out)
    assert len(finished) == stages and all(map(find, finished))

    rerun = evaluate_file(tiny_study, out)
    assert_same_metrics(rerun, clean_run)
    cached = [one for one in rerun.manifest()["stages"] if one["status"] == "cached"]
    assert {one["path"].rpartition("/")[0] for one in cached} >= {*map(str, finished)}
    assert not list(out.glob("locks/run-*"))


def test_two_runs_at_once_share_their_stages(start, tiny_study, clean_run, tmp_path):
    out = warmed(clean_run, tmp_path / "out", "validate")
    arguments = tiny_study, "--out", out, "--set", "retention={runs: 2, hours: 0}"
    with start(*arguments) as one, start(*arguments) as other:
        outputs = [run.communicate(timeout=300)[0] for run in (one, other)]
    assert (one.returncode, other.returncode) == (0, 0), outputs
    first, second = runs_in(out)
    assert_same_metrics(first, clean_run)
    assert_same_metrics(second, clean_run)
    stages = first.manifest()["stages"] + second.manifest()["stages"]
    fitted = [one for one in stages if one["name"] == "recommend" and one["status"] == "computed"]
    assert len(fitted) == 2 * 2


def test_a_full_disk_is_named_and_loses_nothing(
    served_command, tiny_study, clean_run, evaluate_file, tmp_path
):
    out = warmed(clean_run, tmp_path / "out", "validate")
    small = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (12_000, 12_000))
    done = served_command("evaluate", tiny_study, "--out", out, preexec_fn=small)
    assert done.returncode == 1 and "Traceback" not in done.stderr
    assert str(out / "stages") in done.stderr and "Make room" in done.stderr
    assert not runs_in(out) and not list(out.rglob("*.tmp"))
    assert_same_metrics(evaluate_file(tiny_study, out), clean_run)


def test_a_log_that_changes_while_it_is_read_is_read_again(
    clean_run, evaluate_file, tmp_path, monkeypatch, no_pause_between_tries
):
    from recsys.pipeline.stages import read as reading

    study, log = write_study(tmp_path), tmp_path / "log.csv"
    whole, real, reads = log.read_text(), reading.ingest_tables, []
    log.write_text("".join(whole.splitlines(keepends=True)[:2000]))

    def read_while_it_is_written(*arguments):
        reads.append(real(*arguments))
        if len(reads) == 1:
            log.write_text(whole)
        return reads[-1]

    monkeypatch.setattr(reading, "ingest_tables", read_while_it_is_written)
    assert_same_metrics(evaluate_file(study, tmp_path / "out"), clean_run)
    assert len(reads) == 2


def test_a_source_that_fails_twice_is_read_and_its_secrets_are_recorded_nowhere(
    tiny_study, clean_run, evaluate_file, tmp_path, caplog, no_pause_between_tries
):
    from prefect.client.orchestration import get_client
    from prefect.client.schemas.filters import ArtifactFilter, LogFilter
    from prefect.client.schemas.sorting import FlowRunSort
    from prefect.logging.handlers import APILogWorker

    asked = []

    class Flaky(SimpleHTTPRequestHandler):
        def do_GET(self):
            asked.append((self.path, self.headers["Authorization"]))
            self.send_error(503) if len(asked) <= 2 else super().do_GET()

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Flaky, directory=tiny_study.parent)) as site:
        threading.Thread(target=site.serve_forever, daemon=True).start()
        url = f"http://ada:hunter2@127.0.0.1:{site.server_port}/log.csv?token=hunter3"
        study = write_study(tmp_path, source={"events": url, "items": "items.csv"})
        run = evaluate_file(study, tmp_path / "out")
        site.shutdown()
    assert asked == [("/log.csv?token=hunter3", "Basic YWRhOmh1bnRlcjI=")] * 3
    assert_same_metrics(run, clean_run)

    APILogWorker.drain_all()
    with get_client(sync_client=True) as client:
        (flow_run,) = client.read_flow_runs(sort=FlowRunSort.START_TIME_DESC, limit=1)
        ours = {"flow_run_id": {"any_": [flow_run.id]}}
        logs = client.read_logs(LogFilter(**ours))
        artifacts = client.read_artifacts(artifact_filter=ArtifactFilter(**ours))
    assert "/log.csv" in json.dumps(flow_run.parameters) and len(artifacts) > 10
    assert any("Contexts: 2021-07-26" in log.message for log in logs)
    assert "hunter" not in f"{flow_run.model_dump()} {logs} {artifacts} {caplog.text}"
    for file in filter(os.path.isfile, (tmp_path / "out").rglob("*")):
        assert "hunter" not in str(file) and b"hunter" not in file.read_bytes(), file


def test_with_no_server_nothing_is_sent_or_left_and_ctrl_c_ends_a_fit(tmp_path):
    study = write_study(tmp_path, models=[held_model(tmp_path / "held")])
    home, temporary = tmp_path / "home", tmp_path / "tmp"
    (home / ".prefect").mkdir(parents=True)
    temporary.mkdir()
    caches = os.environ.get("XDG_CACHE_HOME", os.path.expanduser("~/.cache"))  # noqa: PTH111
    own = {"HOME": str(home), "XDG_CACHE_HOME": caches, "TMPDIR": str(temporary)}
    own |= watching_the_network(tmp_path / "watch")
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("PREFECT", "GX", "DO_NOT"))]:
            patch.delenv(name)
        with started("recsys", "evaluate", study, "--out", tmp_path / "out", env=own) as run:
            until(lambda: fitting(tmp_path / "held") or run.poll() is not None)
            members = family(run)
            os.killpg(run.pid, signal.SIGINT)
            output = run.communicate(timeout=120)[0]
    assert run.returncode == 130 and "Interrupted" in output and "Traceback" not in output
    assert len(members) >= 5  # the command, its server, and the launcher, keeper and model
    until(lambda: not any(map(alive, members)), 10)
    assert set((tmp_path / "watch/hosts").read_text().split()) == {"127.0.0.1"}
    assert list(home.rglob("*")) == [home / ".prefect"] and not list(temporary.iterdir())
    assert not runs_in(tmp_path / "out") and len(finished_stages(tmp_path / "out")) >= 5


def profile_for(address, home):
    home.mkdir()
    profile = f'active = "team"\n[profiles.team]\nPREFECT_API_URL = "{address}"\n'
    (home / "profiles.toml").write_text(profile)
    return {"PREFECT_HOME": str(home)}


def test_the_server_of_the_users_profile_is_used(
    command, prefect_server, tiny_study, clean_run, tmp_path
):
    from prefect.client.orchestration import get_client
    from prefect.client.schemas.sorting import FlowRunSort

    out = shutil.copytree(clean_run.folder.parents[1], tmp_path / "out")
    env = profile_for(prefect_server, tmp_path / "prefect")
    done = command("evaluate", tiny_study, "--out", out, env=env)
    assert (done.returncode, done.stderr) == (0, "")
    with get_client(sync_client=True) as client:
        (flow_run,) = client.read_flow_runs(sort=FlowRunSort.START_TIME_DESC, limit=1)
    assert flow_run.parameters["out"] == str(out) and flow_run.state.is_completed()
    assert [file.name for file in (tmp_path / "prefect").iterdir()] == ["profiles.toml"]


def test_a_server_that_does_not_answer_is_named(command, tiny_study, tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}/api"
        env = {"PREFECT_API_URL": f"http://ada:hunter2@{address}"}
        done = command("evaluate", tiny_study, "--out", tmp_path / "out", env=env)
    assert done.returncode == 1
    assert done.stderr.startswith(f"The Prefect server at http://{address} does not answer.")
