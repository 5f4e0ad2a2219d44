"""The main flow takes a log to a report. `recsys/pipeline/order.py` has its stages, in order."""

import os
import sys
from functools import partial

from prefect import flow
from prefect.runtime import deployment

from flows.server.cluster import on_dask
from flows.server.internals import thread_runner
from flows.server.notify import NIGHT, check_blocks, notify_of_gates
from flows.server.running import (
    announce,
    as_served,
    completed,
    is_scheduled,
    name_run,
    running,
    study_to_accept,
)
from recsys.config.form import OptionalText
from recsys.errors import GateError, InputError, ModelError
from recsys.pipeline.order import run_stages
from recsys.pipeline.prepare import LogReader, read_from_source
from recsys.pipeline.stages.export import read_for_export, ship
from recsys.report.publish import publish
from recsys.report.tracking import log_to_mlflow
from recsys.store.runs import Run
from recsys.store.workspace import DEFAULT
from recsys.study import Study


@flow(task_runner=thread_runner())
def evaluate(
    study: Study,
    out: str = DEFAULT,
    dask: OptionalText = None,
    yes: bool = False,
    accept: bool = False,
    trial: bool = False,
    export: bool = False,
) -> Run:
    """Replay past dates of a log, and judge how each model would have done.

    Args:
        study: What to evaluate, and how.
        out: The workspace, which keeps the stages and the runs.
        dask: The address of a Dask scheduler, or `local`. Empty: this process does the work.
        yes: Agree to pay for the plan of Amazon Personalize.
        accept: Take what the gate no_drop finds in this run as the new standard. From the form,
            this judges the study's file, as a night does, and not the study above.
        trial: Judge this run, but leave the standards and the history of the nights as they are.
            A run with `accept`, or one that a schedule starts, is never a trial.
        export: Write the lists to the study's `export`, unless the run is a trial or fails.
    """
    study = study_to_accept(study, out) if accept else as_served(study)
    trial = trial and not (accept or is_scheduled())
    name_run(study, trial)
    if export and not study.export:
        raise InputError("The export needs a place. Set export.path, such as lists.parquet.")
    read_log: LogReader = read_from_source
    if export and study.export and not trial:
        read_log = partial(read_for_export, export=study.export, is_night=NIGHT in os.environ)
    with running(study, out, trial) as job:
        results = run_stages(
            job, study, read_log, cluster=on_dask(job, dask), may_pay=yes, accept_drop=accept
        )
        job.say(*check_blocks(study))
        run = publish(results)
        if study.mlflow:
            job.say(job.attempt("log to MLflow", partial(log_to_mlflow, run, study.mlflow)))
            run.amend(notes=job.notes)
        try:
            if export and study.export:
                ship(results, run, study.export)
        finally:
            announce(run, job.workspace, sys.exc_info()[1])
    if (gates := results.gates) and (reasons := gates.failed):
        subject = "A gate failed" if len(reasons) == 1 else f"{len(reasons)} gates failed"
        notify_of_gates(study, subject.lower() + " in a trial" * trial, run)
        how = "the switch accept, in the form of evaluate" if deployment.id else "--accept"
        cure = [f"If a drop is intended, run once with {how}."] * gates.acceptable
        raise GateError("\n".join([f"{subject}:", *reasons, *cure])).after(run.folder)
    if job.failures:
        failed = ", ".join(sorted(job.failures))
        raise ModelError(f"Failed, and left out of the results: {failed}.").after(run.folder)
    return completed(run)
