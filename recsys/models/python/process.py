"""Each fit of a user's model runs in a supervised process, which this module starts and calls.

To start quickly, the process is forked from a launcher, of which each interpreter has one waiting.
"""

import json
import logging
import math
import os
import signal
import socket
import sys
import threading
import time
import weakref
from collections.abc import Callable
from contextlib import suppress
from contextvars import copy_context
from functools import partial
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any, Protocol

from recsys.config.limits import bytes_in, seconds_in
from recsys.config.options import nearest
from recsys.errors import ModelError
from recsys.models.python.child import wire
from recsys.models.python.child.main import SHOW_STACK
from recsys.models.python.child.user_code import root_of
from recsys.models.python.launchers import environment, launch
from recsys.models.python.loaded import UNKNOWN, Loaded, current, from_notes, record
from recsys.processes.supervisor import Supervisor
from recsys.text import printable

Fetch = Callable[[str], wire.Message]
"""A function that returns one of the training data's tables, given its name."""
Mask = Callable[[str], str]
"""A function that returns a text without the secrets in it."""
_SECONDS_TO_EXIT, _SECONDS_TO_END_A_LINE, _LONGEST_LINE = 2, 1.0, 65_536
_logger = logging.getLogger("recsys")
_bare: set[str] = set()
"""The paths of the models that must be the first to import NumPy."""


class ProcessOptions(Protocol):
    """These options of the model `python` decide how its process is run."""

    @property
    def path(self) -> str: ...
    @property
    def interpreter(self) -> str | None: ...
    @property
    def time_limit(self) -> str | None: ...
    @property
    def memory_limit(self) -> str | None: ...


def start_process(model: ProcessOptions, speaker: str, fetch: Fetch, mask: Mask) -> "ModelProcess":
    """Start a process and import the model's class in it. Its prints start with `speaker`."""
    process = ModelProcess(model, speaker, fetch, mask)
    try:
        reply = process.load()
        if "too_late" not in reply and not reply["found"]:
            place, _, name = model.path.rpartition(":")
            cure = nearest(name, reply["classes"]) if reply["classes"] else ""
            raise ModelError(f'{place} has no class "{name}". {cure}')
    except BaseException:
        process.close()
        raise
    if "too_late" not in reply:
        return process
    process.end()
    _bare.add(model.path)
    return start_process(model, speaker, fetch, mask)


