"""Waiting for the service, in a way that Ctrl-C can end from another thread."""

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
    def __init__(self) -> None:
        super().__init__("the run was interrupted.")


@dataclass(frozen=True)
class Polling:
    poll_seconds: float
    timeout_hours: float
    stop: threading.Event = field(default_factory=threading.Event)
    """Create nothing more, and delete what there is."""
    abandon: threading.Event = field(default_factory=threading.Event)
    """Do not even wait for that."""

    def to_the_end(self) -> Self:
        """For waits that go on after a stop."""
        return replace(self, stop=self.abandon)

    def pause(self, seconds: float = 0) -> None:
        if self.stop.wait(seconds):
            raise Interrupted

    def until(self, look: Callable[[], Value | None], what: str) -> Value:
        """Look until the answer is true."""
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
