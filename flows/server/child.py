"""This module runs part of a flow run in a supervised process. See `recsys.processes`."""

import multiprocessing
import os
import signal
import socket
import subprocess
import sys
from collections.abc import Callable
from multiprocessing.connection import Connection, wait
from typing import Any

from flows.server import internals
from recsys.errors import InputError, RecsysError
from recsys.processes.keeper import fork_child
from recsys.processes.supervisor import Supervisor

_SECONDS_TO_SEND_LOGS = 30


def call(work: Callable[[], Any], seconds: float, grace: float, env: dict[str, str]) -> Any:
    """Return or raise what `work` does, or raise TimeoutError once it has run for `seconds`.

    Work that is stopped is first interrupted, and has `grace` seconds to tidy up.
    """
    (lifeline, far_lifeline), (channel, far_channel) = socket.socketpair(), multiprocessing.Pipe()
    with far_lifeline, far_channel:
        passed = [far_lifeline.fileno(), far_channel.fileno()]
        keeper = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, *map(str, [*passed, grace])],
            env=os.environ | env,
            stdin=subprocess.DEVNULL,
            pass_fds=passed,
            start_new_session=True,
        )
    supervisor = Supervisor(lifeline, seconds)
    try:
        supervisor.watch(keeper.pid)
        outcome = _outcome(work, channel, supervisor)
        supervisor.join(_SECONDS_TO_SEND_LOGS)
    finally:
        channel.close()
        supervisor.stop_within(0)
        lifeline.close()
        keeper.wait()
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def _outcome(work: Callable[[], Any], channel: Connection, supervisor: Supervisor) -> Any:
    """Send the work to the child, and return its result or the error to raise."""
    runner = multiprocessing.parent_process()
    try:
        channel.send_bytes(internals.packed(work))
        while not wait([channel], 1):
            if runner and not runner.is_alive():
                raise RecsysError("The process that started this run has gone.")
        outcome = channel.recv()
    except (EOFError, ConnectionError):
        supervisor.join()
        ending = _how_it_ended(supervisor.exit_status)
        outcome = RecsysError(f"The process that evaluates {ending}.")
    return TimeoutError() if supervisor.exceeded else outcome


def _how_it_ended(status: int) -> str:
    if status == -signal.SIGKILL:
        return "was killed, perhaps for lack of memory"
    if status == InputError.exit_status:  # Any other such error comes through the channel.
        return "ran out of memory. Lower source.sample, or give it more"
    if status < 0:
        return f"died ({signal.strsignal(-status)})"
    return f"exited with status {status} before it had finished"


def main(lifeline: str, descriptor: str, grace: str) -> None:
    """Become the keeper of a child that does the work and sends back its outcome."""
    fork_child(socket.socket(fileno=int(lifeline)), [int(descriptor)], float(grace))
    signal.signal(signal.SIGINT, internals.abort_run)
    channel = Connection(int(descriptor))
    os.set_inheritable(channel.fileno(), False)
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


if __name__ == "__main__":
    main(*sys.argv[1:])
