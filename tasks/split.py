"""Make one context, and store its truth and its test users."""

from prefect.states import State

from recsys.store.keys import digest
from recsys.store.stages import Output, Stage
from recsys.verdicts.segments import Segments, attribute_groups, segments_of
from tasks import markdown
from tasks.ingest import stored_column
from tasks.loading import CORES, ContextRef, shared
from tasks.stage import Job, run_stage, stage_task


@stage_task("split at {context.name}")
def split(job: Job, context: ContextRef) -> State[Stage]:
    layouts, options = job.study.layouts, job.study.segments
    groups = _attribute_groups(context.log.ingested, options)

    def compute() -> Output:
        with CORES:
            made = context.load()
            truth, page = made.truth_table(), layouts.page(made.past)
            segments = segments_of(made, options, groups, dated=context.cut.pivot is not None)
        on_shelf = page.shelf_of(made.items)[made.truth.indices] >= 0
        facts = {
            "training_events": len(made.past.events),
            "catalogue": made.past.catalogue_size,
            "test_users": len(made.users),
            "warm_users": int(made.warm.sum()),
            "truth_pairs": len(truth),
            "truth_outside_catalogue": float(1 - truth.in_catalogue.mean()),
            "truth_on_no_shelf": float(1 - on_shelf.mean()) if page.shelves else None,
            "shelves": page.shelves,
        }
        tables = {"truth": truth, "users": made.user_ids.to_frame(), "segments": segments}
        shown = {
            name.replace("_", " "): value for name, value in facts.items() if value is not None
        }
        artifact = markdown.page(
            f"Context {made.name}", markdown.facts(shown), markdown.table(truth)
        )
        return Output(tables, artifact, facts)

    inputs = context.digest, layouts.shelves, options, groups
    return run_stage(job, "split", "verdicts", inputs, compute, context.name)


def _attribute_groups(ingested: Stage, options: Segments) -> dict[str, list]:
    def settle() -> dict[str, list]:
        users = ingested.frame("users")
        actors = stored_column(ingested, "user") if len(users.columns) > 1 else None
        return attribute_groups(users, options, actors)

    return shared("attributes", digest(ingested.digest, options), settle)
