"""However a night goes wrong, it ends as failed, with all that it started, and says so once.

The night's process only waits for a child that does the work. If it is itself killed or cancelled,
Prefect's runner calls the flow's hooks. If they all die, the next start finds the night.
"""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import copy_context
from functools import partial
from typing import Any
from uuid import UUID

from prefect.client.orchestration import SyncPrefectClient, get_client
from prefect.client.schemas.actions import ArtifactCreate
from prefect.client.schemas.filters import ArtifactFilter, FlowRunFilter, TaskRunFilter
from prefect.client.schemas.objects import FlowRun
from prefect.exceptions import ObjectNotFound
from prefect.runtime import flow_run
from prefect.states import Failed, State

from flows.server import child, internals
from flows.server.notify import NIGHT, notify_of_night
from flows.server.running import FAILED, VERDICT, add_to_name, failure_caption
from recsys.config.limits import seconds_in
from recsys.config.redaction import text_without_secrets
from recsys.errors import RecsysError
from recsys.personalize.model import Personalize
from recsys.store.files import write_text
from recsys.store.locks import if_free
from recsys.store.workspace import Workspace
from recsys.study import Study

CUT_SHORT = "The night never finished: its machine or its server stopped."
_SECONDS_TO_STOP, _SECONDS_TO_DELETE_AT_AWS = 10, 3600
_SECONDS_TO_RECORD_TASKS = 2  # The server writes what it hears of tasks in batches.
_UNFINISHED = ["PENDING", "RUNNING", "CANCELLING", "CANCELLED", "CRASHED"]


@contextmanager
def holding(workspace: Workspace) -> Iterator[bool]:
    """Yield whether no other night holds the workspace. One that was cut short is ended first."""
    unfinished = workspace.locks / "unfinished-night"
    with if_free(workspace.locks / "nightly.lock") as free:
        if free:
            with suppress(FileNotFoundError, ValueError, ObjectNotFound):
                if (earlier := unfinished.read_text(encoding="utf-8")) != flow_run.id:
                    fail(UUID(earlier), CUT_SHORT)
            write_text(unfinished, flow_run.id)
        yield free
        if free:
            unfinished.unlink(missing_ok=True)


def run_apart(work: Callable[..., Any], study: Study, *arguments: Any) -> Any:
    """Call `work(study, *arguments)` in a process of its own, within the study's time limit."""
    limit = study.schedule.time_limit
    buys = any(isinstance(model, Personalize) for model in study.models)
    grace = _SECONDS_TO_DELETE_AT_AWS if buys else _SECONDS_TO_STOP
    try:
        job = partial(work, study, *arguments)
        return child.call(job, seconds_in(limit), grace, {NIGHT: flow_run.id})
    except TimeoutError:
        raise RecsysError(
            f"The night was stopped at its time limit of {limit}. Finished stages are kept. "
            "Raise schedule.time_limit if it needs longer."
        ) from None


def end_as_failed(flow: Any, flow_run: FlowRun, state: State) -> None:
    """Fail the night. Prefect calls this hook when it has failed, crashed or been cancelled."""
    # Ctrl-C is followed by the runner's SIGTERM, which would cut a message short in this thread.
    with ThreadPoolExecutor(1) as thread:
        thread.submit(copy_context().run, fail, flow_run.id, _reason(state)).result()
    if state.is_cancelling():
        internals.keep_state_after_cancelling(flow_run)


def fail(night_id: UUID, reason: str) -> None:
    """Mark a night and its unfinished parts as failed, and notify once, whoever calls again."""
    with get_client(sync_client=True) as client:
        night = client.read_flow_run(night_id)
        if night.state_name in ("Completed", "Skipped"):
            return
        notify_of_night(night, reason)
        _fail_within(client, night.id, reason)
        if night.state_name != "Failed":
            client.set_flow_run_state(night.id, Failed(message=reason), force=True)
        _leave_verdict(client, night.id, reason)


def _leave_verdict(client: SyncPrefectClient, night_id: UUID, reason: str) -> None:
    """A night that ends with no verdict must not leave the night before as the latest."""
    own = {"flow_run_id": {"any_": [night_id]}, "key": {"any_": [VERDICT]}}
    if not client.read_artifacts(artifact_filter=ArtifactFilter.model_validate(own)):
        said = failure_caption(text_without_secrets(reason))
        card: dict[str, Any] = {"type": "markdown", "data": said, "description": said}
        client.create_artifact(ArtifactCreate(key=VERDICT, flow_run_id=night_id, **card))
        add_to_name(night_id, FAILED)


def _fail_within(client: SyncPrefectClient, run_id: UUID, reason: str) -> None:
    unfinished = {"state": {"type": {"any_": _UNFINISHED}}}
    within = {"any_": [run_id]}
    subflows = FlowRunFilter.model_validate({"parent_flow_run_id": within, **unfinished})
    for subflow in client.read_flow_runs(flow_run_filter=subflows):
        time.sleep(_SECONDS_TO_RECORD_TASKS)
        _fail_within(client, subflow.id, reason)
        client.set_flow_run_state(subflow.id, Failed(message=reason), force=True)
    tasks = TaskRunFilter.model_validate({"flow_run_id": within, **unfinished})
    for task in client.read_task_runs(task_run_filter=tasks):
        client.set_task_run_state(task.id, Failed(message=reason), force=True)


def _reason(state: State) -> str:
    """Only our own errors are quoted: another's text may hold anything."""
    if state.is_cancelling():
        return "The night was cancelled, or its server was stopped."
    if state.is_crashed():
        return "The night's process was interrupted, killed or crashed."
    error = state.result(raise_on_failure=False)
    if isinstance(error, RecsysError):
        return str(error)
    return f"An unexpected {type(error).__name__}: see the run's log."
