"""Fit one model in one context, and store its lists."""

from typing import Any

import pandas as pd
from prefect.states import State

from recsys.models import run
from recsys.models.model import Model
from recsys.models.registry import MODELS
from recsys.serving.lists import Lists
from recsys.splits.context import Context
from recsys.store.files import file_digest
from recsys.store.stages import Output, Stage
from tasks import markdown
from tasks.loading import CORES, ContextRef
from tasks.stage import Job, run_stage, stage_task


@stage_task("recommend with {model.title} at {context.name}")
def recommend(job: Job, context: ContextRef, model: Model) -> State[Stage]:
    layouts = job.study.layouts

    def compute() -> Output:
        with CORES:
            made = context.load()
            result = run.recommend(model, made, layouts)
        tables = result.lists.to_tables(made.user_ids, made.items.item_id, layouts.page(made.past))
        facts = {"seconds": result.seconds, "fallback_share": float(result.lists.fallback.mean())}
        fallback = {"given the fallback order": facts["fallback_share"]}
        shown = markdown.facts(result.seconds | fallback | _figures(result.diagnostics))
        preview = markdown.table(_first_list(result.lists, made))
        artifact = markdown.page(
            f"{model.title} at {made.name}", shown, preview, notes=result.notes
        )
        ratings = {} if result.ratings is None else {"ratings": result.ratings}
        facts["diagnostics"] = result.diagnostics
        return Output({**tables, **ratings}, artifact, facts, result.notes)

    inputs = context.digest, layouts, model, reads_of(job, model)
    layer = "models" if type(model) in MODELS else "personalize"
    return run_stage(job, "recommend", layer, inputs, compute, context.name, model.title)


def reads_of(job: Job, model: Model) -> str | dict[str, str]:
    """For a key: the model's files with their content or, if they are unknown, this run alone."""
    files = model.depends_on()
    return job.run_id if files is None else {str(file): file_digest(file) for file in files}


def _figures(diagnostics: dict[str, Any]) -> dict[str, Any]:
    """A table of figures, such as the features' importances, is cut to its first names."""
    return {
        name: ", ".join([*value][:5]) if isinstance(value, dict) else value
        for name, value in diagnostics.items()
    }


def _first_list(lists: Lists, context: Context) -> pd.DataFrame:
    top = lists.top[context.warm.argmax()]
    return context.items.iloc[top[top >= 0]][["item_id", "title", "category"]]
