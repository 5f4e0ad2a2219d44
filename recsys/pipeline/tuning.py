"""Tuning the models that ask for it. Each trial is a stage, and so is the choice."""

from dataclasses import dataclass, field, replace

import pandas as pd

from recsys.errors import ModelError
from recsys.models.model import Model
from recsys.pipeline.evaluation import StandIns
from recsys.pipeline.job import Job
from recsys.pipeline.planning import ContextRef, Planned
from recsys.pipeline.result import Result
from recsys.pipeline.shared import CORES
from recsys.splits.scope import Scope
from recsys.store.tables import Table
from recsys.surfaces import surface_named
from recsys.tuning.kept import SavedTuning
from recsys.tuning.objective import Objective
from recsys.tuning.space import open_fields, values_of, with_values
from recsys.tuning.tuned import Tuned, as_cells, tune_with


class TrialScore(Result):
    trial: Table
    score: float
    contexts: list[str]


class BestValues(Result):
    trials: Table


@dataclass(eq=False)
class Tuning:
    stand_ins: StandIns = field(default_factory=dict)
    choices: list[BestValues] = field(default_factory=list)


def tune_models(job: Job, planned: Planned) -> tuple[Planned, Tuning]:
    """The study that comes back has the tuned values. A model whose tuning fails does so alone."""
    models, tuning = [], Tuning()
    for model in planned.study.models:
        try:
            models.append(_tuned(job, planned, model, tuning) if model.tune else model)
        except ModelError as error:
            failure = ModelError(f'Model "{model.title}" could not be tuned: {error}')
            job.fail("tune", None, model.title, failure)
            models.append(model)
    return replace(planned, study=planned.study.model_copy(update={"models": models})), tuning


def _tuned(job: Job, planned: Planned, model: Model, tuning: Tuning) -> Model:
    if not open_fields(model):
        cure = " Name its ranges in tune.params." if model.name == "python" else ""
        job.say(f'Model "{model.title}" has no option left to tune.{cure}')
        return with_values(model, {})
    if planned.dated or len(planned.contexts) == 1:
        return _search(job, planned, model, planned.contexts[0], None, tuning)
    # One fold's training events are the others' test events, so each needs a search of its own.
    for fold in planned.contexts:
        tuned = _search(job, planned, model, fold, fold.name, tuning)
        tuning.stand_ins[fold.name, model.title] = tuned
    return model


def _search(
    job: Job, planned: Planned, model: Model, context: ContextRef, fold: str | None, tuning: Tuning
) -> Model:
    """Without a timeline nothing is kept: last night's training events may be tonight's test."""
    study, pivot = planned.study, context.cut.pivot
    window = getattr(study.split, "window", None)
    objective = Objective(study.metric, study.layouts, window, study.deciding_own)
    memory = SavedTuning(job.memory("tune", *_subject(planned, model, objective)))

    def judge(candidate: Model) -> tuple[float, list[str]]:
        tried = job.run(trial, context, candidate, [*open_fields(model)], objective, fold)
        return tried.score, tried.contexts

    kept = None if pivot is None or study.retune else memory.usable_at(pivot)
    tuned = kept or tune_with(model, objective, judge)
    if pivot is not None and not kept:
        memory.keep(tuned, pivot)
    tuning.choices.append(job.run(choose_values, model.title, tuned, fold))
    if kept:
        job.say(f'"{model.title}" keeps the values of an earlier run. --retune searches again.')
    return with_values(model, tuned.best.values)


def _subject(planned: Planned, model: Model, objective: Objective) -> list[object]:
    """What a search is kept under. An option at its default is left out, so that names last."""
    study, source = planned.study, planned.study.source
    subject: list[object] = [planned.log_id, study.like_above, study.repeats]
    subject += [objective.identity(), model, [*open_fields(model)]]
    if surface_named(study.surface).in_window:
        subject += [study.surface, source.session_gap]
    subject += [one for one in (source.value, source.weights, bool(source.availability)) if one]
    if study.scope != Scope():
        subject.append(study.scope)
    return subject


def trial(
    context: ContextRef, model: Model, names: list[str], objective: Objective, fold: str | None
) -> TrialScore:
    with CORES:
        score, contexts = objective.score(model, context.load().past)
    row = as_cells(values_of(model, names))
    table = Table(pd.DataFrame([row | {objective.metric_for(model).name: score}]))
    return TrialScore(context=fold, model=model.title, trial=table, score=score, contexts=contexts)


def choose_values(label: str, tuned: Tuned, fold: str | None) -> BestValues:
    note = f'"{label}" is tuned{f" for {fold}" if fold else ""} to {tuned}.'
    return BestValues(context=fold, model=label, trials=Table(tuned.table()), notes=[note])