class ModelProcess:
    """The pipeline calls one instance of the user's class through this handle on its process."""

    def __init__(self, model: ProcessOptions, speaker: str, fetch: Fetch, mask: Mask) -> None:
        self._model, self._fetch = model, fetch
        self._idle, self._failed, self._closed = True, False, False
        self._folder = current(["working folder:"])
        pairs = [socket.socketpair() for _ in range(3)]
        (self._lifeline, lifeline), (self._calls, calls), (self._tables, tables) = pairs
        output, printed = os.pipe()
        self._relay = threading.Thread(
            target=copy_context().run, args=(_relay, output, speaker, mask), daemon=True
        )
        self._relay.start()
        with lifeline, calls, tables, os.fdopen(printed):
            channels = lifeline.fileno(), printed, calls.fileno(), tables.fileno()
            self._launcher = launch(model.interpreter, model.path in _bare, channels)
        seconds = seconds_in(model.time_limit) if model.time_limit else math.inf
        memory = bytes_in(model.memory_limit) if model.memory_limit else math.inf
        self._supervisor = Supervisor(self._lifeline, seconds, memory)
        weakref.finalize(self, self._supervisor.stop)

    def load(self) -> wire.Message:
        """Start the model's clock, and import its class."""
        setup = {"folder": str(Path.cwd()), "environment": environment(self._model.interpreter)}
        pids = self._exchange(setup)
        self._supervisor.watch(pids["keeper"], partial(_show_stack, pids["model"]))
        return self.call("load", path=self._model.path)

    def call(self, name: str, **arguments: Any) -> wire.Message:
        """Call a method of the process's `Host`."""
        reply = self._exchange({"call": name, **arguments})
        self._supervisor.check_memory(reply["peak"])
        if self._supervisor.exceeded or "error" in reply:
            self._failed = True
            message = self._why_it_ended() if self._supervisor.exceeded else reply["error"]
            raise ModelError(message) from (LookupError() if reply.get("lookup") else None)
        return reply

    def close(self) -> int:
        """End its processes, record what they loaded, and return their peak memory in bytes."""
        if not self._closed:
            self.end()
            record(self._launcher.loaded)
            record(self._loaded())
        return self._supervisor.peak_memory

    def end(self) -> None:
        """End its processes. One that is between calls first gets a moment to exit normally."""
        self._closed = True
        self._calls.close()
        self._tables.close()
        self._supervisor.stop_within(_SECONDS_TO_EXIT if self._idle else 0)
        self._lifeline.close()
        self._relay.join(10 * _SECONDS_TO_EXIT)

    def _exchange(self, request: wire.Message) -> wire.Message:
        self._idle = False
        try:
            wire.send(self._calls, request)
            while self._calls not in wait([self._calls, self._tables]):
                self._send_a_table()
            reply = wire.receive(self._calls)
        except (EOFError, ConnectionError):
            self._supervisor.stop_within(_SECONDS_TO_EXIT)
            raise ModelError(self._why_it_ended()) from None
        self._idle = True
        return reply

    def _send_a_table(self) -> None:
        if not (channels := socket.recv_fds(self._tables, 1, 1)[1]):
            raise EOFError
        with socket.socket(fileno=channels[0]) as channel, suppress(ConnectionError):
            wire.send(channel, self._fetch(wire.receive(channel)["table"]))

    def _why_it_ended(self) -> str:
        supervisor, model, status = self._supervisor, self._model, self._supervisor.exit_status
        if supervisor.exceeded == "time":
            return f"it was stopped at its time_limit of {model.time_limit}."
        if supervisor.exceeded == "memory":
            held = f"{supervisor.peak_memory / 2**20:,.0f} MiB"
            return f"it held {held}, which is over its memory_limit of {model.memory_limit}."
        if status >= 0:
            return f"its process ended with exit status {status} before it answered."
        if status == -signal.SIGKILL:
            return "its process was killed by SIGKILL, probably for running out of memory."
        name = {one.value: one.name for one in signal.Signals}.get(-status, f"signal {-status}")
        return f"its process was ended by {name} ({signal.strsignal(-status)})."

    def _loaded(self) -> Loaded:
        """Sum up what it loaded. A failure may not come again, so it makes the state unknown."""
        if self._failed or not self._idle or not self._supervisor.report:
            return {"failure:": UNKNOWN}
        notes = map(json.loads, self._supervisor.report["loads"].splitlines())
        loaded = from_notes(notes, self._model.interpreter, self._launcher.path)
        usual = {root_of(Path(self._model.path)), *map(Path, self._launcher.path)}
        roots = {root_of(Path(name)) for name in loaded if Path(name).is_absolute()}
        # A file from anywhere else may have been found by a relative path.
        return loaded if roots <= usual else loaded | self._folder


def _show_stack(process: int) -> None:
    """Have the model print where it is, and give it a moment to do so."""
    with suppress(OSError):
        os.kill(process, SHOW_STACK)
    time.sleep(0.05)


def _relay(pipe: int, speaker: str, mask: Mask) -> None:
    """Pass on what the model prints. A line with no end is passed on after a pause."""
    pending = b""
    with os.fdopen(pipe, "rb", buffering=0) as file:
        while True:
            if not wait([pipe], _SECONDS_TO_END_A_LINE) or len(pending) > _LONGEST_LINE:
                whole, pending = pending, b""
            elif chunk := file.read(_LONGEST_LINE):
                whole, _, pending = (pending + chunk).rpartition(b"\n")
            else:
                return _say(pending, speaker, mask)
            _say(whole, speaker, mask)


def _say(output: bytes, speaker: str, mask: Mask) -> None:
    """Log whole lines. A progress bar that redraws its line is shown in its last state."""
    lines = mask(output.decode(errors="replace")).split("\n")
    shown = [line.rstrip().rpartition("\r")[2] for line in lines]
    if not (text := "\n".join(f"{speaker}: {printable(line)}" for line in shown if line)):
        return
    if _logger.isEnabledFor(logging.INFO) and _logger.hasHandlers():
        _logger.info("%s", text)
    else:
        print(text, file=sys.stderr)
