"""The job of a flow run, in which each stage is a task."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import pandas as pd

from recsys.pipeline.job import Job
from recsys.report import markdown
from recsys.store.workspace import Workspace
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

    def sum_up(self) -> None:
        """One artifact for the latest context, and one for each model there.

        The UI lists only 200, and each stage of each context would leave one.
        """
        latest = {(one.model, one.name): one for one in self.stages if one.artifact}
        pages = defaultdict(list)
        for (model, name), stage in latest.items():
            if (model or stage.context) and name != "trial":  # `tune` has them all.
                pages[model].append(stage.artifact)
        for model, parts in pages.items():
            names, caption = ["split"], ""
            if model:
                names, caption = (
                    ["model", model],
                    f"The lists and metrics of {markdown.text(model)}",
                )
            leave_artifact("\n\n".join(parts), *names, caption=caption)
