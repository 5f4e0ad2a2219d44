"""A run that is about to fill the memory ends with a message, before the kernel kills it."""

import math
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import psutil
import pyarrow as pa

from recsys.errors import InputError
from recsys.sources.room import free_memory, surely_smaller

RESERVE, RESERVE_SHARE = 2**27, 0.02
FASTEST_GROWTH = 2**33
"""Bytes a second, which says how soon to look again."""
_SHOW_CURSOR = "\x1b[?25h"


@contextmanager
def watching_memory(sample: float) -> Iterator[None]:
    done = threading.Event()
    if math.isfinite(room := free_memory()):
        threading.Thread(target=_watch, args=(room, sample, done), daemon=True).start()
    try:
        yield
    finally:
        done.set()


def _watch(room: float, sample: float, done: threading.Event) -> None:
    process, reserve, free = psutil.Process(), max(RESERVE, RESERVE_SHARE * room), room
    before = process.memory_info().rss
    while not done.wait(min(max(free / FASTEST_GROWTH, 0.01), 1)):
        # If others have taken the memory, the kernel will turn to them first.
        if (free := free_memory()) < reserve and process.memory_info().rss - before > room / 2:
            pa.default_memory_pool().release_unused()
            if free_memory() < reserve:
                _end(room, sample)


def _end(room: float, sample: float) -> None:
    """At once: the stage that is at work cannot be interrupted, and is still growing."""
    message = (
        f"The run does not fit in the {room / 2**30:,.1f} GiB of memory that were free. "
        f"Set source.sample to {surely_smaller(sample):g} to keep that share of the users, "
        "or give the run more memory."
    )
    print(_SHOW_CURSOR if os.isatty(2) else "", message, sep="\n", file=sys.__stderr__, flush=True)
    os._exit(InputError.exit_status)
