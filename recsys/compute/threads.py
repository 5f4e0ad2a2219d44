"""All cores, through plain threads: Numba's own `parallel` aborts when two tasks call it."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

Result = TypeVar("Result")


def thread_count() -> int:
    """`NUMBA_NUM_THREADS` if it is set, else the cores that this process may use."""
    from numba import config

    return int(os.environ.get("NUMBA_NUM_THREADS") or vars(config)["NUMBA_DEFAULT_NUM_THREADS"])


def in_blocks(work: Callable[[int, int], Result], count: int, size: int) -> list[Result]:
    """Call `work(start, stop)` for consecutive blocks of `range(count)`; results are in order."""
    if count <= size:
        return [work(0, count)]
    with ThreadPoolExecutor(thread_count()) as pool:
        starts = range(0, count, size)
        return list(pool.map(lambda start: work(start, min(start + size, count)), starts))


def one_blas_thread() -> AbstractContextManager[Any]:
    """For matrix products inside blocks, which already use every core."""
    return _thread_pools().limit(limits=1, user_api="blas")


_thread_pools = cache(ThreadpoolController)
