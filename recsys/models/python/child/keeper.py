"""The parent of a model's process. It outlives the model and the command, and leaves nothing."""

import ctypes
import os
import signal
import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path
from socket import socket

from recsys.models.python.child import wire

_SIGNAL_AT_PARENTS_DEATH, _ADOPT_ORPHANS = 1, 36
_SECONDS_TO_TIDY = 0.5


def fork_and_keep(lifeline: socket, channels: list[int]) -> str:
    """Returns only in the model's process, with the file in which to note what it loads."""
    _prctl(_ADOPT_ORPHANS, 1)
    descriptor, loads = tempfile.mkstemp(prefix="recsys-loads-")
    os.close(descriptor)
    if (model := os.fork()) == 0:
        lifeline.close()
        os.setsid()
        _prctl(_SIGNAL_AT_PARENTS_DEATH, signal.SIGKILL)
        with suppress(OSError):  # If memory runs out, the model goes before the pipeline.
            Path("/proc/self/oom_score_adj").write_text("1000")
        return loads
    try:
        for channel in channels:
            os.close(channel)
        _keep(model, lifeline, Path(loads))
    finally:
        Path(loads).unlink(missing_ok=True)
        os._exit(0)


def _keep(model: int, lifeline: socket, loads: Path) -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    threading.Thread(target=_kill_when_cut, args=(model, lifeline), daemon=True).start()
    while (ended := os.wait())[0] != model:
        pass
    _end_the_rest(model)
    wire.send(lifeline, {"status": os.waitstatus_to_exitcode(ended[1]), "loads": loads.read_text()})


def _kill_when_cut(model: int, lifeline: socket) -> None:
    """The command writes nothing here, so reading ends when it cuts the line or dies."""
    with suppress(OSError):
        lifeline.recv(1)
    with suppress(OSError):
        os.kill(model, signal.SIGKILL)


def _end_the_rest(group: int) -> None:
    """First with SIGTERM, which lets the trackers of `multiprocessing` free shared memory."""
    deadline = time.monotonic() + _SECONDS_TO_TIDY
    with suppress(ChildProcessError):
        while True:
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
            number = signal.SIGTERM if time.monotonic() < deadline else signal.SIGKILL
            for child in _children():
                with suppress(OSError):
                    os.kill(child, number)
            time.sleep(0.01)
    with suppress(OSError):  # Outside Linux, orphans do not become our children.
        os.killpg(group, signal.SIGKILL)


def _children() -> list[int]:
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError, IndexError):
            if int((process / "stat").read_bytes().rpartition(b")")[2].split()[1]) == os.getpid():
                found.append(int(process.name))
    return found


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(option, ctypes.c_ulong(value), 0, 0, 0)
