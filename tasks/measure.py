"""Measure one model's lists in one context, and store each user's values."""

import pandas as pd
from prefect.states import State

from recsys.metrics import measure as metrics
from recsys.metrics.reference import Reference
from recsys.metrics.registry import METRICS, at_cutoffs
from recsys.serving.lists import Lists
from recsys.store.stages import Output, Stage
from tasks import markdown
from tasks.loading import CORES, ContextRef, shared
from tasks.stage import Job, run_stage, stage_task


@stage_task("measure {lists.model} at {context.name}")
def measure(job: Job, context: ContextRef, split: Stage, lists: Stage) -> State[Stage]:
    layouts = job.study.layouts
    asked = [job.study.metric, *at_cutoffs(getattr(job.study, "cutoffs", []))]

    def compute() -> Output:
        stored, segments = (lists.table("lists"), lists.table("users")), split.frame("segments")
        with CORES:
            made = context.load()
            page = layouts.page(made.past)
            reference = shared("reference", context.digest, lambda: Reference.of(made))
            shown = Lists.from_tables(*stored, made.items.item_id, layouts.top, page)
            result = metrics.measure(
                shown, reference, page, segments, lists.facts["seconds"], asked
            )
        tables = {name: made.user_ids.to_frame().join(one) for name, one in result.per_user.items()}
        means = pd.DataFrame({name: one.mean() for name, one in result.per_user.items()})
        preview = markdown.table(means.reset_index(names="metric"), len(means))
        notes = metrics.left_out_notes(result.left_out)
        artifact = markdown.page(f"{lists.model} at {made.name}", preview, notes=notes)
        return Output(
            tables | {"sets": result.sets}, artifact, {"left_out": result.left_out}, notes
        )

    inputs = (
        context.digest,
        layouts,
        split.digest,
        lists.digest,
        lists.model,
        sorted({*asked} - {*METRICS}),
    )
    return run_stage(job, "measure", "metrics", inputs, compute, context.name, lists.model)


def stored_measures(stage: Stage) -> metrics.Measures:
    layouts = (name for name in stage.files if name != "sets")
    per_user = {name: stage.frame(name).drop(columns="user_id") for name in layouts}
    return metrics.Measures(per_user, stage.frame("sets"), stage.facts["left_out"])
