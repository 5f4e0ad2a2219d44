"""Waits for the service can be ended by Ctrl-C, from another thread."""

import random
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Self, TypeVar

from recsys.errors import ModelError, TransientError

Value = TypeVar("Value")
TRIES = 10


class Interrupted(ModelError):
    """A wait raises this error when the run has been told to stop."""

    def __init__(self) -> None:
        super().__init__("the run was interrupted.")


@dataclass(frozen=True)
class Polling:
    """Every wait and retry goes through this object, so that another thread can end it."""

    poll_seconds: float
    timeout_hours: float
    stop: threading.Event = field(default_factory=threading.Event)
    """Once this is set, nothing more is created, and what exists is deleted."""
    abandon: threading.Event = field(default_factory=threading.Event)
    """Once this is set, not even the deletion is waited for."""

    def ignoring_stop(self) -> Self:
        """Return a copy whose waits go on after `stop`, and end only at `abandon`."""
        return replace(self, stop=self.abandon)

    def pause(self, seconds: float = 0) -> None:
        """Sleep, and raise `Interrupted` as soon as `stop` is set. With no time, only check."""
        if self.stop.wait(seconds):
            raise Interrupted

    def until(self, look: Callable[[], Value | None], what: str) -> Value:
        """Call `look` at each interval until it returns something true, and return that."""
        deadline = time.monotonic() + self.timeout_hours * 3600
        while not (found := look()):
            if time.monotonic() > deadline:
                raise ModelError(
                    f"gave up waiting for {what} after {self.timeout_hours:g} hours. "
                    "Raise personalize.timeout_hours if it needs longer."
                )
            self.pause(self.poll_seconds)
        return found

    def retry(self, attempt: Callable[[], Value]) -> Value:
        """Try again after transient faults, with waits that double up to the polling interval."""
        for tried in range(TRIES - 1):
            try:
                return attempt()
            except TransientError:
                self.pause(self.poll_seconds * min(1, 2**tried / 32) * random.uniform(0.5, 1))
        return attempt()
