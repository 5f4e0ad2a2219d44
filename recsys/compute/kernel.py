"""Every kernel is compiled by one of the two decorators here."""

import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import platformdirs
import xxhash
from numba.core.event import install_timer

from recsys.config.machine import is_writable

Function = TypeVar("Function", bound=Callable[..., Any])
Result = TypeVar("Result")

REORDER = ("reassoc", "contract")
_SHARED = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
_CACHE = Path(
    os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("recsys"),
    f"kernels-{xxhash.xxh3_64_hexdigest(_SHARED)}",
)
_CAN_CACHE = is_writable(_CACHE)
"""Otherwise Numba would fail, or keep the code in a place that does not change with `_SHARED`."""


def kernel(function: Function) -> Function:
    """Compile on first use, keep the machine code on disk, and run it without the GIL."""
    return _compile(function)


def vector_kernel(function: Function) -> Function:
    """A kernel for the innermost loops. It cannot allocate, and calls only kernels like itself.

    Its sums may be reordered, which lets them use vector instructions, and it counts no
    references, for which threads that slice the same array would otherwise compete.
    """
    return _compile(function, fastmath={*REORDER}, _nrt=False)


def _compile(function: Function, **flags: Any) -> Function:
    config: Any = numba.config
    # Numba reads the folder when it decorates; other people's functions keep theirs.
    theirs, config.CACHE_DIR = config.CACHE_DIR, str(_CACHE)
    try:
        jit = numba.njit(nogil=True, cache=_CAN_CACHE, error_model="numpy", **flags)
        return cast(Function, jit(function))
    finally:
        config.CACHE_DIR = theirs


def timed(work: Callable[[], Result]) -> tuple[Result, float]:
    """The result and its seconds, less any spent on compiling or loading kernels."""
    compiling: list[float] = []
    with install_timer("numba:compiler_lock", compiling.append):
        start = time.perf_counter()
        result = work()
        seconds = time.perf_counter() - start
    return result, max(seconds - sum(compiling), 0.0)
