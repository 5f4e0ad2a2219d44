"""Imports the libraries once, and forks for each fit. It runs no code of any model."""

import atexit
import gc
import io
import os
import signal
import socket
import sys
import threading
from contextlib import suppress
from importlib import import_module

from recsys.models.python.child import keeper, serve, watch, wire


def main() -> None:
    control = socket.socket(fileno=int(sys.argv.pop()))
    setup = wire.receive(control)
    sys.path[:] = dict.fromkeys([*setup["path"], *sys.path])
    served = threading.Event()
    atexit.register(_exit_quickly, served)
    watch.start()
    for name in setup["imports"]:
        with suppress(Exception):  # The fit meets the same fault, and reports it.
            import_module(name)
    gc.freeze()
    wire.send(control, {"notes": watch.notes, "executable": sys.executable})
    lifeline, output, calls, tables = _fork_for_a_fit(control)
    for stream in (1, 2):
        os.dup2(output, stream)
    os.close(output)
    loads = keeper.fork_and_keep(socket.socket(fileno=lifeline), [calls, tables])
    serve.serve(socket.socket(fileno=calls), socket.socket(fileno=tables), loads)
    served.set()


def _exit_quickly(served: threading.Event) -> None:
    """The last exit handler. To take pandas apart would cost more than a cheap model's fit."""
    if not served.is_set():
        return
    for one in gc.get_objects():
        if issubclass(type(one), io.IOBase):
            with suppress(Exception):
                one.flush()
    gc.collect()
    os._exit(0)


def _fork_for_a_fit(control: socket.socket) -> list[int]:
    """Returns only in a new process, with the channels of its fit."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while channels := socket.recv_fds(control, 1, 4)[1]:
        if os.fork() == 0:
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            control.close()
            for channel in channels:
                os.set_inheritable(channel, False)
            return channels
        for channel in channels:
            os.close(channel)
    os._exit(0)
