"""The model's process: it answers the pipeline's calls until there are no more."""

import faulthandler
import os
import re
import resource
import signal
import socket
import sys
import traceback
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from recsys.errors import ModelError
from recsys.models.python.child import watch, wire
from recsys.models.python.child.host import Host

READ_AT_IMPORT = re.compile("(OMP|OPENBLAS|GOTO|MKL|BLIS|NUMEXPR|NPY|NUMPY|SCIPY|PANDAS|ARROW)_")
"""Environment variables that the launcher's libraries read only once."""
SHOW_STACK = signal.SIGUSR2
_LIBRARIES = ("numpy", "scipy", "pandas", "pyarrow")


def serve(calls: socket.socket, tables: socket.socket, loads: str) -> None:
    me, host = os.getpid(), Host(partial(_fetch, tables))
    with suppress(EOFError, ConnectionError):
        _settle(wire.receive(calls), loads)
        wire.send(calls, {"model": me, "keeper": os.getppid()})
        if "numpy" in sys.modules:
            sys.addaudithook(partial(_leave_if_too_late, calls, host))
        while True:
            reply = _answer(host, wire.receive(calls))
            if os.getpid() != me:  # The model forked, and returned twice.
                os._exit(0)
            wire.send(calls, reply | {"peak": _peak_memory()})
    host.close()


def _settle(setup: wire.Message, loads: str) -> None:
    """Become like a process that the command has just started."""
    os.chdir(setup["folder"])
    os.environ.clear()
    os.environ.update(setup["environment"], RECSYS_MODEL_LOADS=loads)
    watch.write_to(loads)
    if "numpy.random" in sys.modules:
        sys.modules["numpy.random"].seed()
    faulthandler.enable()
    faulthandler.register(SHOW_STACK)
    if "PYTHONBREAKPOINT" not in os.environ:
        sys.breakpointhook = _no_terminal


def _answer(host: Host, request: wire.Message) -> wire.Message:
    try:
        return getattr(host, request.pop("call"))(**request)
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
    """On a channel of its own, since the model's threads and forks may all ask at once."""
    near, far = socket.socketpair()
    with near:
        with far:
            wire.send(near, {"table": name})
            socket.send_fds(tables, [b"?"], [far.fileno()])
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
