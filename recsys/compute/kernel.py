"""The one way in which functions are compiled."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import platformdirs
import xxhash

Function = TypeVar("Function", bound=Callable[..., Any])

_SHARED = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
_CACHE = Path(
    os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("recsys"),
    f"kernels-{xxhash.xxh3_64_hexdigest(_SHARED)}",
)


def kernel(function: Function) -> Function:
    """Compile on first use, keep the machine code on disk, and run it without the GIL."""
    return _compile(function, fastmath=False)


def vector_kernel(function: Function) -> Function:
    """A kernel whose sums may be reordered, which lets them use vector instructions."""
    return _compile(function, fastmath={"reassoc", "contract", "nsz"})


def _compile(function: Function, fastmath: bool | set[str]) -> Function:
    config: Any = numba.config
    # Numba reads the folder when it decorates; other people's functions keep theirs.
    theirs, config.CACHE_DIR = config.CACHE_DIR, str(_CACHE)
    try:
        jit = numba.njit(nogil=True, cache=True, fastmath=fastmath, error_model="numpy")
        return cast(Function, jit(function))
    finally:
        config.CACHE_DIR = theirs
