"""In a flow run, the job makes each stage a task.

Every task tries again after a transient fault, uses the store, and leaves an artifact.
"""

import errno
import functools
import logging
import os
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from prefect import Task, task
from prefect.artifacts import create_markdown_artifact
from prefect.cache_policies import NO_CACHE
from prefect.exceptions import MissingContextError
from prefect.logging import get_run_logger
from prefect.states import Completed, State

from recsys.errors import TransientError
from recsys.pipeline import progress
from recsys.pipeline.stage import Result, Stage
from tasks.cache import Cache

UNWATCHED = "RECSYS_TEMPORARY_SERVER"
"""This variable is set when the server ends with the command, so nobody can see artifacts."""
RETRY_DELAYS = [1.0, 5.0, 20.0]
_TRANSIENT_ERRNOS = {errno.EAGAIN, errno.EBUSY, errno.EIO, errno.ESTALE}


class _ToPrefect(logging.Handler):
    """This handler sends what the library says during a flow run to that run's log."""

    def emit(self, record: logging.LogRecord) -> None:
        with suppress(MissingContextError):
            if text := record.getMessage():
                get_run_logger().info("%s", text)


progress.logger.addHandler(_ToPrefect(logging.INFO))
progress.logger.setLevel(logging.DEBUG)
progress.logger.propagate = False


def _run_stage(
    title: str, stage: Stage, cache: Cache, arguments: tuple, clock: dict[str, Any]
) -> State[Result]:
    result, stored = cache.get(stage, arguments, clock, title)
    if not (result.context or result.model):  # The job sums up the others: there are hundreds.
        leave_artifact(stored.artifact, stage.name)
    result.raise_if_failed()
    return Completed(name="Cached" if stored.status == "cached" else "Completed", data=result)


def attempt(title: str, work: Callable[[], Any]) -> Any:
    """Run a task that stores nothing. It runs in the caller's thread, where Ctrl-C can end it."""
    return _task("step", _run_step)(title, work)


def _run_step(title: str, work: Callable[[], Any]) -> Any:
    with progress.working(title):
        return work()


@functools.cache
def _task(name: str, function: Callable[..., Any]) -> Task:
    return task(
        name=name,
        task_run_name="{title}",
        cache_policy=NO_CACHE,
        persist_result=False,
        retries=len(RETRY_DELAYS),
        retry_delay_seconds=RETRY_DELAYS,
        retry_condition_fn=_is_transient,
    )(function)


def _is_transient(task: Any, task_run: Any, state: State) -> bool:
    error = state.data
    return isinstance(error, TransientError | ConnectionError | TimeoutError) or (
        isinstance(error, OSError) and error.errno in _TRANSIENT_ERRNOS
    )


def leave_artifact(markdown: str, *names: str, caption: str = "") -> None:
    """Show Markdown in the UI. The caption is Markdown too, and by default the first line."""
    key = re.sub("[^a-z0-9]+", "-", " ".join(names).lower()).strip("-")
    if UNWATCHED not in os.environ:
        heading = caption or markdown.partition("\n")[0].lstrip("# ")
        try:
            create_markdown_artifact(markdown, key=key[:200], description=heading)
        except Exception as error:  # The work is done and stored, whatever the server says.
            progress.say(f'The artifact "{heading}" could not be written: {error}')
