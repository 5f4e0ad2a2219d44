"""The order of the stages is written here, once, for the flow and for the library."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import partial

from recsys.errors import InputError
from recsys.history.changes import loaded_by
from recsys.history.logs import Manifest
from recsys.history.protocol import protocol
from recsys.metrics.own import check_functions
from recsys.models.external import check_contexts
from recsys.pipeline.log_matching import reading_of
from recsys.pipeline.prepare import LogReader, prepare, prepare_log, read_from_source
from recsys.pipeline.stage import Job
from recsys.pipeline.stages.analyses import Analysis, analyse
from recsys.pipeline.stages.backtest import Backtest, run_backtest
from recsys.pipeline.stages.compare import Comparison, compare
from recsys.pipeline.stages.experiment import AbTests, ExperimentResult, read_experiment, set_beside
from recsys.pipeline.stages.gates import GateChecks, judge_gates
from recsys.pipeline.stages.personalize import PersonalizeLists, fetch_lists
from recsys.pipeline.stages.plan import PlannedStudy
from recsys.pipeline.stages.read import PreparedLog
from recsys.pipeline.stages.tune import BestValues, tune_models
from recsys.store.keys import code_digest, digest, versions
from recsys.study import Study


@dataclass(frozen=True, eq=False)
class StudyResults:
    """These are the results of all the stages of a study, up to its verdict and its gates."""

    job: Job
    prepared: PreparedLog
    planned: PlannedStudy
    searches: list[BestValues]
    deliveries: list[PersonalizeLists]
    backtest: Backtest
    comparison: Comparison
    ab_tests: AbTests
    analysis: Callable[[], Analysis]
    """In a flow the analyses are done. In the library, calling this computes them."""
    gates: GateChecks | None
    heading: Manifest
    """This is the start of the manifest: see `_manifest_heading`."""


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
    prepared, planned = prepare(job, study, read_log)  # ingest, likes, validate, plan
    check_contexts(study.models, planned.plan.cuts, prepared.ingestion.timezone)
    experiment = read_experiment(job, study, prepared)  # experiment
    planned, searches = tune_models(job, planned)  # trial, tune
    planned, deliveries = fetch_lists(job, planned, may_pay)  # export, personalize
    with cluster or nullcontext():
        backtest = run_backtest(job, planned)  # split, recommend, measure
    job.sum_up()
    spec = backtest.with_findings(planned.study.comparison_spec(backtest.models, planned.dated))
    spec = replace(spec, subject=prepared.ingestion.subject, window=planned.plan.window)
    comparing = job.submit(compare, backtest.splits, backtest.measurements, spec)  # compare
    analysis = job.defer(partial(analyse, job, planned, backtest, experiment))  # long_tail...
    comparison = job.add(comparing())
    ab_tests = set_beside(job, planned, prepared, backtest, experiment)  # online_test...
    heading = _manifest_heading(job, prepared, planned, backtest)
    gates = judge_gates(job, planned, backtest, comparison, heading, accept_drop)  # gates
    return StudyResults(
        job,
        prepared,
        planned,
        searches,
        deliveries,
        backtest,
        comparison,
        ab_tests,
        analysis,
        gates,
        heading,
    )


def run_experiment(
    job: Job, study: Study, read_log: LogReader = read_from_source
) -> ExperimentResult:
    """Take a study from its log to the readout of its A/B test alone. Nothing is fitted."""
    if not study.production:
        raise InputError(
            "There is no A/B test to read. In production.path, name the table of who met which "
            "variant and when, and in production.start the day when the test began."
        )
    study.check_value()
    found = read_experiment(job, study, prepare_log(job, study, read_log)[0], by_night=False)
    if not (found and found.experiment):
        raise InputError(
            f"{study.production.path} has only one variant, so there is no A/B test to read. If "
            "a column tells the variants apart, name it in production.columns.variant."
        )
    return found


def _manifest_heading(
    job: Job, prepared: PreparedLog, planned: PlannedStudy, backtest: Backtest
) -> Manifest:
    """Write the part of the manifest by which a run is compared with other runs."""
    if not (job.workspace and prepared.same_events):
        return {"id": job.run_id, "versions": versions()}
    heading, name = planned.study.heading(job.run_id, job.workspace), prepared.log_id
    how = reading_of(job.workspace, name, heading["study"]["source"], prepared.same_events)
    heading["log"] = {"name": name, "reading": how}
    fits = [one.record for one in backtest.lists if one.record]
    return heading | {
        "trial": job.is_trial,
        "protocol": digest(protocol(heading)),
        "contexts": {str(one.context): one.sizes for one in backtest.splits},
        "fingerprints": {context.name: context.digest for context in planned.contexts},
        "versions": versions(),
        "code": code_digest(),
        "loaded": {
            label: loaded_by(stage.reads for stage in fits if stage.model == label)
            for label in backtest.models
        },
    }
