"""Tune the models that ask for it. Each trial is a stage, and so is the choice."""

import pandas as pd
from prefect.states import State

from recsys.errors import ModelError
from recsys.models.model import Model
from recsys.store.memory import Memory
from recsys.store.stages import Output, Stage
from recsys.tuning.kept import Kept
from recsys.tuning.objective import Objective
from recsys.tuning.space import open_fields, with_values
from recsys.tuning.tuned import Tuned, tune_with
from tasks import markdown
from tasks.loading import CORES, ContextRef
from tasks.recommend import reads_of
from tasks.results import Results
from tasks.stage import Job, run_stage, stage_task


def tune_models(job: Job, results: Results) -> Job:
    """The job whose study has the tuned values. A model whose tuning fails does so alone."""
    models = []
    for model in job.study.models:
        try:
            models.append(_tuned_model(job, results, model) if model.tune else model)
        except ModelError as error:
            note = f'Model "{model.title}" could not be tuned: {error}'
            results.add(Stage("tune", "failed", model=model.title, notes=[note]))
            models.append(model)
    return job.with_study(job.study.model_copy(update={"models": models}))


def _tuned_model(job: Job, results: Results, model: Model) -> Model:
    first, *later = results.contexts
    if not open_fields(model):
        results.say(f'Model "{model.title}" has no option left to tune.')
        return with_values(model, {})
    if first.cut.pivot is not None or not later:
        return _choose(job, results, model, first)
    # One fold's training events are the others' test events, so each needs a search of its own.
    for fold in results.contexts:
        results.stand_ins[fold.name, model.title] = _choose(job, results, model, fold, fold.name)
    return model


def _choose(
    job: Job, results: Results, model: Model, context: ContextRef, fold: str | None = None
) -> Model:
    """Without a timeline nothing is kept: last night's training events may be tonight's test."""
    study, pivot = job.study, context.cut.pivot
    objective = Objective(study.metric, study.layouts, getattr(study.split, "window", None))
    subject = results.log_id, study.like_above, study.repeats, objective, model
    memory = Kept(Memory(job.workspace, "tune", *subject, [*open_fields(model)]))

    def judge(candidate: Model) -> tuple[float, list[str]]:
        stage = results.add(trial.submit(job, context, candidate, objective, fold).result())
        return stage.facts["score"], stage.facts["contexts"]

    kept = None if pivot is None or study.retune else memory.usable_at(pivot)
    tuned = kept or tune_with(model, objective, judge)
    if pivot is not None and not kept:
        memory.keep(tuned, pivot)
    stage = results.add(choice.submit(job, model.title, tuned, fold).result())
    if kept:
        results.say(f'"{stage.model}" keeps the values of an earlier run. --retune searches again.')
    return with_values(model, tuned.best.values)


@stage_task("try {model.title}")
def trial(
    job: Job, context: ContextRef, model: Model, objective: Objective, fold: str | None
) -> State[Stage]:
    def compute() -> Output:
        with CORES:
            score, contexts = objective.score(model, context.load().past)
        shown = model.model_dump(include=set(model.search_space()))
        shown[objective.metric_for(model).name] = score
        artifact = markdown.page(f"A trial of {model.title}", markdown.facts(shown))
        facts = {"score": score, "contexts": contexts}
        return Output({"trial": pd.DataFrame([shown])}, artifact, facts)

    inputs = context.digest, objective, model, reads_of(job, model)
    return run_stage(job, "trial", "tuning", inputs, compute, fold, model.title)


@stage_task("choose the values of {label}")
def choice(job: Job, label: str, tuned: Tuned, fold: str | None) -> State[Stage]:
    def compute() -> Output:
        note = f'"{label}" is tuned{f" for {fold}" if fold else ""} to {tuned}.'
        table = tuned.table()
        artifact = markdown.page(f"Tuning {label}", markdown.table(table, 100), notes=[note])
        return Output({"trials": table}, artifact, tuned.model_dump(), [note])

    return run_stage(job, "tune", "tuning", (label, tuned, fold), compute, fold, label)
