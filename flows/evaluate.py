"""The main flow: from a log to a report. `tasks/stages.py` has the task of each stage."""

from prefect import flow

from flows.server.cluster import spread
from flows.server.internals import threads
from flows.server.notify import check_block, notify
from flows.server.running import as_served, check_acceptance, running
from flows.server.verdict import announce, completed, name_run
from recsys.errors import GateError, ModelError
from recsys.metrics.own import check_functions
from recsys.models.external import check_contexts
from recsys.pipeline.analysis import analyse
from recsys.pipeline.comparison import compare
from recsys.pipeline.evaluation import evaluate_models
from recsys.pipeline.gates import judge_gates
from recsys.pipeline.personalize import fetch_lists
from recsys.pipeline.prepare import prepare
from recsys.pipeline.publishing import Judged, describe, gather, publish
from recsys.pipeline.tuning import tune_models
from recsys.store.runs import Run
from recsys.store.workspace import DEFAULT
from recsys.study import Study


@flow(task_runner=threads())
def evaluate(
    study: Study,
    out: str = DEFAULT,
    dask: str | None = None,
    yes: bool = False,
    accept: bool = False,
) -> Run:
    """Replay past dates of a log, and judge how each model would have done.

    Args:
        study: What to evaluate, and how.
        out: The workspace, which keeps the stages and the runs.
        dask: The address of a Dask scheduler, or `local`. Empty: this process does the work.
        yes: Agree to pay for the plan of Amazon Personalize.
        accept: Take what the gate no_drop finds in this run as the new standard.
    """
    study = as_served(study)
    name_run(study)
    if accept:
        check_acceptance(study)
    with running(study, out) as job:
        check_functions(study.own_metrics)
        reading, planned = prepare(job, study)  # ingest, likes, validate, plan
        check_contexts(study.models, planned.plan.cuts, reading.ingestion.timezone)
        planned, tuning = tune_models(job, planned)  # trial, tune
        fetching = fetch_lists(job, planned, tuning.stand_ins, yes)  # export, personalize
        with spread(job, dask):  # split, recommend, measure
            evaluated = evaluate_models(job, planned, fetching.stand_ins)
        job.sum_up()
        question = planned.study.question(evaluated.models, planned.dated)
        comparing = job.submit(compare, evaluated.truths, evaluated.measurements, question)
        analysis = analyse(job, planned, evaluated)  # production, long tail, examples
        comparison = job.add(comparing())
        heading = describe(job, reading, planned, evaluated)
        gates = judge_gates(job, planned, evaluated, comparison, heading, accept)
        job.say(*check_block(study))
        judged = Judged(job, reading, planned, tuning, evaluated, comparison, gates, heading)
        run = publish(judged, gather(judged, analysis, fetching.deliveries))  # report
        announce(run, job.workspace)
    if gates and (reasons := gates.failed):
        subject = "A gate failed" if len(reasons) == 1 else f"{len(reasons)} gates failed"
        notify(study, subject.lower(), "\n".join([*reasons, f"Report: {run.report}"]))
        cure = ["If a drop is intended, run once with --accept."] * gates.acceptable
        raise GateError("\n".join([f"{subject}:", *reasons, *cure])).after(run.folder)
    if job.failures:
        failed = ", ".join(sorted(job.failures))
        raise ModelError(f"Failed, and left out of the results: {failed}.").after(run.folder)
    return completed(run)
