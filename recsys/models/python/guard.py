"""Holds a model's processes to their limits, and tells how they ended."""

import signal
import socket
import threading
import time
from contextlib import suppress
from multiprocessing.connection import wait

import psutil

from recsys.config.time_limit import seconds_in
from recsys.models.python.child import wire
from recsys.models.python.child.serve import SHOW_STACK
from recsys.models.python.memory import bytes_in, resident

_POLL_SECONDS = 0.05


class Guard(threading.Thread):
    """It runs until the keeper reports that all of the model's processes have ended."""

    def __init__(
        self, lifeline: socket.socket, time_limit: str | None, memory_limit: str | None
    ) -> None:
        super().__init__(daemon=True)
        self._lifeline, self._time_limit, self._memory_limit = lifeline, time_limit, memory_limit
        self._keeper: psutil.Process | None = None
        self._family: list[psutil.Process] = []
        self.peak, self.breach = 0, ""
        self.report: wire.Message = {}

    def follow(self, keeper: int, model: int) -> None:
        """The model's time starts now."""
        with suppress(psutil.Error):
            self._start, self._model = time.monotonic(), psutil.Process(model)
            self._keeper = psutil.Process(keeper)

    def run(self) -> None:
        pause = _POLL_SECONDS
        while not wait([self._lifeline], pause):
            start = time.thread_time()
            with suppress(psutil.Error):
                self._check()
            pause = max(_POLL_SECONDS, 10 * (time.thread_time() - start))
        with suppress(EOFError):
            self.report = wire.receive(self._lifeline)
            self._lifeline.recv(1)  # Until the keeper is gone too.
        for member in self._family:  # Outside Linux, or if the keeper was killed, some may be left.
            with suppress(psutil.Error):
                member.kill()

    def weigh(self, memory: int) -> None:
        self.peak = max(self.peak, memory)
        if self._memory_limit and memory > bytes_in(self._memory_limit):
            held = f"{memory / 2**20:,.0f} MiB"
            self.end(f"it held {held}, which is over its memory_limit of {self._memory_limit}.")

    def end(self, breach: str = "") -> None:
        self.breach = self.breach or breach
        with suppress(OSError):
            self._lifeline.shutdown(socket.SHUT_WR)

    def end_within(self, seconds: float) -> None:
        """Give the processes that long to exit, then end them and wait until they are gone."""
        try:
            self.join(seconds)
        finally:
            self.end()
        self.join()

    def cause(self) -> str:
        """Why the process is gone."""
        status = self.report.get("status", -signal.SIGKILL)
        if self.breach or status >= 0:
            return self.breach or f"its process ended with exit status {status} before it answered."
        name = {one.value: one.name for one in signal.Signals}.get(-status, f"signal {-status}")
        if status == -signal.SIGKILL:
            return f"its process was killed by {name}, probably for running out of memory."
        return f"its process was ended by {name} ({signal.strsignal(-status)})."

    def _check(self) -> None:
        if self._keeper is None or self.breach:
            return
        alive = [one for one in self._family if one.is_running()]
        self._family = list({*alive, *self._keeper.children(recursive=True)})
        self.weigh(resident(self._family))
        if self._time_limit and time.monotonic() - self._start > seconds_in(self._time_limit):
            self.breach = f"it was stopped at its time_limit of {self._time_limit}."
            with suppress(psutil.Error):
                self._model.send_signal(SHOW_STACK)
            time.sleep(_POLL_SECONDS)
            self.end()
