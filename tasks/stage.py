"""What every stage's task does: look in the store, compute on a miss, leave an artifact.

The store is the only cache. Prefect's own would miss every night (its key holds the run's id) or
return files that are gone.
"""

import errno
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from filelock import FileLock
from prefect import Task, task
from prefect.artifacts import create_markdown_artifact
from prefect.cache_policies import NO_CACHE
from prefect.states import Completed, State

from recsys.errors import InputError, TransientError
from recsys.store import stages
from recsys.store.keys import code_digest, digest, source_digests, versions
from recsys.store.stages import Output, Stage, Status
from recsys.store.workspace import Workspace
from recsys.study import Study
from tasks import progress

UNWATCHED = "RECSYS_TEMPORARY_SERVER"
"""Set in the environment when the server ends with the command, so nobody can see artifacts."""
RETRY_DELAYS = [1.0, 5.0, 20.0]
_TRANSIENT_ERRNOS = {errno.EAGAIN, errno.EBUSY, errno.EIO, errno.ESTALE}


class Job:
    """What all the tasks of a run share. A plain class, so that Prefect does not search it."""

    def __init__(self, workspace: Workspace, study: Study, run_id: str, now: int) -> None:
        self.workspace, self.study, self.run_id, self.now = workspace, study, run_id, now
        self.code = running_code()

    def with_study(self, study: Study) -> "Job":
        return Job(self.workspace, study, self.run_id, self.now)


def running_code() -> dict[str, str]:
    """What a process on another machine must share with the one that runs the flow."""
    own = digest(code_digest(), source_digests(Path(__file__).parent))
    return versions() | {"recsys's source": own[:8]}


def refuse_other_code(ours: dict[str, str], theirs: dict[str, str]) -> None:
    for name in ours.keys() & theirs.keys() - {"python"}:
        if ours[name] != theirs[name]:
            raise InputError(
                f"A Dask worker has {name} {theirs[name]}, and this command has {ours[name]}. "
                "Install the same versions on every worker, and restart them."
            )


def stage_task(run_name: str) -> Callable[[Callable[..., Any]], Task]:
    """A task that is tried again after transient faults only. Take its result by `.submit()`."""
    return task(
        task_run_name=run_name,
        cache_policy=NO_CACHE,
        persist_result=False,
        retries=len(RETRY_DELAYS),
        retry_delay_seconds=RETRY_DELAYS,
        retry_condition_fn=_may_pass,
    )


def run_stage(
    job: Job,
    name: str,
    layer: str,
    inputs: Any,
    compute: Callable[[], Output],
    context: str | None = None,
    model: str | None = None,
    holds: Callable[[dict[str, Any]], bool] = lambda facts: True,
) -> State[Stage]:
    """Reuse or compute a stage.

    `layer` is the last layer of the library whose code it runs, and `inputs` is all else that its
    result depends on. `holds` can refuse a stored result, given its facts, that time has outdated.
    """
    refuse_other_code(job.code, running_code())
    key = digest(inputs, code_digest(layer), source_digests(Path(__file__).parent), versions())
    folder = job.workspace.stage(name, key)
    status: Status = "cached"
    # A second run that wants the same stage waits here, and then finds it.
    with FileLock(folder / stages.LOCK), progress.working(name, context, model) as work:
        os.utime(folder)
        record = stages.find(folder)
        if record is None or not holds(record["facts"]):
            record, status = stages.save(folder, compute()), "computed"
    stage = Stage(name, status, context, model, folder, seconds=work.seconds, **record)
    leave_artifact(stage.artifact, name, context, model)
    return Completed(name="Cached" if status == "cached" else "Completed", data=stage)


def leave_artifact(markdown: str, *names: str | None) -> None:
    key = re.sub("[^a-z0-9]+", "-", " ".join(filter(None, names)).lower()).strip("-")
    if UNWATCHED not in os.environ:
        heading = markdown.partition("\n")[0].lstrip("# ")
        create_markdown_artifact(markdown, key=key[:200], description=heading)


def _may_pass(task: Any, task_run: Any, state: State) -> bool:
    error = state.data
    return isinstance(error, TransientError | ConnectionError | TimeoutError) or (
        isinstance(error, OSError) and error.errno in _TRANSIENT_ERRNOS
    )
