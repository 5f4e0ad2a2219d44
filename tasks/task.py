"""What every task does: try again after a transient fault, use the store, leave an artifact."""

import errno
import inspect
import os
import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from typing import Any, get_type_hints

from prefect import Task, task
from prefect.artifacts import create_markdown_artifact
from prefect.cache_policies import NO_CACHE
from prefect.futures import PrefectFuture
from prefect.states import Completed, State

from recsys.errors import TransientError
from recsys.pipeline import progress
from recsys.pipeline.result import Result
from tasks.cache import Cache
from tasks.logs import forward_to_prefect

UNWATCHED = "RECSYS_TEMPORARY_SERVER"
"""Set in the environment when the server ends with the command, so nobody can see artifacts."""
RETRY_DELAYS = [1.0, 5.0, 20.0]
_TRANSIENT_ERRNOS = {errno.EAGAIN, errno.EBUSY, errno.EIO, errno.ESTALE}

forward_to_prefect()


@dataclass(frozen=True)
class StageTask:
    function: Callable[..., Result]
    name: str
    """Of its folder in the workspace, and in manifests."""
    layer: str
    """The last layer of the library whose code it runs."""
    title: str
    """For the UI and the terminal. It may quote the stage's arguments."""
    artifact: Callable[..., str]
    """Markdown, from the result and the stage's first arguments."""
    reusable: bool = True
    meanwhile: Callable[[], Any] = lambda: None
    """What a spare core can get ready for later stages, while this one is computed."""

    def submit(self, store: Cache, arguments: tuple, clock: dict[str, Any]) -> PrefectFuture:
        """The key holds the `arguments`. The `clock` is left to the result's `is_fresh`."""
        given = inspect.signature(self.function).bind(*arguments, **clock).arguments
        title = self.title.format_map(given)
        return _task(self.name, _run_stage).submit(title, self, store, arguments, clock)


def _run_stage(
    title: str, stage: StageTask, store: Cache, arguments: tuple, clock: dict[str, Any]
) -> State[Result]:
    def compute() -> tuple[Result, str]:
        with ThreadPoolExecutor(1) as spare_core:
            spare_core.submit(stage.meanwhile)
            result = stage.function(*arguments, **clock)
        wanted = len(inspect.signature(stage.artifact).parameters)
        return result, stage.artifact(*(result, *arguments)[:wanted])

    kind, key = get_type_hints(stage.function)["return"], arguments if stage.reusable else None
    result, stored = store.get(stage.name, stage.layer, key, kind, compute, title)
    if not (result.context or result.model):  # The job sums up the others: there are hundreds.
        leave_artifact(stored.artifact, stage.name)
    result.enforce()
    return Completed(name="Cached" if stored.status == "cached" else "Completed", data=result)


def attempt(title: str, work: Callable[[], Any]) -> Any:
    """A task with nothing to store. It runs in the caller's thread, where Ctrl-C can end it."""
    return _task("step", _run_step)(title, work)


def _run_step(title: str, work: Callable[[], Any]) -> Any:
    with progress.working(title):
        return work()


@cache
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
    """The caption is Markdown too. By default it is the first line."""
    key = re.sub("[^a-z0-9]+", "-", " ".join(names).lower()).strip("-")
    if UNWATCHED not in os.environ:
        heading = caption or markdown.partition("\n")[0].lstrip("# ")
        try:
            create_markdown_artifact(markdown, key=key[:200], description=heading)
        except Exception as error:  # The work is done and stored, whatever the server says.
            progress.say(f'The artifact "{heading}" could not be written: {error}')
