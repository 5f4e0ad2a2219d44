"""A stage is a plain function, declared with `stage`, that returns a `Result`.

    class Sizes(Result):
        sizes: Table

        def artifact(self) -> str:
            return table_page("Sizes", self.sizes.frame())

    @stage("sizes", "count at {context.name}")
    def sizes(context: ContextRef) -> Sizes: ...

The result must follow from the arguments alone, since a flow caches it under their digest. Only the
clock may be left out: pass it as the keyword `now`, and override `Result.is_fresh`.

A `Job` is one pass through the pipeline. It calls the stages, and keeps what they said.
"""

import time
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ParamSpec, Self, TypeVar

import pandas as pd
from pydantic import BaseModel, ConfigDict, PrivateAttr

from recsys.display import markdown
from recsys.errors import ModelError
from recsys.pipeline import progress
from recsys.pipeline.resources import release
from recsys.store.keys import digest
from recsys.store.runs import new_run_id
from recsys.store.saved_choices import SavedChoices
from recsys.store.stages import StageRecord
from recsys.store.tables import Table
from recsys.store.workspace import Workspace

ARTIFACT_ROWS = 200
"""An artifact shows at most this many rows of a table."""


class Result(BaseModel):
    """A result stores each `Table` field as Parquet under its name, and the rest as JSON."""

    model_config = ConfigDict(frozen=True, arbitrary_types_allowed=True, defer_build=True)

    context: str | None = None
    model: str | None = None
    notes: list[str] = []
    """The terminal and the report show these sentences."""
    routine: list[str] = []
    """These of the notes warn of nothing, so the terminal can leave them to -v."""
    _record: StageRecord | None = PrivateAttr(None)

    @classmethod
    def stored_as(cls, record: StageRecord, tables: dict[str, Table]) -> Self:
        result = cls.model_validate(record.facts | tables | {"notes": record.notes})
        result._record = record
        return result

    @property
    def record(self) -> StageRecord | None:
        """This says where the result is stored, and is None outside a flow."""
        return self._record

    @property
    def tables(self) -> dict[str, Table]:
        return {name: value for name, value in self if isinstance(value, Table)}

    @property
    def facts(self) -> dict[str, Any]:
        return {name: value for name, value in self if name not in (*self.tables, "notes")}

    @abstractmethod
    def artifact(self) -> str:
        """Write the Markdown that shows this result in the Prefect UI. It must name no user."""

    def is_fresh(self, now: int) -> bool:
        """Tell whether the same arguments would still give this result at this time."""
        return True

    def raise_if_failed(self) -> None:
        """Raise if this result stops the run. It has been stored and shown by then."""


StageFunction = TypeVar("StageFunction", bound=Callable[..., Result])


@dataclass(frozen=True)
class Stage:
    """A stage's declaration holds all that a flow needs to run the function as a cached task."""

    function: Callable[..., Result]
    name: str
    """The name is that of the stage's folder in a workspace, and of its entries in manifests."""
    title: str
    """The UI and the terminal show the title. It may quote arguments, as `{model.title}`."""
    reusable: bool
    """If this is false, each run computes the stage again."""
    meanwhile: Callable[[], Any]
    """A spare core calls this while the stage is computed, to get ready for later stages."""


STAGES: dict[Callable[..., Result], Stage] = {}
"""This maps each function that `stage` has decorated to its declaration."""


def stage(
    name: str, title: str, reusable: bool = True, meanwhile: Callable[[], Any] = lambda: None
) -> Callable[[StageFunction], StageFunction]:
    """Declare a function as a stage. The function stays as it is, and can be called directly."""

    def declare(function: StageFunction) -> StageFunction:
        STAGES[function] = Stage(function, name, title, reusable, meanwhile)
        return function

    return declare


def table_page(title: str, table: pd.DataFrame, *notes: str, rows: int = ARTIFACT_ROWS) -> str:
    """Write the usual artifact: a heading, a table and some sentences."""
    return markdown.page(title, markdown.table(table, rows), notes=[*notes])


Arguments = ParamSpec("Arguments")
Outcome = TypeVar("Outcome", bound=Result)
Value = TypeVar("Value")


class Job:
    """This job calls each stage directly, and only consults its workspace.

    The flow's subclass, in `tasks`, makes each stage a cached task and records a run.
    """

    records_a_run = False
    on_cluster = False
    is_trial = False
    """A trial is judged like any run, but nothing that comes after it depends on it."""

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

    def add(self, result: Outcome, routine: progress.Tone = "detail") -> Outcome:
        """Take a finished stage into the job: list it for the manifest, and say its notes."""
        self.stages += [result.record] if result.record else []
        for note in result.notes:
            self.say(note, tone=routine if note in result.routine else "plain")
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
        """Open what earlier runs chose about a subject. The library and trials only read it."""
        read_only = self.is_trial or not self.records_a_run
        return SavedChoices(self.workspace, *subject, read_only=read_only)

    def tone_of(self, log_id: str, topic: str, *facts: Any) -> progress.Tone:
        """Choose the tone for how a log was read: a detail, if the last run had these facts."""
        saved, now = self.saved_choices(log_id, "reading"), digest(*facts)
        before = saved.recall().get(topic)
        saved.keep({topic: now})
        return "detail" if before == now else "routine"

    def say(self, *notes: str, tone: progress.Tone = "plain") -> None:
        for note in notes:
            if note not in self.notes:
                self.notes.append(note)
                progress.say(note, tone=tone)

    def show(self, name: str, title: str, table: pd.DataFrame) -> None:
        progress.say(f"{title}:")
        progress.show(table)

    def sum_up(self) -> None:
        """Leave the artifacts of the backtest. Only a flow has a UI to show them in."""
