"""These calls run the stages that the flow runs, so numbers, notes and refusals are the same."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from recsys.config.options import nearest, validated
from recsys.errors import InputError
from recsys.frames import STRING, to_pandas
from recsys.ingest.source import Source
from recsys.library.evaluation import Evaluation
from recsys.library.logs import LibraryLog
from recsys.library.readout import ExperimentReadout
from recsys.log import Log
from recsys.metrics.measure import measure
from recsys.metrics.own import OwnMetric
from recsys.metrics.reference import Reference
from recsys.models import run
from recsys.models.builtin.random import Random
from recsys.models.combined.members import with_members
from recsys.models.external import check_contexts
from recsys.models.model import Model
from recsys.models.python.model import Python
from recsys.pipeline.order import run_experiment, run_stages
from recsys.pipeline.prepare import LogReader, prepare
from recsys.pipeline.stage import Job
from recsys.splits.context import Context
from recsys.splits.split import SplitPoint
from recsys.statistics.segments import SegmentRules, segments_of
from recsys.study import Study
from recsys.surfaces import surface_named

Section = dict[str, Any] | str | None
"""A section of a study is given as it would be written in YAML."""
GivenModel = str | dict[str, Any] | Model | object
"""A model is given as a name, as its options, or as a class or object of your own."""
OwnMetrics = Sequence[OwnMetric | dict[str, Any]]
_NEED_A_COMMAND = ("personalize", "scrape", "export", "mlflow", "schedule", "retention")


@dataclass(frozen=True, eq=False)
class ContextLists:
    """`recsys.recommend` gives one model's lists in one context, and can measure them."""

    context: Context
    _result: run.ModelOutput
    _study: Study

    @property
    def lists(self) -> pd.DataFrame:
        """The columns are `user_id`, `layout`, `shelf`, `rank` and `item_id`."""
        context, page = self.context, self._study.layouts.page(self.context.past)
        tables = self._result.lists.to_tables(context.requests.keys(), context.items.item_id, page)
        texts = dict.fromkeys(["user_id", "layout", "shelf", "item_id"], STRING)
        return to_pandas(tables["lists"]).astype(texts)

    def metrics(self, layout: str = "top", own_metrics: OwnMetrics = ()) -> pd.DataFrame:
        """Give a row for each request, and a column for each metric."""
        context, result = self.context, self._result
        page, segments = self._study.layouts.page(context.past), segments_of(context)
        reference, own = Reference.of(context), _study(own_metrics=own_metrics).own_metrics
        measured = measure(result.lists, reference, page, segments, result.seconds, own=own)
        keys = context.requests.keys()
        if layout not in measured.per_user:
            raise InputError(
                f'There is no layout "{layout}" here. {nearest(layout, [*measured.per_user])}'
            )
        return pd.DataFrame(measured.per_user[layout]).join(keys).set_index([*keys])


def contexts(
    log: Log, split: Section = None, repeats: bool | None = None, **options: Any
) -> Iterator[Context]:
    """Make each context of a split when it is needed. `options` are a study's, as `surface`."""
    study, read_log = _on_log(_study(split=split, repeats=repeats, **options), log)
    _, planned = prepare(Job(), study, read_log)
    return (context.build() for context in planned.contexts)


def recommend(
    model: GivenModel, context: Context, layouts: Section = None, members: Sequence[GivenModel] = ()
) -> ContextLists:
    """Fit a model on a context's training events, and rank for its test users.

    `members` are the models whose labels it names, if it is a blend or a switch or has candidates.
    """
    study = _study([model, *members], layouts=layouts)
    if any(one.tune for one in study.models):
        raise InputError("A model is tuned before the first context: use recsys.evaluate.")
    study.layouts.check_shelves(context.all_items)
    past = context.past
    dated = past.split == "temporal"
    cut = SplitPoint(name=context.name, pivot=past.pivot if dated else None)
    check_contexts(study.models, [cut], past.timezone)
    rules = SegmentRules.of(context.attributes, study.segments, past.events.user)
    rules.check(study.models, context.attributes, past.surface, dated)
    whole = with_members(study.models[0], study.models, rules)
    return ContextLists(context, run.recommend(whole, context, study.layouts), study)


def evaluate(
    log: Log, models: Sequence[GivenModel] | GivenModel = (), **options: Any
) -> Evaluation:
    """Test every model in every context, with intervals and verdicts.

    `options` are the keys of a study: `surface`, `split`, `like_above`, `target`, `repeats`,
    `metric`, `baseline`, `layouts`, `segments`, `gates`, `production`, `personas` and the rest.
    """
    study, read_log = _on_log(_study(models, **options), log)
    with Job() as job:
        return Evaluation(run_stages(job, study, read_log))


def experiment(log: Log, production: Section = None, **options: Any) -> ExperimentReadout:
    """Read an A/B test: did people do more under a variant? Nothing is fitted.

    `production` is that section of a study, with its `path` and `start`. `options` are a study's
    other keys, of which `like_above`, `target` and `metric` bear on the readout.
    """
    study, read_log = _on_log(_study(production=production, **options), log)
    with Job() as job:
        found = run_experiment(job, study, read_log)
    assert found.experiment is not None
    return ExperimentReadout(found.sentences, found.experiment.frame(), found.details)


def _on_log(study: Study, log: Log) -> tuple[Study, LogReader]:
    """Give the study with the log's source, and a reader that reuses the log."""
    if not isinstance(log, LibraryLog):
        raise InputError(
            f"This needs a log, not a {type(log).__name__}. Make one with "
            "recsys.log_from_frames(events) or recsys.read_log(path)."
        )
    if bool(study.split.held_out) != log.events.held_out.any():
        raise InputError(
            'Test events and the split "given" go together: pass held_out= when you make the log, '
            'and split="given" here.'
        )
    if surface_named(study.surface).in_window:
        log = log.with_guests or log
    return study.model_copy(update={"source": log.source}), log.for_study


def _study(models: Sequence[GivenModel] | GivenModel = (), **options: Any) -> Study:
    """The log is already read, so the study's files are never looked at."""
    options = {key: one for key, one in options.items() if one is not None}
    _refuse_what_needs_files(options)
    if options.get("split") in ("given", {"kind": "given"}):
        options["split"] = {"kind": "given", "test": "frames"}
    several = isinstance(models, Iterable) and not isinstance(models, str | dict | Model)
    given = [*models] if several else [models]  # type: ignore[misc]
    named = [*map(_model, given)]
    # A study knows only the built-in classes, so it checks the labels of the others on stand-ins.
    listed = [Random(label=one.title) if isinstance(one, Model) else one for one in named]
    study = validated(Study, {"source": "frames", "models": listed, **options}, "options")
    if study.gates.no_drop or study.gates.notify:
        raise InputError(
            "gates.no_drop and gates.notify need earlier runs and Prefect: use `recsys evaluate`."
        )
    chosen = [a if isinstance(a, Model) else b for a, b in zip(named, study.models, strict=True)]
    return study.model_copy(update={"models": chosen})


def _refuse_what_needs_files(options: dict[str, Any]) -> None:
    for key in options:
        if key in _NEED_A_COMMAND:
            raise InputError(f"{key} needs a workspace: use `recsys evaluate` with a study.")
        if key == "source" or key in Source.model_fields:
            raise InputError(
                f"{key} says how a log is read: give it to read_log or log_from_frames."
            )


def _model(given: GivenModel) -> str | dict[str, Any] | Model:
    if isinstance(given, type) and issubclass(given, Model):
        return validated(given, {}, given.__name__)
    return given if isinstance(given, str | dict | Model) else Python.of(given)
