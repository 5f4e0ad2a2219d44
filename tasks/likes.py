"""Decide which events are likes, and store the like index."""

import pyarrow as pa
from prefect.states import State

from recsys.quality.likes import like_index, threshold
from recsys.splits.split import Choice
from recsys.store.stages import Output, Stage
from tasks import markdown
from tasks.ingest import stored_column
from tasks.stage import Job, run_stage, stage_task


@stage_task("index the likes")
def index_likes(job: Job, ingested: Stage) -> State[Stage]:
    like_above, why = threshold(ingested.facts["scale"], job.study.like_above)

    def compute() -> Output:
        kind, score = stored_column(ingested, "kind"), stored_column(ingested, "score")
        like = like_index(kind, score, like_above)
        counts = {"likes": int(like.sum()), "like_share": float(like.mean())}
        shown = {"likes": counts["likes"], "share of the events": counts["like_share"]}
        shown |= {} if like_above is None else {"like_above": like_above}
        artifact = markdown.page("Like index", markdown.facts(shown), notes=[f"Why: {why}."])
        facts = {"like_above": like_above, "why": why, **counts}
        return Output({"likes": pa.table({"like": like})}, artifact, facts)

    return run_stage(job, "likes", "quality", (ingested.files["events"], like_above, why), compute)


def like_choice(likes: Stage) -> dict[str, Choice]:
    """`like_above` and the reason for it. A log with no scores has none."""
    like_above = likes.facts["like_above"]
    return (
        {}
        if like_above is None
        else {"like_above": Choice(value=like_above, reason=likes.facts["why"])}
    )
