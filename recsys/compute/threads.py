"""Plain threads use all the cores, since Numba's `parallel` aborts when two tasks call it."""

import math
import os
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike
from threadpoolctl import ThreadpoolController

from recsys.config.machine import cpu_quota

Job = TypeVar("Job")
Result = TypeVar("Result")
_PIECE, _MOST_AHEAD = 2**17, 4


def thread_count() -> int:
    """`NUMBA_NUM_THREADS` if it is set, else the cores that this process may use and keep busy."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()
    return int(os.environ.get("NUMBA_NUM_THREADS") or math.ceil(min(cores or 1, cpu_quota())))


def in_blocks(work: Callable[[int, int], Result], count: int, size: int) -> list[Result]:
    """Call `work(start, stop)` for consecutive blocks of `range(count)`; results are in order."""
    if count <= size:
        return [work(0, count)]
    return on_threads(lambda start: work(start, min(start + size, count)), range(0, count, size))


def in_pieces(
    function: Callable[[np.ndarray], np.ndarray], values: np.ndarray, dtype: DTypeLike = np.float32
) -> np.ndarray:
    """`function(values)`, for one that treats each value alone.

    Its temporaries then fit the processor's cache, however many values there are.
    """
    results = np.empty(len(values), dtype)

    def work(start: int, stop: int) -> None:
        results[start:stop] = function(values[start:stop])

    in_blocks(work, len(values), _PIECE)
    return results


def take(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """`values[rows]`, which would first widen all the rows to int64, and use one core."""
    return in_pieces(np.ascontiguousarray(values).take, rows, values.dtype)


def on_threads(work: Callable[[Job], Result], jobs: Iterable[Job]) -> list[Result]:
    """Call `work` for each job; results are in order."""
    with ThreadPoolExecutor(thread_count()) as pool:
        return list(pool.map(work, jobs))


def as_they_come(work: Callable[[Job], Result], jobs: Iterable[Job]) -> Iterator[Result]:
    """`on_threads` for jobs that are large, so that only a few are taken ahead of their results."""
    most, started = min(thread_count(), _MOST_AHEAD), deque[Future[Result]]()
    with ThreadPoolExecutor(most) as pool:
        for job in jobs:
            started.append(pool.submit(work, job))
            if len(started) > most:
                yield started.popleft().result()
        yield from (one.result() for one in started)


def side_by_side(*works: Callable[[], Any]) -> list[Any]:
    """The result of each, so that one's serial steps leave no core idle."""
    with one_blas_thread():  # Set in each thread, the first to finish would lift it for all.
        return on_threads(lambda work: work(), works)


def one_blas_thread() -> AbstractContextManager[Any]:
    """For matrix products inside blocks, which already use every core."""
    return _thread_pools().limit(limits=1, user_api="blas")


_thread_pools = cache(ThreadpoolController)
