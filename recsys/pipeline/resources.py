"""The stages in one process share the cores, and the latest decoded log and context."""

import threading
from collections.abc import Callable
from typing import Any, TypeVar

from recsys.pipeline import progress

Value = TypeVar("Value")


class _Cores:
    """Work that uses every core holds this lock, so that a model is timed alone."""

    def __init__(self) -> None:
        self._lock = threading.RLock()

    def __enter__(self) -> None:
        if not self._lock.acquire(blocking=False):
            with progress.waiting():
                self._lock.acquire()

    def __exit__(self, *error: Any) -> None:
        self._lock.release()


CORES = _Cores()
_kept: dict[str, tuple[str, Any]] = {}


def cached_in_slot(slot: str, key: str, load: Callable[[], Value]) -> Value:
    """Give the value of a key, loading it if need be. A slot keeps one value, to bound memory."""
    with CORES:
        if (kept := _kept.get(slot)) is None or kept[0] != key:
            kept = None
            _kept.pop(slot, None)
            kept = _kept[slot] = key, load()
        value: Value = kept[1]
        return value


def release() -> None:
    _kept.clear()
