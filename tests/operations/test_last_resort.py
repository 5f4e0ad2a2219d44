"""A run that fills the memory ends itself. The machine here has only as much as the test says."""

import subprocess
import sys

import pytest

GROWING = """
import sys, time, numpy, psutil
from flows.server import last_resort

def used():
    return psutil.Process().memory_info().rss

start, others, held = used(), 0, []
last_resort.free_memory = lambda: 2**28 - (used() - start) - others
with last_resort.watching_memory(0.5):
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
