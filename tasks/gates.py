"""Check the gates, and once the report is written, fail the run if one of them did."""

from inspect import iscoroutine

from prefect.blocks.abstract import NotificationBlock
from prefect.blocks.core import Block
from prefect.states import State
from prefect.utilities.asyncutils import run_coro_as_sync

from recsys.errors import GateError
from recsys.metrics.measure import EVERYONE
from recsys.store.history import earlier_metrics
from recsys.store.runs import Run
from recsys.store.stages import Output, Stage
from recsys.verdicts.gates import FAILED, Night, check_gates
from tasks import markdown, progress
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
        return Output({"gates": table}, markdown.page("Gates", shown), facts, _check_block(job))

    # The clock and the earlier runs decide, so no other run may reuse this.
    return run_stage(job, "gates", "verdicts", job.run_id, compute)


def enforce_gates(job: Job, results: Results, run: Run) -> None:
    failed = [reason for stage in results.named("gates") for reason in stage.facts["failed"]]
    if not failed:
        return
    subject = "A gate failed" if len(failed) == 1 else f"{len(failed)} gates failed"
    if slug := job.study.gates.notify:
        body = "\n".join([*failed, f"Report: {run.report}"])
        try:
            _send(_block(slug), f"{job.study.title or 'recsys'}: {subject.lower()}", body)
        except Exception as error:
            # The error's text may hold the webhook's secret address.
            progress.say(f"gates.notify: {slug} did not deliver ({type(error).__name__}).")
    raise GateError("\n".join([f"{subject}:", *failed]))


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


def _check_block(job: Job) -> list[str]:
    """Say on a good night, too, that a failure would reach nobody."""
    if slug := job.study.gates.notify:
        try:
            _block(slug)
        except Exception as error:
            return [
                f"gates.notify: this Prefect server gives no notification block {slug} "
                f"({type(error).__name__}), so nobody is told of a failure. Save one under Blocks."
            ]
    return []


def _send(block: NotificationBlock, subject: str, body: str) -> None:
    """Prefect's own blocks send at once; the interface that others follow is asynchronous."""
    with block.raise_on_failure():
        if iscoroutine(sending := block.notify(body, subject)):
            run_coro_as_sync(sending)


def _block(slug: str) -> NotificationBlock:
    block = Block.load(slug)
    if not isinstance(block, NotificationBlock):
        raise TypeError(slug)
    return block
