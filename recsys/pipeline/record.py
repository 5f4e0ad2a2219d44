"""A finished run's outputs are read in the same way from memory and from a workspace."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, Self

from recsys.errors import InputError
from recsys.history.earlier import study_of
from recsys.log import HOUR, Log, no_availability, no_releases
from recsys.pipeline.evaluation import Evaluated
from recsys.pipeline.reading import Ingestion
from recsys.pipeline.stage import Result
from recsys.pipeline.stages.plan import PlannedStudy
from recsys.splits.context import Context
from recsys.splits.split import Plan
from recsys.store.runs import Run
from recsys.store.tables import Table
from recsys.store.views import RunTables
from recsys.store.workspace import Workspace
from recsys.study import Study


@dataclass(frozen=True, eq=False)
class Record:
    """These are the outputs that a finished run has kept for each context and model."""

    study: Study
    models: list[str]
    """These are the labels of the models that have results."""
    contexts: Mapping[str, Callable[[], Context]]
    tables: Callable[[str, str, str | None], dict[str, Table]]
    """This gives the tables of a stage, given its name, a context and a model."""

    @classmethod
    def in_memory(cls, planned: PlannedStudy, evaluated: Evaluated) -> Self:
        stages: dict[str, Sequence[Result]] = {
            "split": evaluated.truths,
            "recommend": evaluated.lists,
            "measure": evaluated.measurements,
        }
        kept = {
            (name, one.context, one.model): one for name, some in stages.items() for one in some
        }
        contexts = {one.name: one.build for one in planned.contexts}
        return cls(planned.study, evaluated.models, contexts, lambda *key: kept[key].tables)

    @classmethod
    def stored(cls, workspace: Workspace, run: Run) -> Self:
        """Contexts are made again from the stored log. Nothing is fitted."""
        manifest = run.manifest()
        tables, study = RunTables(workspace, run), study_of(manifest)
        plan = Plan.model_validate(tables.stage("plan").facts["plan"])
        log = cache(partial(_log, tables))

        def context(name: str) -> Context:
            (cut,) = (one for one in plan.cuts if one.name == name)
            made = study.split.context(study.scope.of(log()), cut, plan.repeats)
            if made.truth.nnz != manifest["contexts"][name]["truth_pairs"]:
                raise InputError(
                    f"Run {run.id} is of an earlier version, whose truth differs. Evaluate again."
                )
            return made

        contexts = {name: partial(context, name) for name in manifest["contexts"]}
        models = list(run.frame("metrics").model.unique())
        return cls(study, models, contexts, lambda *key: tables.stage(*key).tables)


def _log(tables: RunTables) -> Log:
    """Version 0.1.0 stored less of a log."""
    lacking = {"availability": Table(no_availability()), "releases": Table(no_releases())}
    usual = {"catalogued": None, "extras": None, "anonymous": False, "session_gap": HOUR // 2}
    plain = {"event_types": [], "graded": False, "advice": []}
    stage = tables.stage("ingest")
    parts: dict[str, Any] = lacking | usual | plain | stage.facts | stage.tables
    ingestion = Ingestion.model_construct(**parts)
    return ingestion.log(tables.stage("likes").tables["likes"].arrays()["like"])
