"""prefect.yaml, with a real server and worker.

Creating a work pool makes Prefect's server request a public file, so all of it runs in a network
namespace that has only loopback.
"""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.operations.helpers import BIN, assert_same_metrics, runs_in, warmed

ISOLATED = ["unshare", "--map-root-user", "--net", "--pid", "--kill-child", "sh", "-ec"]
SCRIPT = """
ip link set lo up
mkdir prefect
python -c '
import pathlib, flows.server.process
flows.server.process.prepare_database(pathlib.Path("prefect").resolve())'
prefect server start --no-ui >server.log 2>&1 &
python -c '
import socket, time
while socket.socket().connect_ex(("127.0.0.1", 4200)): time.sleep(0.2)'
prefect work-pool create recsys --type process
prefect --no-prompt deploy --all
prefect deployment run nightly/recsys
prefect worker start --pool recsys --run-once
"""


def can_isolate():
    line = [*ISOLATED, "ip link set lo up"]
    return shutil.which("unshare") and not subprocess.run(line, capture_output=True).returncode


def test_a_worker_runs_the_night_that_prefect_yaml_deploys(tiny_study, clean_run, tmp_path):
    if not can_isolate():
        pytest.skip("no network namespace can be made here (it needs unshare and ip)")
    shutil.copy(Path(__file__).parents[2] / "prefect.yaml", tmp_path)
    warmed(clean_run, tmp_path / "out", "validate", "archetypes", "long_tail")
    env = {
        "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}",
        "PREFECT_HOME": str(tmp_path / "prefect"),
        "PREFECT_API_URL": "http://127.0.0.1:4200/api",
        "RECSYS_STUDY": str(tiny_study),
        "RECSYS_WORKSPACE": str(tmp_path / "out"),
        "no_proxy": "127.0.0.1",
        "COLUMNS": "200",
    }
    options = {"cwd": tmp_path, "capture_output": True, "text": True, "timeout": 600}
    done = subprocess.run([*ISOLATED, SCRIPT], env=os.environ | env, **options)
    assert done.returncode == 0 and runs_in(tmp_path / "out"), done.stdout + done.stderr
    assert_same_metrics(runs_in(tmp_path / "out")[0], clean_run)
    for flow in ("evaluate", "nightly", "scrape"):
        assert f"'{flow}/recsys' successfully created" in done.stdout
