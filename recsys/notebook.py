"""The pipeline as a few calls on data frames, with no Prefect and no files.

They call the stages that the tasks call, so the numbers, notes and refusals are the same.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from recsys.config.options import nearest, validated
from recsys.errors import InputError
from recsys.log import Log
from recsys.metrics.measure import measure
from recsys.metrics.own import OwnMetric, check_functions
from recsys.metrics.reference import Reference
from recsys.models import run
from recsys.models.external import check_contexts
from recsys.models.model import Model
from recsys.models.own.model import Python
from recsys.models.random import Random
from recsys.pipeline.comparison import compare
from recsys.pipeline.evaluation import evaluate_models
from recsys.pipeline.job import Job
from recsys.pipeline.planning import Planned, choose_contexts
from recsys.pipeline.reading import LogRef, validate
from recsys.pipeline.tuning import tune_models
from recsys.splits.context import Context
from recsys.splits.scope import Catalogue
from recsys.splits.split import Cut
from recsys.splits.surfaces import HOME, Surface
from recsys.study import Study
from recsys.verdicts.segments import segments_of

Section = dict[str, Any] | str | None
"""A section of a study, as it would be written in YAML."""
GivenModel = str | dict[str, Any] | Model | object
"""A name, a model's options, or a class or object of your own."""
OwnMetrics = Sequence[OwnMetric | dict[str, Any]]


@dataclass(frozen=True, eq=False)
class Evaluation:
    metrics: pd.DataFrame
    """As a run's `metrics.parquet`."""
    comparisons: pd.DataFrame
    """As a run's `comparisons.parquet`."""
    answer: list[str]
    """The sentences that open the report."""
    notes: list[str]


@dataclass(frozen=True, eq=False)
class Served:
    """One model's lists in one context."""

    context: Context
    _result: run.Recommended
    _study: Study

    @property
    def lists(self) -> pd.DataFrame:
        """`user_id`, `layout`, `shelf`, `rank` and `item_id`."""
        context, page = self.context, self._study.layouts.page(self.context.past)
        tables = self._result.lists.to_tables(context.requests.keys(), context.items.item_id, page)
        texts = dict.fromkeys(["user_id", "layout", "shelf", "item_id"], "str")
        return tables["lists"].to_pandas().astype(texts)

    def metrics(self, layout: str = "top", own_metrics: OwnMetrics = ()) -> pd.DataFrame:
        """A row for each request, and a column for each metric."""
        context, result = self.context, self._result
        page, segments = self._study.layouts.page(context.past), segments_of(context)
        reference, own = Reference.of(context), _study(own_metrics=own_metrics).own_metrics
        measured = measure(result.lists, reference, page, segments, result.seconds, own=own)
        keys = context.requests.keys()
        if layout not in measured.per_user:
            raise InputError(
                f'There is no layout "{layout}" here. {nearest(layout, [*measured.per_user])}'
            )
        return measured.per_user[layout].join(keys).set_index([*keys])


def contexts(
    log: Log,
    split: Section = None,
    repeats: bool | None = None,
    *,
    surface: Surface | None = None,
    max_requests: int | None = None,
    target: Sequence[str] | str = (),
    catalogue: Catalogue = "seen",
) -> Iterator[Context]:
    """Each context of a split, made when it is needed."""
    asking = {
        "surface": surface,
        "max_requests": max_requests,
        "target": target,
        "catalogue": catalogue,
    }
    study = _study(split=split, repeats=repeats, **asking)
    planned = _plan(Job(), log, study)
    return (context.build() for context in planned.contexts)


def recommend(model: GivenModel, context: Context, layouts: Section = None) -> Served:
    """Fit a model on a context's training events, and rank for its test users."""
    study = _study([model], layouts=layouts)
    if study.models[0].tune:
        raise InputError("A model is tuned before the first context: use recsys.evaluate.")
    study.layouts.check_shelves(context.all_items)
    past = context.past
    dated = past.split == "temporal"
    cut = Cut(name=context.name, pivot=past.pivot if dated else None)
    check_contexts(study.models, [cut], past.timezone)
    return Served(context, run.recommend(study.models[0], context, study.layouts), study)


def evaluate(
    log: Log,
    models: Sequence[GivenModel] | GivenModel = (),
    *,
    surface: Surface | None = None,
    max_requests: int | None = None,
    target: Sequence[str] | str = (),
    catalogue: Catalogue = "seen",
    split: Section = None,
    layouts: Section = None,
    segments: Section = None,
    repeats: bool | None = None,
    baseline: str | None = None,
    metric: str = "ndcg",
    own_metrics: OwnMetrics = (),
    cutoffs: Sequence[int] = (),
    expectations: Sequence[dict[str, Any]] = (),
) -> Evaluation:
    """Every model in every context, with intervals and verdicts. The options are a study's."""
    sections = {"split": split, "layouts": layouts, "segments": segments, "repeats": repeats}
    judging: dict[str, Any] = {"baseline": baseline, "metric": metric, "cutoffs": cutoffs}
    asking = {
        "surface": surface,
        "max_requests": max_requests,
        "target": target,
        "catalogue": catalogue,
    }
    judging["own_metrics"] = own_metrics
    study = _study(models, expectations=expectations, **asking, **sections, **judging)
    check_functions(study.own_metrics)
    with Job() as job:
        planned = _plan(job, log, study)
        check_contexts(study.models, planned.plan.cuts, log.timezone)
        planned, tuning = tune_models(job, planned)
        evaluated = evaluate_models(job, planned, tuning.stand_ins)
        question = planned.study.question(evaluated.models, planned.dated)
        found = job.run(compare, evaluated.truths, evaluated.measurements, question)
    return Evaluation(found.metrics.frame(), found.comparisons.frame(), found.sentences, job.notes)


def _plan(job: Job, log: Log, study: Study) -> Planned:
    if not isinstance(log, Log):
        raise InputError(
            f"This needs a log, not a {type(log).__name__}. Make one with "
            "recsys.log_from_frames(events) or recsys.read_log(path)."
        )
    if bool(study.split.held_out) != log.events.held_out.any():
        raise InputError(
            'Test events and the split "given" go together: pass held_out= when you make the log, '
            'and split="given" here.'
        )
    if study.surface not in (None, HOME):
        log = log.with_guests or log
    job.say(*log.notes)
    at_hand = LogRef.of(log)
    if study.expectations:
        job.run(validate, at_hand, None, study.expectations, False)
    return choose_contexts(job, study, at_hand.within(study.scope))


def _study(models: Sequence[GivenModel] | GivenModel = (), **options: Any) -> Study:
    """The log is already read, so the study's files are never looked at."""
    if options.get("split") in ("given", {"kind": "given"}):
        options["split"] = {"kind": "given", "test": "frames"}
    several = isinstance(models, Iterable) and not isinstance(models, str | dict | Model)
    given = [*models] if several else [models]  # type: ignore[misc]
    named = [*map(_model, given)]
    # A study knows only the built-in classes, so it checks the labels of the others on stand-ins.
    listed = [Random(label=one.title) if isinstance(one, Model) else one for one in named]
    study = validated(Study, {"source": "frames", "models": listed, **options}, "options")
    chosen = [a if isinstance(a, Model) else b for a, b in zip(named, study.models, strict=True)]
    return study.model_copy(update={"models": chosen})


def _model(given: GivenModel) -> str | dict[str, Any] | Model:
    if isinstance(given, type) and issubclass(given, Model):
        return validated(given, {}, given.__name__)
    return given if isinstance(given, str | dict | Model) else Python.of(given)
