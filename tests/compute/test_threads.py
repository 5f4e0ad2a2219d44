import threading
import time

import numba
import numpy as np

from recsys.compute.threads import as_they_come, in_pieces, on_threads, thread_count


def test_the_threads_are_as_many_as_numba_would_take_and_can_be_limited(monkeypatch):
    def job(number):
        time.sleep(0.001)
        return number, threading.get_ident()

    monkeypatch.delenv("NUMBA_NUM_THREADS", raising=False)
    assert thread_count() == numba.config.NUMBA_DEFAULT_NUM_THREADS
    monkeypatch.setenv("NUMBA_NUM_THREADS", "1")
    numbers, threads = zip(*on_threads(job, range(8)), strict=True)
    assert (numbers, len(set(threads))) == (tuple(range(8)), 1)


def test_pieces_give_what_the_whole_would():
    values = np.arange(300_001)
    assert np.array_equal(in_pieces(np.sqrt, values), np.sqrt(values).astype(np.float32))


def test_results_come_in_order_with_few_jobs_taken_ahead():
    jobs = iter(range(100))
    results = as_they_come(lambda job: -job, jobs)
    assert [next(results), next(results)] == [0, -1]
    assert (ahead := next(jobs)) <= 6
    assert [*results] == [-job for job in range(2, 100) if job != ahead]
