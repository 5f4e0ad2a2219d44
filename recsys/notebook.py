"""The pipeline as a few calls on data frames, with no Prefect and no files.

These only put together the functions that the tasks call, so the numbers are the same.
"""

import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from recsys.config.options import nearest, validated
from recsys.errors import InputError
from recsys.log import Log
from recsys.metrics.measure import Measures, left_out_notes, measure
from recsys.metrics.reference import Reference
from recsys.models import run
from recsys.models.external import check_contexts
from recsys.models.model import Model
from recsys.models.own.model import Python
from recsys.splits.context import Context
from recsys.splits.split import Cut, Plan
from recsys.study import Study
from recsys.verdicts.headline import headline
from recsys.verdicts.judge import judge
from recsys.verdicts.panel import Panel
from recsys.verdicts.segments import attribute_groups, segments_of
from recsys.verdicts.sentences import sentences

Section = dict[str, Any] | str | None
"""A section of a study, as it would be written in YAML."""
GivenModel = str | dict[str, Any] | Model | object
"""A name, a model's options, or a class or object of your own."""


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
        tables = self._result.lists.to_tables(context.user_ids, context.items.item_id, page)
        texts = dict.fromkeys(["user_id", "layout", "shelf", "item_id"], "str")
        return tables["lists"].to_pandas().astype(texts)

    def metrics(self, layout: str = "top") -> pd.DataFrame:
        """A row for each test user, and a column for each metric."""
        measured = self._measure(Reference.of(self.context), segments_of(self.context))
        if layout not in measured.per_user:
            raise InputError(
                f'There is no layout "{layout}" here. {nearest(layout, [*measured.per_user])}'
            )
        return measured.per_user[layout].set_index(self.context.user_ids)

    def _measure(self, reference: Reference, segments: pd.DataFrame) -> Measures:
        result, study = self._result, self._study
        given = (result.lists, reference, study.layouts.page(self.context.past), segments)
        return measure(*given, result.seconds, study.extra_metrics, result.ratings)


def contexts(log: Log, split: Section = None, repeats: bool | None = None) -> Iterator[Context]:
    """Each context of a split, made when it is needed."""
    study = _study(split=split, repeats=repeats)
    plan = _plan(log, study)
    return (study.split.context(log, cut, plan.repeats) for cut in plan.cuts)


def recommend(model: GivenModel, context: Context, layouts: Section = None) -> Served:
    """Fit a model on a context's training events, and rank for its test users."""
    study = _study([model], layouts=layouts)
    past = context.past
    dated = past.split == "temporal"
    cut = Cut(name=context.name, pivot=past.pivot if dated else None)
    check_contexts(study.models, [cut], past.timezone)
    return Served(context, run.recommend(study.models[0], context, study.layouts), study)


def evaluate(
    log: Log,
    models: Sequence[GivenModel] | GivenModel = (),
    *,
    split: Section = None,
    layouts: Section = None,
    segments: Section = None,
    repeats: bool | None = None,
    baseline: str | None = None,
    metric: str = "ndcg",
    cutoffs: Sequence[int] = (),
) -> Evaluation:
    """Every model in every context, with intervals and verdicts. The options are a study's."""
    sections = {"split": split, "layouts": layouts, "segments": segments, "repeats": repeats}
    study = _study(models, baseline=baseline, metric=metric, cutoffs=cutoffs, **sections)
    plan = _plan(log, study)
    study = study.resolved(None, None, plan)
    check_contexts(study.models, plan.cuts, log.timezone)
    dated = plan.cuts[0].pivot is not None
    groups = attribute_groups(log.users, study.segments, log.events.user)
    notes = [*(f"{name} is {choice}." for name, choice in plan.choices.items()), *plan.notes]
    users, grouped, measured = {}, {}, {}
    for cut in plan.cuts:
        context = study.split.context(log, cut, plan.repeats)
        users[cut.name], reference = context.user_ids, Reference.of(context)
        grouped[cut.name] = segments_of(context, study.segments, groups, dated)
        for model in study.models:
            result = run.recommend(model, context, study.layouts)
            measures = Served(context, result, study)._measure(reference, grouped[cut.name])
            measured[cut.name, model.title] = measures
            notes += [*result.notes, *left_out_notes(measures.left_out)]
    question = study.question([model.title for model in study.models], dated)
    verdicts = judge(Panel(users, grouped), lambda *key: measured[key], question)
    answer = sentences(headline(verdicts, question))
    return Evaluation(verdicts.metrics, verdicts.comparisons, answer, list(dict.fromkeys(notes)))


def _plan(log: Log, study: Study) -> Plan:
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
    study.layouts.check_shelves(log.items)
    return study.split.plan(log, study.repeats, time.time_ns())


def _study(models: Sequence[GivenModel] | GivenModel = (), **options: Any) -> Study:
    """The log is already read, so the study's files are never looked at."""
    if options.get("split") in ("given", {"kind": "given"}):
        options["split"] = {"kind": "given", "test": "frames"}
    several = isinstance(models, Iterable) and not isinstance(models, str | dict | Model)
    given = [*models] if several else [models]  # type: ignore[misc]
    named = [one if isinstance(one, str | dict | Model) else Python.of(one) for one in given]
    study = validated(Study, {"source": "frames", "models": named, **options}, "options")
    if any(model.tune for model in study.models):
        raise InputError("Tuning keeps its trials in a workspace: use `recsys evaluate`.")
    return study
