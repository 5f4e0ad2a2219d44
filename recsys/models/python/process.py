"""One fit of a model in a process of its own, as the pipeline sees it."""

import json
import os
import socket
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from contextvars import copy_context
from multiprocessing.connection import wait
from pathlib import Path
from typing import TYPE_CHECKING, Any

from recsys.config.options import nearest
from recsys.errors import ModelError
from recsys.models.python.child import wire
from recsys.models.python.child.code import root_of
from recsys.models.python.guard import Guard
from recsys.models.python.launchers import environment, launch
from recsys.models.python.loaded import UNKNOWN, Loaded, current, from_notes, record
from recsys.models.python.output import Mask, relay

if TYPE_CHECKING:
    from recsys.models.python.model import Python

Fetch = Callable[[str], wire.Message]
_SECONDS_TO_EXIT = 2
_bare: set[str] = set()
"""The models that must be the first to import NumPy."""


def loaded_process(model: "Python", speaker: str, fetch: Fetch, mask: Mask) -> "Process":
    """A new process that has imported the model's class."""
    process = Process(model, speaker, fetch, mask)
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
    return loaded_process(model, speaker, fetch, mask)


class Process:
    def __init__(self, model: "Python", speaker: str, fetch: Fetch, mask: Mask) -> None:
        self._model, self._fetch = model, fetch
        self._idle, self._failed, self._closed = True, False, False
        self._folder = current(["working folder:"])
        pairs = [socket.socketpair() for _ in range(3)]
        (self._lifeline, lifeline), (self._calls, calls), (self._tables, tables) = pairs
        output, printed = os.pipe()
        self._relay = threading.Thread(
            target=copy_context().run, args=(relay, output, speaker, mask), daemon=True
        )
        self._relay.start()
        with lifeline, calls, tables, os.fdopen(printed):
            channels = lifeline.fileno(), printed, calls.fileno(), tables.fileno()
            self._launcher = launch(model.interpreter, model.path in _bare, channels)
        self._guard = Guard(self._lifeline, model.time_limit, model.memory_limit)
        self._guard.start()
        weakref.finalize(self, self._guard.end)

    def load(self) -> wire.Message:
        setup = {"folder": str(Path.cwd()), "environment": environment(self._model.interpreter)}
        self._guard.follow(**self._exchange(setup))
        return self.call("load", path=self._model.path)

    def call(self, name: str, **arguments: Any) -> wire.Message:
        """Call a method of the process's `Host`."""
        reply = self._exchange({"call": name, **arguments})
        self._guard.weigh(reply["peak"])
        if self._guard.breach or "error" in reply:
            self._failed = True
            cause = LookupError() if reply.get("lookup") else None
            raise ModelError(self._guard.breach or reply["error"]) from cause
        return reply

    def close(self) -> int:
        """End its processes, record what they loaded, and give their peak memory."""
        if not self._closed:
            self.end()
            record(self._launcher.loaded)
            record(self._loaded())
        return self._guard.peak

    def end(self) -> None:
        """A process that is between calls gets a moment to exit as programs do."""
        self._closed = True
        self._calls.close()
        self._tables.close()
        self._guard.end_within(_SECONDS_TO_EXIT if self._idle else 0)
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
            self._guard.end_within(_SECONDS_TO_EXIT)
            raise ModelError(self._guard.cause()) from None
        self._idle = True
        return reply

    def _send_a_table(self) -> None:
        if not (channels := socket.recv_fds(self._tables, 1, 1)[1]):
            raise EOFError
        with socket.socket(fileno=channels[0]) as channel, suppress(ConnectionError):
            wire.send(channel, self._fetch(wire.receive(channel)["table"]))

    def _loaded(self) -> Loaded:
        """A failure may not come again, so nothing that holds one is to be reused."""
        if self._failed or not self._idle or not self._guard.report:
            return {"failure:": UNKNOWN}
        notes = map(json.loads, self._guard.report["loads"].splitlines())
        loaded = from_notes(notes, self._model.interpreter, self._launcher.path)
        usual = {root_of(Path(self._model.path)), *map(Path, self._launcher.path)}
        roots = {root_of(Path(name)) for name in loaded if Path(name).is_absolute()}
        # A file from anywhere else may have been found by a relative path.
        return loaded if roots <= usual else loaded | self._folder
