"""In a flow run, the job makes each stage a task."""

import inspect
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import pandas as pd

from recsys.pipeline.job import Job
from recsys.pipeline.stage import STAGES
from recsys.report import markdown
from recsys.store.workspace import Workspace
from tasks.cache import Cache
from tasks.task import _run_stage, _task, attempt, leave_artifact


class FlowJob(Job):
    """This job submits each stage as a cached Prefect task, and writes to its workspace."""

    records_a_run = True
    workspace: Workspace

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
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
