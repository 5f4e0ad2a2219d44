"""The lock for work that uses every core, so that a model is timed alone."""

import threading
from typing import Any

from tasks import progress


class _Cores:
    def __init__(self) -> None:
        self._lock = threading.RLock()

    def __enter__(self) -> None:
        if not self._lock.acquire(blocking=False):
            with progress.waiting():
                self._lock.acquire()

    def __exit__(self, *error: Any) -> None:
        self._lock.release()

    def __reduce__(self) -> str:
        """A task that is sent to a Dask worker takes that worker's lock."""
        return "CORES"


CORES = _Cores()
