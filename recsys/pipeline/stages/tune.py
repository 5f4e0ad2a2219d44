"""The stage `trial` scores one set of a model's options, and `tune` records the best set."""

from dataclasses import replace

import pandas as pd

from recsys.display import markdown
from recsys.errors import ModelError
from recsys.models.combined.members import members_first, models_in
from recsys.models.model import Model
from recsys.pipeline.resources import CORES, cached_in_slot
from recsys.pipeline.stage import Job, Result, stage, table_page
from recsys.pipeline.stages.plan import ContextRef, PlannedStudy
from recsys.splits.scope import Scope
from recsys.store.keys import digest
from recsys.store.tables import Table
from recsys.surfaces import surface_named
from recsys.tuning.objective import KeptMembers, Objective
from recsys.tuning.search import (
    SavedTuning,
    Tuned,
    as_cells,
    open_fields,
    tune_with,
    values_of,
    with_values,
)


class TrialScore(Result):
    """A trial has one row, with the values that were tried and their score."""

    trial: Table
    score: float
    contexts: list[str]

    def artifact(self) -> str:
        (values,) = self.trial.arrow().to_pylist()
        return markdown.page(f"A trial of {self.model}", markdown.facts(values))


class BestValues(Result):
    """A finished search has a row for each trial, and a note that names the best values."""

    trials: Table

    def artifact(self) -> str:
        return table_page(f"Tuning {self.model}", self.trials.frame(), *self.notes, rows=100)


def tune_models(job: Job, planned: PlannedStudy) -> tuple[PlannedStudy, list[BestValues]]:
    """Give the study with its tuned values, and each search. A model that fails does so alone."""
    searches = list[BestValues]()
    for model in members_first(planned.study.models):
        overrides = {}
        try:
            if model.tune and not open_fields(model):
                cure = " Name its ranges in tune.params." if model.name == "python" else ""
                job.say(f'Model "{model.title}" has no option left to tune.{cure}')
                model = with_values(model, {})
            elif model.tune and (planned.dated or len(planned.contexts) == 1):
                model = _search(job, planned, model, planned.contexts[0], None, searches)
            elif model.tune:
                # One fold's training events are the others' test events, so each has its search.
                for fold in planned.contexts:
                    tuned = _search(job, planned, model, fold, fold.name, searches)
                    overrides[fold.name, model.title] = tuned
        except ModelError as error:
            failure = ModelError(f'Model "{model.title}" could not be tuned: {error}')
            job.fail("tune", None, model.title, failure)
        models = [model if one.title == model.title else one for one in planned.study.models]
        study = planned.study.model_copy(update={"models": models})
        planned = replace(planned, study=study, overrides=planned.overrides | overrides)
    return planned, searches


def _search(
    job: Job,
    planned: PlannedStudy,
    model: Model,
    context: ContextRef,
    fold: str | None,
    searches: list[BestValues],
) -> Model:
    """Without a timeline nothing is kept: last night's training events may be tonight's test."""
    study, pivot = planned.study, context.cut.pivot
    window = getattr(study.split, "window", None)
    objective = Objective(study.metric, study.layouts, window, study.deciding_own)
    whole = planned.model_in(context, model)
    for member in models_in(whole)[:-1]:
        if member.title in job.failures:
            raise ModelError(f'its member "{member.title}" failed.')
        if not member.fits_here:
            raise ModelError(
                f'its member "{member.title}" is trained elsewhere, so it has no lists for the '
                "windows to tune on. Remove `tune`."
            )
    saved = SavedTuning(job.saved_choices("tune", *_subject(planned, whole, objective)))

    def judge(candidate: Model) -> tuple[float, list[str]]:
        joined = planned.model_in(context, candidate)
        tried = job.run(trial, context, joined, [*open_fields(model)], objective, fold)
        return tried.score, tried.contexts

    kept = None if pivot is None or study.retune else saved.usable_at(pivot)
    tuned = kept or tune_with(model, objective, judge)
    if pivot is not None and not kept:
        saved.keep(tuned, pivot)
    searches.append(job.run(choose_values, model.title, tuned, fold))
    if kept:
        job.say(f'"{model.title}" keeps the values of an earlier run. Set retune to search again.')
    return with_values(model, tuned.best.values)


def _subject(planned: PlannedStudy, model: Model, objective: Objective) -> list[object]:
    """List what a search is saved under. An option at its default is left out, so names last."""
    study, source = planned.study, planned.study.source
    subject: list[object] = [planned.log_id, study.like_above, study.repeats]
    subject += [objective.identity(), model, [*open_fields(models_in(model)[-1])]]
    if surface_named(study.surface).in_window:
        subject += [study.surface, source.session_gap]
    subject += [one for one in (source.value, source.weights, bool(source.availability)) if one]
    subject += ["vectors"] if source.vectors else []
    if study.scope != Scope():
        subject.append(study.scope)
    return subject


@stage("trial", "try {model.title}")
def trial(
    context: ContextRef, model: Model, names: list[str], objective: Objective, fold: str | None
) -> TrialScore:
    *members, own = models_in(model)
    with CORES:
        search = digest(context, own.title, members, objective.identity())
        kept: KeptMembers = cached_in_slot("members", search, dict)
        score, contexts = objective.score(model, context.load().past, kept)
    row = as_cells(values_of(own, names))
    table = Table(pd.DataFrame([row | {objective.metric_for(model).name: score}]))
    return TrialScore(context=fold, model=model.title, trial=table, score=score, contexts=contexts)


@stage("tune", "choose the values of {label}")
def choose_values(label: str, tuned: Tuned, fold: str | None) -> BestValues:
    note = f'"{label}" is tuned{f" for {fold}" if fold else ""} to {tuned}.'
    return BestValues(context=fold, model=label, trials=Table(tuned.table()), notes=[note])
