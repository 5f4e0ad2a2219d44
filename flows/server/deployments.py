"""`recsys serve` registers the flows on its server, and runs what that server schedules."""

import asyncio
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from prefect.client.orchestration import get_client
from prefect.client.schemas.filters import FlowFilter, FlowRunFilter
from prefect.client.schemas.schedules import CronSchedule
from prefect.runner import Runner
from prefect.states import Cancelled, Crashed
from prefect.types.entrypoint import EntrypointType
from pydantic import ValidationError

from flows.evaluate import evaluate
from flows.nightly import nightly
from flows.scrape import scrape
from flows.server import internals, nights
from flows.server.connection import LocalServer
from recsys.errors import InputError, RecsysError
from recsys.study import Study

NAME = "recsys"


def night_of(study: Study, origin: str) -> CronSchedule:
    """Give the study's schedule. An error names `origin`, the study's file."""
    zone = study.schedule.timezone or study.source.zone
    try:
        return CronSchedule(cron=study.schedule.cron, timezone=zone)
    except ValidationError as error:
        if "cron" in error.errors()[0]["loc"]:
            problem = f'cron: "{study.schedule.cron}" is no schedule. Use five fields: "0 3 * * *"'
        else:
            problem = f'timezone: unknown time zone "{zone}". Use a name such as "Europe/Paris"'
        raise InputError(f"{origin}: schedule.{problem}.") from None


def register(study: Study, file: Path, night: CronSchedule, out: Path, dask: str | None) -> Runner:
    """Deploy the three flows, and return their runner.

    It takes one run at a time, so nights cannot overlap, memory is bounded, and models are timed
    alone.
    """
    _end_unfinished_runs()
    _skip_missed_nights()
    runner = Runner(NAME, query_seconds=2, prefetch_seconds=2, limit=1)
    form, place = study.record(), {"out": str(out), "dask": dask}
    common: dict[str, Any] = {"name": NAME, "entrypoint_type": EntrypointType.MODULE_PATH}
    runner.add_flow(evaluate, parameters={"study": form, "trial": True, **place}, **common)
    runner.add_flow(
        nightly, parameters={"study_file": str(file), **place}, schedules=[night], **common
    )
    members = {"options": study.scrape.model_dump(mode="json")} if study.scrape else {}
    runner.add_flow(scrape, parameters=members, **common)
    return runner


def is_paused() -> bool:
    """Tell whether the schedule was switched off in the UI, which lasts through a restart."""
    with get_client(sync_client=True) as client:
        schedules = client.read_deployment_by_name(f"{nightly.name}/{NAME}").schedules
    return not any(schedule.active for schedule in schedules)


def _end_unfinished_runs() -> None:
    """End the runs that a kill or a power cut left, which Prefect would show as running."""
    unfinished = {"state": {"type": {"any_": ["PENDING", "RUNNING", "CANCELLING"]}}}
    with get_client(sync_client=True) as client:
        runs = FlowRunFilter.model_validate(unfinished)
        nightly_only = FlowFilter.model_validate({"name": {"any_": [nightly.name]}})
        for night in client.read_flow_runs(flow_filter=nightly_only, flow_run_filter=runs):
            nights.fail(night.id, nights.CUT_SHORT)
        for run in client.read_flow_runs(flow_run_filter=runs):
            state: Any = Crashed(message="The server stopped during this run.")
            client.set_flow_run_state(run.id, state, force=True)


def _skip_missed_nights() -> None:
    """Skip the nights that fell while the server was off, which Prefect would all start now."""
    due = {"before_": datetime.now(UTC)}
    late = {"state": {"type": {"any_": ["SCHEDULED"]}}, "expected_start_time": due}
    with get_client(sync_client=True) as client:
        for run in client.read_flow_runs(flow_run_filter=FlowRunFilter.model_validate(late)):
            if run.auto_scheduled:
                state: Any = Cancelled(name="Skipped", message="The server was off at that time.")
                client.set_flow_run_state(run.id, state, force=True)


async def run_until_stopped(runner: Runner, server: LocalServer) -> None:
    """Run what is scheduled, until Ctrl-C or SIGTERM cancels the run and pauses the schedule."""
    internals.stop_on_ctrl_c(runner)
    working = asyncio.ensure_future(runner.start())
    while not working.done():
        if server.process.poll() is not None:
            working.cancel()
            raise RecsysError("Prefect's server stopped. Start `recsys serve` again.")
        await asyncio.wait([working], timeout=1)
    await internals.send_logs()
    working.result()
