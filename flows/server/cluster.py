"""Tasks can be sent to a Dask cluster, whose workers need the same code and workspace."""

import logging
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from prefect.settings import get_current_settings

from flows.server import internals
from recsys.compute.threads import thread_count
from recsys.errors import InputError, RecsysError, needs_extra
from recsys.models.python.process import stop_launchers
from recsys.pipeline import progress, resources
from tasks.cache import refuse_other_code, running_code
from tasks.task import FlowJob

CONNECT_SECONDS, WAIT_SECONDS = 15, 60
MOST_LOCAL_WORKERS = 4


@contextmanager
def on_dask(job: FlowJob, address: str | None) -> Iterator[None]:
    """Send the block's tasks to the scheduler at `address`, or to a `local` one, if it is given."""
    if not address:
        yield
        return
    try:
        from distributed import KilledWorker
        from distributed.client import FutureCancelledError
        from prefect_dask import DaskTaskRunner
    except ImportError:
        raise InputError(needs_extra("--dask", "dask")) from None
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    with ExitStack() as stack:
        runner = stack.enter_context(DaskTaskRunner(**_runner_options(address)))
        client = _connect(runner, address)
        _check_workers(client, job)
        stack.enter_context(internals.submitting_to(runner))
        job.on_cluster = True
        try:
            yield
        except KilledWorker:
            raise RecsysError(
                "One task killed several Dask workers. Give them more memory."
            ) from None
        except FutureCancelledError:
            raise RecsysError(f"The Dask scheduler at {address} was lost. Run again.") from None
        with suppress(OSError):
            client.run(_release_worker, on_error="ignore")


def _release_worker() -> None:
    """Free what a worker still holds of the run."""
    resources.release()
    stop_launchers()


def _runner_options(address: str) -> dict[str, Any]:
    if address != "local":
        return {"address": address, "client_kwargs": {"timeout": CONNECT_SECONDS}}
    workers = min(thread_count(), MOST_LOCAL_WORKERS)
    threads = str(thread_count() // workers)
    for library in ("OMP", "MKL", "OPENBLAS"):  # Dask gives its workers these, or else 1.
        os.environ.setdefault(f"{library}_NUM_THREADS", threads)
    cluster = {
        "n_workers": workers,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "security": True,  # A scheduler runs any code, so only this process may reach it.
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        "memory_limit": None,
        "silence_logs": logging.CRITICAL,
        "env": {"NUMBA_NUM_THREADS": threads},
    }
    return {"cluster_kwargs": cluster}


def _connect(runner: Any, address: str) -> Any:
    try:
        client = runner.client
    except (OSError, ValueError):
        raise RecsysError(
            f"No Dask scheduler answers at {address}. Check the option dask."
        ) from None
    try:
        client.wait_for_workers(1, WAIT_SECONDS)
    except TimeoutError:
        raise RecsysError(f"The Dask scheduler at {address} has no worker. Start some.") from None
    return client


def _check_workers(client: Any, job: FlowJob) -> None:
    lock = job.workspace.locks / f"run-{job.run_id}.lock"
    api = get_current_settings().api.url
    try:
        workers = client.run(_inspect, os.fspath(lock), api)
    except ImportError as error:
        raise InputError(needs_extra(f"A Dask worker lacks {error.name}: it", "dask")) from None
    for worker, (code, sees_workspace, reaches_server) in workers.items():
        refuse_other_code(job.cache.code, code)
        if not sees_workspace:
            raise InputError(
                f"The Dask worker {worker} cannot see {job.workspace.root}. Put the workspace on "
                "a shared file system, at the same path on every machine."
            )
        if not reaches_server:
            raise InputError(
                f"The Dask worker {worker} cannot reach Prefect at {api}. Set PREFECT_API_URL to "
                "a server that every machine can reach."
            )
    progress.say(f"Dask workers: {len(workers)}.")


def _inspect(lock: str, api: str) -> tuple[dict[str, str], bool, bool]:
    """On a worker, give its code's versions, and whether it sees the workspace and the server.

    Only a server on loopback is tried, since that one is out of reach of other machines.
    """
    import httpx

    reaches_server = not api.startswith(("http://127.0.0.1:", "http://localhost:"))
    if not reaches_server:
        with suppress(httpx.TransportError):
            reaches_server = httpx.get(f"{api}/health", timeout=30, trust_env=False).is_success
    return running_code(), Path(lock).exists(), reaches_server
