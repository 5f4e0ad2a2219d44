"""A run that fills the memory ends itself. The machine here has only as much as the test says."""

import os
import subprocess
import sys

import pytest
from prefect.client.orchestration import get_client
from prefect.client.schemas.filters import FlowRunFilter

from tests.logs import random_log

pytestmark = pytest.mark.slow

GROWING = """
import sys, time, numpy, psutil
from flows.server import memory_watch

def used():
    return psutil.Process().memory_info().rss

start, others, held = used(), 0, []
memory_watch.free_memory = lambda: 2**28 - (used() - start) - others
with memory_watch.watching_memory(0.5, print):
    others = int(sys.argv[2]) * 2**20
    held.append(numpy.ones(int(sys.argv[1]) * 2**20, numpy.uint8))
    time.sleep(1)
print("finished")
"""


@pytest.mark.parametrize(("own", "others", "status"), [(200, 0, 2), (50, 0, 0), (50, 200, 0)])
def test_it_ends_only_if_its_own_growth_fills_the_memory(own, others, status):
    line = [sys.executable, "-c", GROWING, str(own), str(others)]
    done = subprocess.run(line, capture_output=True, text=True, timeout=60)
    assert done.returncode == status
    assert ("Set source.sample to 0.1 " in done.stderr) == bool(status)
    assert ("finished" in done.stdout) != bool(status)


FULL = """
import time, numpy
from flows.commands.main import main
from flows.server import memory_watch
from recsys.models.builtin.popular import Popular

def fit(*_, held=[]):
    held.append(numpy.ones(2**28, numpy.uint8))
    memory_watch.free_memory = lambda: 0
    time.sleep(60)

memory_watch.free_memory, Popular.fit = lambda: 2**28, fit
main()
"""


def test_the_server_is_told_why_the_run_ended(prefect_server, tmp_path):
    random_log()[0].to_csv(tmp_path / "events.csv", index=False)
    arguments = ["evaluate", "events.csv", "--models", "popular", "--set", "title=too large"]
    environment = os.environ | {"PREFECT_API_URL": prefect_server}
    done = subprocess.run([sys.executable, "-c", FULL, *arguments], cwd=tmp_path, env=environment)
    with get_client(sync_client=True) as client:
        (run,) = client.read_flow_runs(flow_run_filter=FlowRunFilter(name={"like_": "too large"}))
    assert done.returncode == 2 and run.state.is_failed()
    assert "Set source.sample to 0.2 " in run.state.message
