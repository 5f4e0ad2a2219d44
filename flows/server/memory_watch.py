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
from recsys.ingest.files.memory import free_memory, safe_sample

RESERVE_SHARE, LEAST_RESERVE, MOST_RESERVE = 0.02, 2**27, 2**30
FASTEST_GROWTH = 2**33
"""A run is assumed to take at most so many bytes a second, which sets when to look again."""
_SECONDS_TO_TELL = 2
_SHOW_CURSOR = "\x1b[?25h"


@contextmanager
def watching_memory(sample: float, tell: Callable[[str], object]) -> Iterator[None]:
    """End the process if the block fills the memory. `tell` has a moment to pass the reason on."""
    done, available = threading.Event(), free_memory()

    def watch() -> None:
        if _fills(available, done):
            _end(_message(available, sample), tell)

    if math.isfinite(available):
        threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        done.set()


def _fills(available: float, done: threading.Event) -> bool:
    """Wait until this process has nearly filled what was available, or the run is done."""
    process, free = psutil.Process(), available
    before = process.memory_info().rss
    reserve = min(max(RESERVE_SHARE * available, LEAST_RESERVE), MOST_RESERVE)
    while not done.wait(min(max(free / FASTEST_GROWTH, 0.01), 1)):
        if (free := free_memory()) < reserve:
            pa.default_memory_pool().release_unused()
            own = process.memory_full_info()
            # If others have taken the memory, the kernel will turn to them first.
            if free_memory() < reserve and own.rss + own.swap - before > available / 2:
                return True
    return False


def _message(available: float, sample: float) -> str:
    return (
        f"The run does not fit in the {available / 2**30:,.1f} GiB of memory that were free. "
        f"Set source.sample to {safe_sample(sample):g} to keep that share of the users, "
        "choose lighter models, or give the run more memory."
    )


def _end(message: str, tell: Callable[[str], object]) -> None:
    """Exit at once, since the stage that is at work cannot be interrupted and is still growing."""
    print(_SHOW_CURSOR if os.isatty(2) else "", message, sep="\n", file=sys.__stderr__, flush=True)
    threading.Timer(_SECONDS_TO_TELL, os._exit, [InputError.exit_status]).start()
    with suppress(Exception):
        tell(message)
    os._exit(InputError.exit_status)
