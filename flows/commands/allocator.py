"""One pool of memory for all threads and libraries. Set this up before any of them starts."""

import ctypes
import os
import platform

_M_ARENA_MAX = -8


def share_one_pool() -> None:
    """Memory that one task frees must serve the next, which runs on another thread.

    glibc keeps a pool for each thread, and Arrow one more, which adds a third to the peak.
    """
    if platform.libc_ver()[0] == "glibc":
        os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
        arenas = os.environ.setdefault("MALLOC_ARENA_MAX", "1")
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, int(arenas))
