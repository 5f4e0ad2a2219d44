"""The supervisor holds a child's processes to their limits, and learns how the child ended."""

import json
import math
import signal
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import wait
from time import monotonic, thread_time
from typing import Any, Literal

import psutil


class Supervisor(threading.Thread):
    """A supervisor is a thread of the caller that runs until the keeper and its child are gone.

    Args:
        lifeline: The socket whose other end the keeper has.
        seconds: How long the child may run, counted from the call of `watch`.
        memory: How many bytes the processes may hold together. None: memory is not measured.
    """

    def __init__(
        self, lifeline: socket.socket, seconds: float = math.inf, memory: float | None = None
    ) -> None:
        super().__init__(daemon=True)
        self._lifeline, self._seconds, self._memory = lifeline, seconds, memory
        self._keeper: psutil.Process | None = None
        self._descendants: list[psutil.Process] = []
        self.peak_memory = 0
        self.exceeded: Literal["time", "memory"] | None = None
        """The limit at which the child was stopped."""
        self.report: dict[str, Any] = {}
        """What the keeper reported at the end. It stays empty if the keeper was killed."""
        self.start()

    @property
    def exit_status(self) -> int:
        """The child's exit status, or minus the number of the signal that ended it."""
        return self.report.get("status", -signal.SIGKILL)

    def watch(self, keeper: int, before_timeout: Callable[[], None] = lambda: None) -> None:
        """Start the clock, and apply the limits to the descendants of the process with that id."""
        self._deadline, self._before_timeout = monotonic() + self._seconds, before_timeout
        with suppress(psutil.Error):
            self._keeper = psutil.Process(keeper)

    def check_memory(self, held: int) -> None:
        """Record a measurement in bytes, and stop the child if it is over the limit."""
        self.peak_memory = max(self.peak_memory, held)
        if self._memory and held > self._memory:
            self.exceeded = self.exceeded or "memory"
            self.stop()

    def stop(self) -> None:
        """Have the keeper end the processes, without waiting for that."""
        with suppress(OSError):
            self._lifeline.shutdown(socket.SHUT_WR)

    def stop_within(self, seconds: float) -> None:
        """Give the processes that long to exit, then stop them and wait until they are gone."""
        try:
            self.join(seconds)
        finally:
            self.stop()
        self.join()

    def run(self) -> None:
        pause = interval = 0.05 if self._memory else 1
        while not wait([self._lifeline], pause):
            start = thread_time()
            with suppress(psutil.Error):
                self._check()
            pause = max(interval, 10 * (thread_time() - start))  # At most a tenth of a core.
        with suppress(ValueError, ConnectionError), self._lifeline.makefile("rb") as report:
            self.report = json.load(report)
        for process in self._descendants:  # Some are left outside Linux, or if the keeper died.
            with suppress(psutil.Error):
                process.kill()

    def _check(self) -> None:
        if self._keeper is None or self.exceeded:
            return
        alive = [one for one in self._descendants if one.is_running()]
        self._descendants = list({*alive, *self._keeper.children(recursive=True)})
        if self._memory:
            self.check_memory(_resident_memory(self._descendants))
        if monotonic() > self._deadline:
            self.exceeded = "time"
            self._before_timeout()
            self.stop()


def _resident_memory(processes: list[psutil.Process]) -> int:
    """Forked workers share most of their pages, which count once where the system can tell."""
    alone, shares = [0], []
    for process in processes:
        with suppress(psutil.Error):
            memory = process.memory_info()
            if len(processes) > 1:
                with suppress(psutil.AccessDenied):  # On macOS, only root may ask.
                    memory = process.memory_full_info()
            alone.append(memory.rss)
            shares.append(getattr(memory, "pss", memory.rss))
    return max(*alone, sum(shares))
