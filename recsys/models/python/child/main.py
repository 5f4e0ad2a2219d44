"""The launcher and the model's process both run this program.

The launcher imports the libraries once, runs no code of any model, and forks for each fit. That
fork becomes the keeper of the model's process, which answers calls until there are no more.
"""

import atexit
import faulthandler
import gc
import io
import os
import re
import resource
import signal
import socket
import sys
import tempfile
import threading
import traceback
from contextlib import suppress
from functools import partial
from importlib import import_module
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any

from recsys.errors import ModelError
from recsys.models.python.child import tracker, wire
from recsys.models.python.child.host import Host
from recsys.processes.keeper import fork_child

READ_AT_IMPORT = re.compile("(OMP|OPENBLAS|GOTO|MKL|BLIS|NUMEXPR|NPY|NUMPY|SCIPY|PANDAS|ARROW)_")
"""The launcher's libraries read these environment variables only once."""
SHOW_STACK = signal.SIGUSR2
"""This signal makes the model's process print its stack."""
_LIBRARIES = ("numpy", "scipy", "pandas", "pyarrow")


def main() -> None:
    """Run the launcher. The last argument is the descriptor of its socket to the pipeline."""
    control = socket.socket(fileno=int(sys.argv.pop()))
    setup = wire.receive(control)
    sys.path[:] = dict.fromkeys([*setup["path"], *sys.path])
    served = threading.Event()
    atexit.register(_exit_quickly, served)
    tracker.start()
    for name in setup["imports"]:
        with suppress(Exception):  # The fit meets the same fault, and reports it.
            import_module(name)
    gc.freeze()
    wire.send(control, {"notes": tracker.notes, "executable": sys.executable})
    lifeline, output, calls, tables = _fork_for_a_fit(control)
    for stream in (1, 2):
        os.dup2(output, stream)
    os.close(output)
    descriptor, loads = tempfile.mkstemp(prefix="recsys-loads-")
    os.close(descriptor)
    notes = partial(_take_notes, Path(loads))
    fork_child(socket.socket(fileno=lifeline), [calls, tables], details=notes)
    _serve(socket.socket(fileno=calls), socket.socket(fileno=tables), loads)
    served.set()


def _fork_for_a_fit(control: socket.socket) -> list[int]:
    """Fork for each fit. Return only in the new process, with the channels of its fit."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while channels := socket.recv_fds(control, 1, 4)[1]:
        control.sendall(b"!")
        if os.fork() == 0:
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            control.close()
            for channel in channels:
                os.set_inheritable(channel, False)
            return channels
        for channel in channels:
            os.close(channel)
    os._exit(0)


def _take_notes(file: Path) -> wire.Message:
    """Return and delete the notes of what the model's processes loaded."""
    try:
        return {"loads": file.read_text()}
    finally:
        file.unlink(missing_ok=True)


def _serve(calls: socket.socket, tables: socket.socket, loads: str) -> None:
    me, host = os.getpid(), Host(partial(_fetch, tables))
    with suppress(EOFError, ConnectionError):
        _set_up(wire.receive(calls), loads)
        wire.send(calls, {"model": me, "keeper": os.getppid()})
        if "numpy" in sys.modules:
            sys.addaudithook(partial(_leave_if_too_late, calls, host))
        while True:
            reply = _answer(host, wire.receive(calls))
            if os.getpid() != me:  # The model forked, and returned twice.
                os._exit(0)
            wire.send(calls, reply | {"peak": _peak_memory()})
    host.close()


def _set_up(setup: wire.Message, loads: str) -> None:
    """Become like a process that the command has just started."""
    with suppress(OSError):  # If memory runs out, the model goes before the pipeline.
        Path("/proc/self/oom_score_adj").write_text("1000")
    os.chdir(setup["folder"])
    os.environ.clear()
    os.environ.update(setup["environment"], RECSYS_MODEL_LOADS=loads)
    tracker.write_to(loads)
    if "numpy.random" in sys.modules:
        sys.modules["numpy.random"].seed()
    faulthandler.enable()
    faulthandler.register(SHOW_STACK)
    if "PYTHONBREAKPOINT" not in os.environ:
        sys.breakpointhook = _no_terminal


def _answer(host: Host, request: wire.Message) -> wire.Message:
    try:
        return host.call(request.pop("call"), **request)
    except ModelError as error:
        if error.__cause__:
            _print_traceback(error.__cause__)
        return {"error": str(error), "lookup": isinstance(error.__cause__, LookupError)}
    except BaseException as error:
        _print_traceback(error)
        text = f"{type(error).__name__}: {error}"
        if isinstance(error, ImportError) and error.name in _LIBRARIES:
            text = f"{sys.executable} needs NumPy, SciPy, pandas and PyArrow. {text}"
        return {"error": text, "lookup": False}


def _print_traceback(error: BaseException) -> None:
    report = traceback.TracebackException.from_exception(error)
    ours = str(Path(__file__).parent), "<frozen importlib", str(Path(os.__file__).parent)
    while report.stack and report.stack[0].filename.startswith(ours):
        del report.stack[0]
    os.write(2, "".join(["\n", *report.format()]).encode(errors="replace"))


def _fetch(tables: socket.socket, name: str) -> wire.Message:
    """Fetch a table on a new channel, since the model's threads and forks may all ask at once."""
    near, far = socket.socketpair()
    with near:
        with far:
            wire.send(near, {"table": name})
            socket.send_fds(tables, [b"?"], [far.fileno()])
            # macOS can lose a descriptor that is closed before it has arrived. So this waits for
            # the answer, or for the pipeline to hang up.
            wait([near, tables])
        return wire.receive(near)


def _leave_if_too_late(calls: socket.socket, host: Host, event: str, arguments: Any) -> None:
    """A module that sets up NumPy before importing it needs a process that has not done so."""
    if event == "os.putenv" and not host.loaded:
        name, value = map(os.fsdecode, arguments)
        if READ_AT_IMPORT.match(name) and os.environ.get(name) != value:
            wire.send(calls, {"too_late": True, "peak": 0})
            os._exit(0)


def _no_terminal(*arguments: Any, **options: Any) -> None:
    raise RuntimeError(
        "breakpoint() has no terminal here. To debug the class, give it to recsys.evaluate."
    )


def _peak_memory() -> int:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


def _exit_quickly(served: threading.Event) -> None:
    """Run as the last exit handler, since unloading pandas takes longer than a cheap fit."""
    if not served.is_set():
        return
    for one in gc.get_objects():
        if issubclass(type(one), io.IOBase):
            with suppress(Exception):
                one.flush()
    gc.collect()
    os._exit(0)
