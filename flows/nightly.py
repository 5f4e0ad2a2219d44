"""The flow that the schedule starts."""

from typing import Any

from prefect import flow
from prefect.states import Cancelled

from flows.evaluate import evaluate
from flows.scrape import scrape
from recsys.errors import RecsysError
from recsys.store.locks import if_free
from recsys.store.workspace import DEFAULT, Workspace
from recsys.study import load_study


@flow
def nightly(study_file: str, out: str = DEFAULT, dask: str | None = None) -> Any:
    """Read the study afresh, scrape if it has a scrape section, and evaluate.

    Args:
        study_file: The path of the study.
        out: The workspace, which keeps the stages and the runs.
        dask: The address of a Dask scheduler, or `local`. Empty: this process does the work.
    """
    with if_free(Workspace.create(out).locks / "nightly.lock") as free:
        if not free:
            return Cancelled(name="Skipped", message="An earlier night is still running.")
        study = load_study(study_file)
        try:
            if study.scrape:
                scrape(study.scrape)
        except RecsysError:
            # The night fails, but what has been collected is still judged, and by the gates too.
            evaluate(study, out, dask=dask)
            raise
        return evaluate(study, out, dask=dask)
