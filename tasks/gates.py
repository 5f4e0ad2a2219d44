"""Check the gates."""

from prefect.states import State

from recsys.metrics.measure import EVERYONE
from recsys.store.history import earlier_metrics
from recsys.store.stages import Output, Stage
from recsys.verdicts.gates import FAILED, Night, check_gates
from tasks import markdown
from tasks.compare import question_of
from tasks.results import Results
from tasks.stage import Job, run_stage, stage_task

_HISTORY_RUNS = 120


@stage_task("check the gates")
def gates(job: Job, results: Results) -> State[Stage]:
    def compute() -> Output:
        table = check_gates(job.study.gates, _night(job, results))
        shown = markdown.table(table[["gate", "status", "reason"]], 200)
        facts = {"failed": list(table.reason[table.status == FAILED])}
        return Output({"gates": table}, markdown.page("Gates", shown), facts)

    # The clock and the earlier runs decide, so no other run may reuse this.
    return run_stage(job, "gates", "verdicts", job.run_id, compute)


def failed_gates(results: Results) -> list[str]:
    return [reason for stage in results.named("gates") for reason in stage.facts["failed"]]


def _night(job: Job, results: Results) -> Night:
    study, (compared,), log = job.study, results.named("compare"), results.log.ingested.facts
    manifest = study.heading(job.run_id)
    history = earlier_metrics(
        job.workspace, manifest, _HISTORY_RUNS, segment=EVERYONE, metric=study.metric
    )
    return Night(
        question_of(job, results),
        study.gates.watched(study.models, str(study.baseline)),
        compared.frame("metrics"),
        compared.frame("comparisons"),
        history,
        age=job.now - log["last_event"] if log["timed"] else None,
    )
