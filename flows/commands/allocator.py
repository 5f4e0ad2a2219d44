"""One pool of memory for all threads and libraries. Set this up before any of them starts."""

import ctypes
import os
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
_MIB = 2**20


def reuse_memory() -> None:
    """Memory that one task frees must serve the next, which runs on another thread.

    glibc keeps a pool for each thread, and Arrow one more, which adds a third to the peak. It also
    gives each large array back to the system, and fresh pages take longer than most work on them.
    """
    if platform.libc_ver()[0] == "glibc":
        os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
        arenas, mallopt = os.environ.setdefault("MALLOC_ARENA_MAX", "1"), ctypes.CDLL(None).mallopt
        mallopt(_M_ARENA_MAX, int(arenas))
        mallopt(_M_TRIM_THRESHOLD, 512 * _MIB)
        for largest_kept in (32 * _MIB, 128 * _MIB):  # Older versions refuse the second.
            mallopt(_M_MMAP_THRESHOLD, largest_kept)
