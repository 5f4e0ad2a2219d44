import threading
import time

import numba
import numpy as np
import pytest

from recsys.compute import threads as module
from recsys.compute.threads import as_they_come, in_pieces, on_threads, thread_count
from recsys.config.machine import cpu_quota
from tests.ingest.files import write


def test_the_threads_are_as_many_as_numba_would_take_and_can_be_limited(monkeypatch):
    def job(number):
        time.sleep(0.001)
        return number, threading.get_ident()

    monkeypatch.delenv("NUMBA_NUM_THREADS", raising=False)
    monkeypatch.setattr(module, "cpu_quota", lambda: np.inf)
    assert thread_count() == numba.config.NUMBA_DEFAULT_NUM_THREADS
    monkeypatch.setenv("NUMBA_NUM_THREADS", "1")
    numbers, threads = zip(*on_threads(job, range(8)), strict=True)
    assert (numbers, len(set(threads))) == (tuple(range(8)), 1)


def version_1(quota):
    return {"cpu,cpuacct/cpu.cfs_quota_us": quota, "cpu,cpuacct/cpu.cfs_period_us": 100_000}


@pytest.mark.parametrize(
    ("own", "files", "threads"),
    [
        ("0::/", {"cpu.max": "max 100000"}, 64),
        ("0::/", {"cpu.max": "50000 100000"}, 1),
        ("0::/", {"cpu.max": "9900000 100000"}, 64),
        ("0::/pod/run", {"pod/run/cpu.max": "max 100000", "pod/cpu.max": "250000 100000"}, 3),
        ("3:cpuset:/\n2:cpu,cpuacct:/docker/hidden", version_1(400_000), 4),
        ("2:cpu,cpuacct:/", version_1(-1), 64),
    ],
)
def test_a_containers_quota_limits_the_threads(own, files, threads, tmp_path, monkeypatch):
    write(tmp_path, own, "proc/self/cgroup")
    for name, text in files.items():
        write(tmp_path / "sys/fs/cgroup", f"{text}\n", name)
    monkeypatch.delenv("NUMBA_NUM_THREADS", raising=False)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr("os.cpu_count", lambda: 64)
    monkeypatch.setattr(module, "cpu_quota", lambda: cpu_quota(tmp_path))
    assert thread_count() == threads


def test_pieces_give_what_the_whole_would():
    values = np.arange(300_001)
    assert np.array_equal(in_pieces(np.sqrt, values), np.sqrt(values).astype(np.float32))


def test_results_come_in_order_with_few_jobs_taken_ahead():
    jobs = iter(range(100))
    results = as_they_come(lambda job: -job, jobs)
    assert [next(results), next(results)] == [0, -1]
    assert (ahead := next(jobs)) <= 6
    assert [*results] == [-job for job in range(2, 100) if job != ahead]
