"""A job is one pass through the pipeline. It calls the stages, and keeps what they said."""

import time
from collections.abc import Callable
from typing import Any, ParamSpec, Self, TypeVar

import pandas as pd

from recsys.errors import ModelError
from recsys.pipeline import progress
from recsys.pipeline.resources import release
from recsys.pipeline.stage import Result
from recsys.store.runs import new_run_id
from recsys.store.saved_choices import SavedChoices
from recsys.store.stages import StageRecord
from recsys.store.workspace import Workspace

Arguments = ParamSpec("Arguments")
Outcome = TypeVar("Outcome", bound=Result)
Value = TypeVar("Value")


class Job:
    """This job calls each stage directly, and only consults its workspace.

    The flow's subclass, in `tasks`, makes each stage a cached task and records a run.
    """

    records_a_run = False
    on_cluster = False

    def __init__(self, workspace: Workspace | None = None) -> None:
        self.workspace, self.run_id, self.now = workspace, new_run_id(), time.time_ns()
        self.stages: list[StageRecord] = []
        self.notes: list[str] = []
        """These are the sentences that the job has said, each once."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: Any) -> None:
        release()

    def submit(
        self, stage: Callable[Arguments, Outcome], *args: Arguments.args, **named: Arguments.kwargs
    ) -> Callable[[], Outcome]:
        """Start a stage. The function that comes back waits for its result."""

        def call() -> Outcome:
            result = stage(*args, **named)
            result.raise_if_failed()
            return result

        return call

    def add(self, result: Outcome) -> Outcome:
        """Take a finished stage into the job: list it for the manifest, and say its notes."""
        self.stages += [result.record] if result.record else []
        self.say(*result.notes)
        return result

    def run(
        self, stage: Callable[Arguments, Outcome], *args: Arguments.args, **named: Arguments.kwargs
    ) -> Outcome:
        """Run a stage to its end, and add its result to the job."""
        return self.add(self.submit(stage, *args, **named)())

    def defer(self, work: Callable[[], Value]) -> Callable[[], Value]:
        """Put off work until its result is asked for. A flow always needs it, and does it now."""
        return work

    def attempt(self, title: str, work: Callable[[], Value]) -> Value:
        """Do work that has no result to store. A flow tries it again after a transient fault."""
        return work()

    def fail(self, stage: str, context: str | None, model: str, error: ModelError) -> None:
        """In a run a model fails alone. Elsewhere the caller gets the error."""
        if not self.records_a_run:
            raise error
        self.stages.append(StageRecord(stage, "failed", context, model, notes=[str(error)]))
        self.say(str(error))

    @property
    def failures(self) -> dict[str, str]:
        """This maps the label of each model that failed to its first error."""
        failed = [stage for stage in self.stages if stage.status == "failed"]
        return {str(stage.model): stage.notes[0] for stage in reversed(failed)}

    def saved_choices(self, *subject: Any) -> SavedChoices:
        """Open what earlier runs chose about a subject. Only a flow's job can change it."""
        return SavedChoices(self.workspace, *subject, read_only=not self.records_a_run)

    def say(self, *notes: str) -> None:
        for note in notes:
            if note not in self.notes:
                self.notes.append(note)
                progress.say(note)

    def show(self, name: str, title: str, table: pd.DataFrame) -> None:
        progress.say(f"{title}:")
        progress.show(table)

    def sum_up(self) -> None:
        """Leave the artifacts of the backtest. Only a flow has a UI to show them in."""
