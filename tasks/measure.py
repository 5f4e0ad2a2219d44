"""Measure one model's lists in one context, and store each user's values."""

import pandas as pd
import pyarrow.parquet as pq
from prefect.states import State

from recsys.metrics import measure as metrics
from recsys.metrics.reference import Reference
from recsys.serving.layouts import Layouts
from recsys.serving.lists import Lists
from recsys.splits.context import Context
from recsys.store.stages import Output, Stage
from tasks import markdown
from tasks.loading import CORES, ContextRef, shared
from tasks.stage import Job, run_stage, stage_task


@stage_task("measure {lists.model} at {context.name}")
def measure(job: Job, context: ContextRef, split: Stage, lists: Stage) -> State[Stage]:
    layouts, asked = job.study.layouts, job.study.extra_metrics

    def compute() -> Output:
        segments, seconds = split.frame("segments"), lists.facts["seconds"]
        ratings = lists.frame("ratings") if "ratings" in lists.files else None
        made = context.load()
        shown = stored_lists(lists, made, layouts)
        with CORES:
            page = layouts.page(made.past)
            reference = shared("reference", context.digest, lambda: Reference.of(made))
            result = metrics.measure(shown, reference, page, segments, seconds, asked, ratings)
        users = made.user_ids.to_frame()
        tables = {name: users.join(one) for name, one in result.per_user.items()}
        means = pd.DataFrame({name: one.mean() for name, one in result.per_user.items()})
        preview = markdown.table(means.reset_index(names="metric"), len(means))
        notes = metrics.left_out_notes(result.left_out)
        artifact = markdown.page(f"{lists.model} at {made.name}", preview, notes=notes)
        facts = {"left_out": result.left_out}
        return Output(tables | {"sets": result.sets}, artifact, facts, notes)

    inputs = context.digest, layouts, split.digest, lists.digest, lists.model, asked
    return run_stage(job, "measure", "metrics", inputs, compute, context.name, lists.model)


def stored_lists(stage: Stage, context: Context, layouts: Layouts) -> Lists:
    tables = stage.table("lists"), stage.table("users")
    return Lists.from_tables(
        *tables, context.items.item_id, layouts.top, layouts.page(context.past)
    )


def stored_measures(stage: Stage) -> metrics.Measures:
    layouts = (name for name in stage.files if name != "sets")
    per_user = {name: _values(stage, name) for name in layouts}
    return metrics.Measures(per_user, stage.frame("sets"), stage.facts["left_out"])


def _values(stage: Stage, layout: str) -> pd.DataFrame:
    """Without the ids, and without copying the columns into one block."""
    with pq.ParquetFile(stage.file(layout)) as file:
        table = file.read([name for name in file.schema.names if name != "user_id"])
    return table.to_pandas(split_blocks=True)
