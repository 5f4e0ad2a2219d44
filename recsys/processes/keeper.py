"""The keeper is the parent of a supervised child. It ends the child and all that the child starts.

It is a process because a thread could not act while compiled code holds the interpreter's lock.
It also runs in a model's own environment, so it needs only the standard library of Python 3.9.
"""

import ctypes
import json
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from socket import socket

_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36
_SECONDS_TO_TIDY = 0.5


def fork_child(
    lifeline: socket, channels: list[int], grace: float = 0, details: Callable[[], dict] = dict
) -> None:
    """Fork, and return only in the child. This process becomes its keeper.

    Args:
        lifeline: The socket whose other end the `Supervisor` has.
        channels: The file descriptors that only the child keeps open.
        grace: The seconds between SIGINT and SIGKILL once the lifeline closes. 0: no SIGINT.
        details: What to report beside the exit status. It is called when all processes have ended.
    """
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)
    if (child := os.fork()) == 0:
        lifeline.close()
        os.setsid()
        _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        return
    try:
        for channel in channels:
            os.close(channel)
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, signal.SIG_IGN)
        threading.Thread(target=_stop_when_cut, args=(child, lifeline, grace), daemon=True).start()
        while (ended := os.wait())[0] != child:
            pass
        _end_descendants(child)
        report = {"status": os.waitstatus_to_exitcode(ended[1]), **details()}
        lifeline.sendall(json.dumps(report).encode())
    finally:
        os._exit(0)


def _stop_when_cut(child: int, lifeline: socket, grace: float) -> None:
    """The caller writes nothing to the lifeline, so reading ends when it cuts the line or dies."""
    with suppress(OSError):
        lifeline.recv(1)
    with suppress(OSError):
        if grace:
            os.kill(child, signal.SIGINT)
            time.sleep(grace)
        os.kill(child, signal.SIGKILL)


def _end_descendants(group: int) -> None:
    """Send SIGTERM before SIGKILL, so that the trackers of `multiprocessing` free shared memory."""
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
