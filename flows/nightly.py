"""The schedule starts this flow every night."""

from typing import Any

from prefect import flow
from prefect.runtime import flow_run
from prefect.states import Cancelled

from flows.evaluate import evaluate
from flows.scrape import scrape
from flows.server.nights import end_as_failed, holding, run_apart
from flows.server.notify import notify_of_verdict
from flows.server.running import announce, completed, name_run
from recsys.config.form import OptionalText
from recsys.errors import RecsysError
from recsys.pipeline import progress
from recsys.store.runs import Run
from recsys.store.workspace import DEFAULT, Workspace
from recsys.study import Study, load_study


@flow(on_failure=[end_as_failed], on_crashed=[end_as_failed], on_cancellation=[end_as_failed])
def nightly(study_file: str, out: str = DEFAULT, dask: OptionalText = None) -> Any:
    """Read the study afresh, scrape if it has a scrape section, and evaluate.

    Args:
        study_file: The path of the study.
        out: The workspace, which keeps the stages and the runs.
        dask: The address of a Dask scheduler, or `local`. Empty: this machine does the work.
    """
    workspace = Workspace.create(out)
    with holding(workspace) as free:
        if not free:
            return Cancelled(name="Skipped", message="An earlier night is still running.")
        study = load_study(study_file)
        name_run(study)
        try:
            run = run_apart(scrape_and_evaluate, study, out, dask)
        except RecsysError as error:
            if error.run:
                _repeat_verdict(study, Run(error.run), workspace, error)
            raise
        _repeat_verdict(study, run, workspace)
        return completed(run)


def _repeat_verdict(
    study: Study, run: Run, workspace: Workspace, error: RecsysError | None = None
) -> None:
    """Show the verdict on the night too, since people open the night and not its subflow."""
    announce(run, workspace, error)
    progress.say(*run.manifest()["sentences"])
    notify_of_verdict(study, run, flow_run.id, error)


def scrape_and_evaluate(study: Study, out: str, dask: str | None) -> Run:
    """Do the night's work. This runs in a process of its own."""
    try:
        if study.scrape:
            scrape(study.scrape)
    except RecsysError as error:
        # The night fails and exports nothing, but what has been collected is still judged.
        error.after(evaluate(study, out, dask=dask).folder)
        raise
    return evaluate(study, out, dask=dask, export=bool(study.export))
