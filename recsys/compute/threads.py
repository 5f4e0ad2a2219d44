"""All cores, through plain threads: Numba's own `parallel` aborts when two tasks call it."""

import os
import sys
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

Job = TypeVar("Job")
Result = TypeVar("Result")
_PIECE = 2**17


def thread_count() -> int:
    """`NUMBA_NUM_THREADS` if it is set, else the cores that this process may use."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()
    return int(os.environ.get("NUMBA_NUM_THREADS") or cores or 1)


def in_blocks(work: Callable[[int, int], Result], count: int, size: int) -> list[Result]:
    """Call `work(start, stop)` for consecutive blocks of `range(count)`; results are in order."""
    if count <= size:
        return [work(0, count)]
    return on_threads(lambda start: work(start, min(start + size, count)), range(0, count, size))


def in_pieces(function: Callable[[np.ndarray], np.ndarray], values: np.ndarray) -> np.ndarray:
    """`function(values)` as float32, for one that treats each value alone.

    Its temporaries then fit the processor's cache, however many values there are.
    """
    results = np.empty(len(values), np.float32)

    def work(start: int, stop: int) -> None:
        results[start:stop] = function(values[start:stop])

    in_blocks(work, len(values), _PIECE)
    return results


def on_threads(work: Callable[[Job], Result], jobs: Iterable[Job]) -> list[Result]:
    """Call `work` for each job; results are in order."""
    with ThreadPoolExecutor(thread_count()) as pool:
        return list(pool.map(work, jobs))


def one_blas_thread() -> AbstractContextManager[Any]:
    """For matrix products inside blocks, which already use every core."""
    return _thread_pools().limit(limits=1, user_api="blas")


_thread_pools = cache(ThreadpoolController)
