"""Check the log with Great Expectations, and look for what would spoil an evaluation."""

from typing import cast

from prefect.states import State

from recsys.quality import validation
from recsys.quality.anomalies import anomalies
from recsys.quality.likes import SCALES
from recsys.store.stages import Output, Stage
from tasks import markdown
from tasks.loading import LogRef
from tasks.stage import Job, run_stage, stage_task


@stage_task("validate the log")
def validate(job: Job, log: LogRef) -> State[Stage]:
    own = job.study.expectations

    def compute() -> Output:
        whole = log.load()
        results = validation.validate(whole, SCALES.get(log.ingested.facts["scale"]), own)
        notes = validation.failures(results, "warning") + anomalies(whole)
        artifact = markdown.page("Validation", markdown.table(results, len(results)), notes=notes)
        return Output(
            {"validation": results}, artifact, results.status.value_counts().to_dict(), notes
        )

    state = run_stage(job, "validate", "quality", (log.digest, own), compute)
    # A failure is stored and shown like any result, and stops every run until it is mended.
    validation.refuse_failures(cast(Stage, state.data).frame("validation"))
    return state
