"""Each interpreter has a waiting launcher, from which every fit is forked to start quickly."""

import atexit
import os
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from recsys.errors import ModelError
from recsys.models.python.child import wire
from recsys.models.python.child.main import READ_AT_IMPORT
from recsys.models.python.loaded import UNKNOWN, Loaded, current, from_notes, handed_path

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
