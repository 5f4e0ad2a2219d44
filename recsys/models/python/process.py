"""Each fit of a user's model runs in a supervised process, which this module starts and calls.

To start quickly, the process is forked from a launcher, of which each interpreter has one waiting.
"""

import atexit
import json
import logging
import math
import os
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
import weakref
from collections.abc import Callable, Iterable
from contextlib import suppress
from contextvars import copy_context
from functools import cached_property, partial
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any, Protocol

from recsys.config.limits import bytes_in, seconds_in
from recsys.config.options import nearest
from recsys.errors import ModelError
from recsys.models.python.child import wire
from recsys.models.python.child.main import READ_AT_IMPORT, SHOW_STACK
from recsys.models.python.child.user_code import root_of
from recsys.models.python.loaded import UNKNOWN, Loaded, current, from_notes, handed_path, record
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


_STARTUP = Path(__file__).parent / "child/startup"
_MAIN = """\
import sys
if sys.version_info < (3, 9): sys.exit("It must be Python 3.9 or later.")
sys.path[:] = filter(None, sys.path)
from recsys.models.python.child.main import main
main()"""
_IMPORTS = [
    "recsys.models.python.child.answers",
    "recsys.models.python.child.data",
    "pyarrow.pandas_compat",
]
_SECONDS_TO_START = 300

_launchers: dict[tuple[str | None, bool], "Launcher"] = {}
_lock = threading.Lock()


def warm_launcher(interpreter: str | None) -> None:
    """Start importing the libraries, without waiting. Any fault is left for the fit to report."""
    with _lock, suppress(ModelError):
        _launcher(interpreter, bare=False)


def launch(interpreter: str | None, bare: bool, channels: Iterable[int]) -> "Launcher":
    """Fork a fit that has these channels. In a `bare` one, no library is imported yet."""
    with _lock:
        launcher = _launcher(interpreter, bare)
        try:
            if launcher.is_outdated():
                launcher.stop()
                launcher = _launcher(interpreter, bare)
            launcher.fork(channels)
        except BaseException:
            launcher.stop()
            raise
        return launcher


@atexit.register
def stop_launchers() -> None:
    """Stop every launcher. Fits that are under way go on, and a later fit starts another."""
    with _lock:
        while _launchers:
            _launchers.popitem()[1].stop()


def environment(interpreter: str | None) -> dict[str, str]:
    """Return the environment variables of a model's process."""
    variables = {name: value for name, value in os.environ.items() if "RECSYS_MODEL_" not in name}
    if interpreter:
        variables.pop("PYTHONHOME", None)
    path = os.pathsep.join(filter(None, [str(_STARTUP), os.environ.get("PYTHONPATH")]))
    return variables | {"PYTHONPATH": path, "PYTHONUNBUFFERED": "1"}


def _launcher(interpreter: str | None, bare: bool) -> "Launcher":
    key = interpreter, bare or sys.platform != "linux"  # macOS's libraries do not survive a fork.
    if key not in _launchers or _launchers[key].process.poll() is not None:
        _launchers[key] = Launcher(*key)
    return _launchers[key]


class Launcher:
    """A launcher is a process that has imported the libraries, unless it is `bare`."""

    def __init__(self, interpreter: str | None, bare: bool) -> None:
        self._interpreter, self._program = interpreter, interpreter or sys.executable
        self.path, self._variables = handed_path(interpreter), _read_at_start()
        self._itself = current([f"interpreter:{interpreter or ''}"])
        self._control, far = socket.socketpair()
        self._control.settimeout(_SECONDS_TO_START)
        self._output = tempfile.TemporaryFile()  # noqa: SIM115
        try:
            # In a session of its own, so that what kills the command leaves the keepers to tidy.
            self.process = subprocess.Popen(
                [self._program, "-c", _MAIN, str(far.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=self._output,
                stderr=self._output,
                env=environment(interpreter),
                pass_fds=[far.fileno()],
                start_new_session=True,
            )
        except OSError as error:
            raise self._failure(f"{error.strerror}.") from None
        finally:
            far.close()
        with suppress(ConnectionError):
            wire.send(self._control, {"path": self.path, "imports": [] if bare else _IMPORTS})

    @cached_property
    def _ready(self) -> wire.Message:
        try:
            return wire.receive(self._control)
        except (EOFError, TimeoutError):
            self._output.seek(0)
            said = self._output.read().decode(errors="replace").strip()[-1000:]
            raise self._failure(said or "It must be the `python` of an environment.") from None

    @cached_property
    def _loaded(self) -> Loaded:
        return self._itself | from_notes(self._ready["notes"], self._interpreter, self.path)

    @property
    def loaded(self) -> Loaded:
        """What the launcher loaded. A script that starts Python may choose another next time."""
        direct = Path(self._ready["executable"]).resolve() == Path(self._program).resolve()
        return self._loaded if direct else self._loaded | dict.fromkeys(self._itself, UNKNOWN)

    def is_outdated(self) -> bool:
        """Tell whether a process that started now would load anything else."""
        same = (self.path, self._variables) == (handed_path(self._interpreter), _read_at_start())
        return not same or current(self._loaded) != self._loaded

    def fork(self, channels: Iterable[int]) -> None:
        """Wait until the launcher is ready, and have it fork a fit with these descriptors."""
        self._ready  # noqa: B018
        socket.send_fds(self._control, [b"!"], list(channels))
        self._control.recv(1)  # macOS can lose a descriptor that is closed before it has arrived.

    def stop(self) -> None:
        self._control.close()
        self._output.close()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(5 if "_ready" in vars(self) else 0)
        self.process.kill()
        self.process.wait()

    def _failure(self, cause: str) -> ModelError:
        return ModelError(f"its interpreter {self._program} did not start. {cause}")


def _read_at_start() -> dict[str, str]:
    """Return the environment variables that Python and the libraries read only once."""
    once = "PYTHON", "LD_", "DYLD_", "LANG", "LC_", "TZ", "TMPDIR"
    variables = os.environ.copy().items()
    return {
        one: text for one, text in variables if one.startswith(once) or READ_AT_IMPORT.match(one)
    }
