import ctypes
import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

from flows.server import child
from recsys.errors import RecsysError
from tests.operations.helpers import alive, until


@pytest.mark.parametrize(
    ("work", "message"),
    [
        (lambda: os._exit(0), "exited with status 0"),
        (lambda: os.kill(os.getpid(), signal.SIGSEGV), "Segmentation fault"),
        (lambda: {}["hunter2"], "^An unexpected KeyError: see the run's log.$"),
    ],
)
def test_a_death_becomes_an_error(work, message, prefect_server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(RecsysError, match=message):
        child.call(work, 300, 1, {})


def test_compiled_code_that_never_returns_is_killed_with_its_children(
    prefect_server, tmp_path, monkeypatch
):
    def hang():
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        sleeper = subprocess.Popen(["sleep", "600"], start_new_session=sys.platform == "linux")
        (tmp_path / str(sleeper.pid)).touch()
        ctypes.PyDLL(None).sleep(600)  # With the interpreter's lock held.

    members = []

    def clock():
        members[:] = [psutil.Process(int(file.name)) for file in tmp_path.iterdir()]
        members.extend([member.parent() for member in members])
        return time.monotonic() + 300 * len(members)

    monkeypatch.setattr("recsys.processes.supervisor.monotonic", clock)
    with pytest.raises(TimeoutError):
        child.call(hang, 300, 0.2, {})
    assert len(members) == 2
    until(lambda: not any(map(alive, members)), 30)
