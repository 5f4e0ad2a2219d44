"""What surrounds the tasks of a flow run: its threads, its hold on the workspace, the tidying."""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from prefect.runtime import deployment

from recsys.config.redaction import HIDDEN, with_secrets
from recsys.store.locks import in_use
from recsys.store.retention import clean
from recsys.store.runs import list_runs, new_run_id
from recsys.store.workspace import Workspace
from recsys.study import Study, load_study
from tasks import loading, progress
from tasks.stage import Job

SERVED_STUDY = "RECSYS_SERVED_STUDY"
"""In the environment of the runs that `recsys serve` starts: the path of its study."""
_SECONDS_TO_REPORT = 3


@contextmanager
def running(study: Study, out: str) -> Iterator[Job]:
    job = Job(Workspace.create(out), _as_served(study), new_run_id(), time.time_ns())
    for latest in list_runs(job.workspace)[-1:]:
        latest.readable_manifest()  # Refuse a newer format before any work is done.
    try:
        with in_use(job.workspace, job.run_id):
            yield job
    except Exception:
        _retain(job)
        raise
    except BaseException:
        if deployment.id:
            _exit_soon()
        raise
    finally:
        loading.release()
    _retain(job)


def _exit_soon() -> None:
    """A cancelled run's process would otherwise live on until its model has been fitted."""
    timer = threading.Timer(_SECONDS_TO_REPORT, os._exit, [1])
    timer.daemon = True
    timer.start()


def _as_served(study: Study) -> Study:
    """The UI's form never holds a secret, so take those from the served file."""
    path = os.environ.get(SERVED_STUDY)
    form = study.model_dump_json()
    if not path or not deployment.id or ("://" not in form and HIDDEN not in form):
        return study
    given = study.model_dump()
    whole = with_secrets(given, load_study(path).model_dump())
    return study if whole == given else Study.model_validate(whole)


def _retain(job: Job) -> None:
    try:
        clean(job.workspace, job.study.retention)
    except OSError as error:
        progress.say(f"Old files could not be removed: {error}.")
