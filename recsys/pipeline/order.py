"""The order of the stages is written here, once, for the flow and for the library."""

from contextlib import AbstractContextManager, nullcontext
from functools import partial

from recsys.metrics.own import check_functions
from recsys.models.external import check_contexts
from recsys.pipeline.job import Job
from recsys.pipeline.prepare import LogReader, prepare, read_from_source
from recsys.pipeline.publish import StudyResults, manifest_heading
from recsys.pipeline.stages.analyses import analyse
from recsys.pipeline.stages.backtest import run_backtest
from recsys.pipeline.stages.compare import compare
from recsys.pipeline.stages.gates import judge_gates
from recsys.pipeline.stages.personalize import fetch_lists
from recsys.pipeline.stages.tune import tune_models
from recsys.study import Study


def run_stages(
    job: Job,
    study: Study,
    read_log: LogReader = read_from_source,
    cluster: AbstractContextManager[None] | None = None,
    may_pay: bool = False,
    accept_drop: bool = False,
) -> StudyResults:
    """Take a study from its log to its verdict. The caller publishes or keeps the results.

    Args:
        job: It calls each stage, either directly or as a cached task.
        study: It says what to evaluate, and how.
        read_log: The library passes one that reuses the log which its caller holds.
        cluster: The backtest runs inside this block, which may send its stages to Dask.
        may_pay: The user agrees to pay for the plan of Amazon Personalize.
        accept_drop: What the gate `no_drop` finds becomes the new standard.
    """
    check_functions(study.own_metrics)
    reading, planned = prepare(job, study, read_log)  # ingest, likes, validate, plan
    check_contexts(study.models, planned.plan.cuts, reading.ingestion.timezone)
    planned, searches = tune_models(job, planned)  # trial, tune
    planned, deliveries = fetch_lists(job, planned, may_pay)  # export, personalize
    with cluster or nullcontext():
        backtest = run_backtest(job, planned)  # split, recommend, measure
    job.sum_up()
    question = planned.study.question(backtest.models, planned.dated)
    comparing = job.submit(compare, backtest.truths, backtest.measurements, question)  # compare
    analysis = job.defer(partial(analyse, job, planned, backtest))  # long_tail, personas...
    comparison = job.add(comparing())
    heading = manifest_heading(job, reading, planned, backtest)
    gates = judge_gates(job, planned, backtest, comparison, heading, accept_drop)  # gates
    return StudyResults(
        job, reading, planned, searches, deliveries, backtest, comparison, analysis, gates, heading
    )
