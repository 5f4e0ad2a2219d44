"""Part of a flow run in a process of its own, which cannot outlive its caller or its time.

The child's standard input is a pipe from the caller. A guard waits for it to close, as it does
however the caller ends, then interrupts the child and at last kills its whole process group.
"""

import multiprocessing
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from typing import Any

from flows.server import internals
from recsys.errors import InputError, RecsysError

_SECONDS_TO_SEND_LOGS = 30


def call(work: Callable[[], Any], seconds: float, grace: float, env: dict[str, str]) -> Any:
    """Return or raise what `work` does. Once interrupted, it has `grace` seconds to tidy up."""
    ours, theirs = multiprocessing.Pipe()
    with theirs:
        line = [sys.executable, "-P", "-m", __name__, str(theirs.fileno()), str(grace)]
        child = subprocess.Popen(
            line,
            env=os.environ | env,
            stdin=subprocess.PIPE,
            pass_fds=[theirs.fileno()],
            start_new_session=True,
        )
    try:
        ours.send_bytes(internals.packed(work))
        outcome = _outcome(ours, seconds)
        with suppress(subprocess.TimeoutExpired):
            child.wait(_SECONDS_TO_SEND_LOGS)
    except (EOFError, ConnectionError):
        outcome = RecsysError(f"The process that evaluates {_end_of(child.wait())}.")
    finally:
        ours.close()
        _stop(child, grace)
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def _outcome(channel: Connection, seconds: float) -> Any:
    runner, deadline = multiprocessing.parent_process(), time.monotonic() + seconds
    while not wait([channel], 1):
        if time.monotonic() > deadline:
            raise TimeoutError
        if runner and not runner.is_alive():
            raise RecsysError("The process that started this run has gone.")
    return channel.recv()


def _stop(child: subprocess.Popen[bytes], grace: float) -> None:
    with suppress(subprocess.TimeoutExpired):
        child.communicate(timeout=grace)  # Closes the guard's pipe.
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(child.pid, signal.SIGKILL)
    child.wait()


def _end_of(status: int) -> str:
    if status == -signal.SIGKILL:
        return "was killed, perhaps for lack of memory"
    if status == InputError.exit_status:  # Any other such error comes through the channel.
        return "ran out of memory. Lower source.sample, or give it more"
    if status < 0:
        return f"died ({signal.strsignal(-status)})"
    return f"exited with status {status} before it had finished"


def main(descriptor: str, grace: str) -> None:
    channel, child = Connection(int(descriptor)), os.getpid()
    os.set_inheritable(channel.fileno(), False)
    signal.signal(signal.SIGINT, internals.abort_run)
    if os.fork() == 0:  # A thread could not act while compiled code holds the interpreter's lock.
        channel.close()
        _guard(child, float(grace))
    try:
        outcome = internals.call_packed(channel.recv_bytes())
    except RecsysError as error:
        outcome = error
    except Exception as error:
        sys.excepthook(*sys.exc_info())
        outcome = RecsysError(f"An unexpected {type(error).__name__}: see the run's log.")
    except BaseException:
        os._exit(1)  # A normal exit would wait for the model that is being fitted.
    channel.send(outcome)


def _guard(child: int, grace: float) -> None:
    os.read(sys.stdin.fileno(), 1)
    deadline = time.monotonic() + grace
    with suppress(ProcessLookupError):
        os.kill(child, signal.SIGINT)
    while os.getppid() == child and time.monotonic() < deadline:
        time.sleep(0.1)
    os.killpg(child, signal.SIGKILL)


if __name__ == "__main__":
    main(*sys.argv[1:])
