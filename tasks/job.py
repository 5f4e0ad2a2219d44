"""The job of a flow run, in which each stage is a task."""

import os
from collections.abc import Callable
from typing import Any

import pandas as pd

from recsys.pipeline import progress
from recsys.pipeline.job import Job
from recsys.store.runs import REPORT, Run
from recsys.store.served import served_at
from recsys.store.workspace import Workspace
from tasks import markdown
from tasks.cache import Cache
from tasks.stages import TASKS
from tasks.task import attempt, leave_artifact


class FlowJob(Job):
    records_a_run = True
    workspace: Workspace

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.cache = Cache(workspace, self.run_id, self.now)

    def submit(self, stage: Callable[..., Any], *args: Any, **named: Any) -> Callable[[], Any]:
        return TASKS[stage].submit(self.cache, args, named).result

    def attempt(self, title: str, work: Callable[[], Any]) -> Any:
        return attempt(title, work)

    def show(self, name: str, title: str, table: pd.DataFrame) -> None:
        super().show(name, title, table)
        leave_artifact(markdown.page(title, markdown.table(table, len(table))), name)

    def announce(self, run: Run) -> None:
        """The UI drops `file:` links, so a link needs `recsys serve` or a web server on `runs/`."""
        address = served_at(self.workspace)
        base = f"{address}/reports" if address else os.environ.get("RECSYS_REPORTS_URL")
        link = markdown.text(run.report)
        if base:
            url = f"{base.rstrip('/')}/{run.id}/{REPORT}"
            link = f"[Open the report]({url})"
            progress.say(f"Served at: {url}")
        leave_artifact(markdown.page("Report", link), "report", "link")
        progress.say(f"Report: {run.report}")
