"""A run that is about to fill the memory ends with a message, before the kernel kills it."""

import math
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import psutil
import pyarrow as pa

from recsys.errors import InputError
from recsys.ingest.files.memory import free_memory, surely_smaller

RESERVE_SHARE, LEAST_RESERVE, MOST_RESERVE = 0.02, 2**27, 2**30
FASTEST_GROWTH = 2**33
"""Bytes a second, which says how soon to look again."""
_SECONDS_TO_TELL = 2
_SHOW_CURSOR = "\x1b[?25h"


@contextmanager
def watching_memory(sample: float, tell: Callable[[str], object]) -> Iterator[None]:
    """`tell` gets the message, and a moment to pass it on."""
    done, room = threading.Event(), free_memory()

    def watch() -> None:
        if _fills(room, done):
            _end(_message(room, sample), tell)

    if math.isfinite(room):
        threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        done.set()


def _fills(room: float, done: threading.Event) -> bool:
    """Wait until this process has nearly filled the room, or the run is done."""
    process, free = psutil.Process(), room
    before = process.memory_info().rss
    reserve = min(max(RESERVE_SHARE * room, LEAST_RESERVE), MOST_RESERVE)
    while not done.wait(min(max(free / FASTEST_GROWTH, 0.01), 1)):
        if (free := free_memory()) < reserve:
            pa.default_memory_pool().release_unused()
            own = process.memory_full_info()
            # If others have taken the memory, the kernel will turn to them first.
            if free_memory() < reserve and own.rss + own.swap - before > room / 2:
                return True
    return False


def _message(room: float, sample: float) -> str:
    return (
        f"The run does not fit in the {room / 2**30:,.1f} GiB of memory that were free. "
        f"Set source.sample to {surely_smaller(sample):g} to keep that share of the users, "
        "choose lighter models, or give the run more memory."
    )


def _end(message: str, tell: Callable[[str], object]) -> None:
    """At once: the stage that is at work cannot be interrupted, and is still growing."""
    print(_SHOW_CURSOR if os.isatty(2) else "", message, sep="\n", file=sys.__stderr__, flush=True)
    threading.Timer(_SECONDS_TO_TELL, os._exit, [InputError.exit_status]).start()
    with suppress(Exception):
        tell(message)
    os._exit(InputError.exit_status)
