"""A tiny study, a model that can be held up, and processes to start and watch."""

import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pandas as pd
import psutil

from recsys.store.files import SECRET
from recsys.store.runs import list_runs
from recsys.store.workspace import Workspace
from tests.logs import random_log

BIN = Path(sys.executable).parent
STUDY = {
    "source": {"events": "log.csv", "items": "items.csv"},
    "split": {"window": "7d", "contexts": 2},
    "models": ["popular", "most_liked"],
}
_HELD = """
import os, pathlib, time

class Held:
    def __init__(self, folder):
        self.folder = pathlib.Path(folder)

    def fit(self, data):
        (self.folder / f"fitting-{os.getpid()}").touch()
        while not (self.folder / "go").exists():
            time.sleep(0.05)
        self.counts = data.events.item_id.value_counts()

    def score(self, user_ids):
        return self.counts
"""
_NAMESAKES = {
    "flows/__init__.py": "",
    "flows/choice.py": "ITEM = 'i7'",
    "tasks.py": "SCORE = 1.0",
    "namesake.py": """
import pandas, tasks
from flows.choice import ITEM

class Mine:
    def fit(self, data): pass
    def score(self, user_ids): return pandas.Series({ITEM: tasks.SCORE})
""",
}
_WATCH = """
import os, sys

def watch(event, arguments):
    if event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = arguments[0]
    else:
        return
    host = host.decode() if isinstance(host, bytes) else host
    with open(os.path.join(os.path.dirname(__file__), "hosts"), "a") as file:
        print(host, file=file)
    if host not in ("127.0.0.1", "localhost"):
        raise OSError("the tests stay on loopback")

sys.addaudithook(watch)
"""


def write_study(folder, **changes):
    folder.mkdir(exist_ok=True)
    if not (folder / "log.csv").exists():
        for name, table in zip(("log", "items"), random_log(), strict=True):
            table.to_csv(folder / f"{name}.csv", index=False)
    (folder / "study.yaml").write_text(json.dumps(STUDY | changes))
    return folder / "study.yaml"


def held_model(folder):
    """It leaves a file `fitting-PID` in the folder, and waits for a file `go`."""
    folder.mkdir(exist_ok=True)
    (folder / "held.py").write_text(_HELD)
    path, params = f"{folder}/held.py:Held", {"folder": str(folder)}
    return {"name": "python", "label": "held", "path": path, "params": params}


def with_own_flows_and_tasks(folder):
    """Give a folder modules of our names, and return the options of a model that imports them."""
    (folder / "flows").mkdir(exist_ok=True)
    for name, source in _NAMESAKES.items():
        (folder / name).write_text(source)
    mine = {"name": "python", "label": "mine", "path": "namesake:Mine"}
    return {"models": [*STUDY["models"], mine]}


def assert_own_flows_and_tasks_ran(run):
    ours = "model == 'mine' and metric == 'ndcg'"
    assert run.frame("metrics").query(ours).value.max() > 0


def fitting(folder):
    return [int(file.name.removeprefix("fitting-")) for file in folder.glob("fitting-*")]


def watching_the_network(folder):
    """An environment in which every Python process notes each host it calls, in `folder/hosts`."""
    folder.mkdir()
    (folder / "sitecustomize.py").write_text(_WATCH)
    return {"PYTHONPATH": str(folder)}


def until(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return found


@contextmanager
def started(program, *arguments, env=None, **options):
    """A process in a group of its own, as a shell starts it. Nothing of it outlives the block."""
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True} | options
    line, environment = [BIN / program, *map(str, arguments)], os.environ | (env or {})
    with subprocess.Popen(line, env=environment, start_new_session=True, **options) as process:
        try:
            yield process
        finally:
            for member in family(process) if process.poll() is None else ():
                with suppress(psutil.NoSuchProcess):
                    member.kill()


def family(process):
    with suppress(psutil.NoSuchProcess):
        return [(parent := psutil.Process(process.pid)), *parent.children(recursive=True)]
    return []


def alive(member):
    with suppress(psutil.NoSuchProcess):
        return member.is_running() and member.status() != psutil.STATUS_ZOMBIE
    return False


def warmed(run, out, *names):
    """Start from a run's stages, where they are slow to compute and beside the point."""
    for name in names:
        shutil.copytree(run.folder.parents[1] / "stages" / name, out / "stages" / name)
    shutil.copy(run.folder.parents[1] / SECRET, out)
    return out


def runs_in(out):
    return list_runs(Workspace(out))


def assert_same_metrics(run, other):
    frames = [one.frame("metrics") for one in (run, other)]
    untimed = [one[~one.metric.str.endswith("_seconds")].reset_index(drop=True) for one in frames]
    assert len(untimed[0]) > 100
    pd.testing.assert_frame_equal(*untimed, check_exact=True)
