"""In a flow run, the job makes each stage a task.

Every task tries again after a transient fault, uses the store, and leaves an artifact.
"""

import errno
import functools
import inspect
import logging
import os
import re
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import pandas as pd
from prefect import Task, task
from prefect.artifacts import create_markdown_artifact
from prefect.cache_policies import NO_CACHE
from prefect.exceptions import MissingContextError
from prefect.logging import get_run_logger
from prefect.states import Completed, State

from recsys.display import markdown
from recsys.errors import TransientError
from recsys.pipeline import progress
from recsys.pipeline.stage import STAGES, Job, Result, Stage
from recsys.store.workspace import Workspace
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


class FlowJob(Job):
    """This job submits each stage as a cached Prefect task, and writes to its workspace."""

    records_a_run = True
    workspace: Workspace

    def __init__(self, workspace: Workspace, is_trial: bool = False) -> None:
        super().__init__(workspace)
        self.is_trial = is_trial
        self.cache = Cache(workspace, self.run_id, self.now)

    def submit(self, stage: Callable[..., Any], *args: Any, **named: Any) -> Callable[[], Any]:
        """Start a stage's task. Its key holds `args`, and leaves the named clock to `is_fresh`."""
        declared, given = STAGES[stage], inspect.signature(stage).bind(*args, **named).arguments
        title, run = declared.title.format_map(given), _task(declared.name, _run_stage)
        return run.submit(title, declared, self.cache, args, named).result

    def defer(self, work: Callable[[], Any]) -> Callable[[], Any]:
        result = work()
        return lambda: result

    def attempt(self, title: str, work: Callable[[], Any]) -> Any:
        return attempt(title, work)

    def show(self, name: str, title: str, table: pd.DataFrame) -> None:
        super().show(name, title, table)
        leave_artifact(markdown.page(title, markdown.table(table, len(table))), name)

    def sum_up(self) -> None:
        """Leave one artifact for the latest context, and one for each model there.

        The UI lists only 200, and each stage of each context would leave one.
        """
        latest = {(one.model, one.name): one for one in self.stages if one.artifact}
        pages = defaultdict(list)
        for (model, name), stage in latest.items():
            if (model or stage.context) and name != "trial":  # `tune` has them all.
                pages[model].append(stage.artifact)
        for model, parts in pages.items():
            names = ["model", model] if model else ["split"]
            caption = f"The lists and metrics of {markdown.text(model)}" if model else ""
            leave_artifact("\n\n".join(parts), *names, caption=caption)
