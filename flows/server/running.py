"""These functions surround the stages of a flow run.

The run is checked and named before it starts, and holds its workspace while it works. In the UI,
it ends with its verdict and a link to its report.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import copy_context
from datetime import UTC, datetime
from pathlib import Path, PurePath
from typing import Any, cast
from zoneinfo import ZoneInfo

from prefect.client.orchestration import get_client
from prefect.runtime import deployment, flow_run
from prefect.states import Completed, Failed

from flows.server.memory_watch import watching_memory
from flows.server.notify import NIGHT
from recsys.config.redaction import NOT_RECORDED, text_without_secrets
from recsys.display import markdown, readout
from recsys.display.leaderboard import with_verdicts
from recsys.errors import InputError, RecsysError
from recsys.history.protocol import nights, study_of
from recsys.models.python.process import stop_launchers
from recsys.pipeline import progress
from recsys.store.locks import in_use
from recsys.store.retention import clean
from recsys.store.runs import REPORT, Run, list_runs
from recsys.store.served import served_at
from recsys.store.workspace import Workspace
from recsys.study import Study, build_study, load_study
from tasks.task import UNWATCHED, FlowJob, leave_artifact

SERVED_STUDY = "RECSYS_SERVED_STUDY"
"""In the runs that `recsys serve` starts, this environment variable holds its study's path."""
_SECONDS_TO_REPORT = 3


@contextmanager
def running(study: Study, out: str, trial: bool = False) -> Iterator[FlowJob]:
    """Yield the job of a run, with its memory watched. Old stages are removed afterwards."""
    workspace = Workspace.create(out)
    if runs := list_runs(workspace):
        runs[-1].readable_manifest()  # Refuse a newer format before any work is done.
    for model in study.models:
        model.warm()
    context = copy_context()
    memory = watching_memory(study.source.sample, lambda why: context.run(_fail_run, why))
    try:
        with FlowJob(workspace, trial) as job, in_use(workspace, job.run_id), memory:
            yield job
    except Exception:
        _apply_retention(workspace, study)
        raise
    except BaseException:
        if deployment.id:
            _exit_soon()
        raise
    finally:
        stop_launchers()
    _apply_retention(workspace, study)


def _fail_run(message: str) -> None:
    if UNWATCHED not in os.environ:
        with get_client(sync_client=True) as client:
            client.set_flow_run_state(flow_run.id, Failed(message=message), force=True)


def _exit_soon() -> None:
    """End a cancelled run's process, which would otherwise live until its model is fitted."""
    timer = threading.Timer(_SECONDS_TO_REPORT, os._exit, [1])
    timer.daemon = True
    timer.start()


def as_served(study: Study) -> Study:
    """Give a study from the UI's form the served file's secrets, as the form never holds any."""
    path = os.environ.get(SERVED_STUDY)
    if not path or not deployment.id or NIGHT in os.environ:
        return study
    given, form = study.model_dump(), study.model_dump_json()
    whole = load_study(path).restore(given) if "://" in form or NOT_RECORDED in form else given
    if whole != given:
        study = build_study(whole, Path.cwd(), "form")
    return study.read_from(Path(path))


def is_scheduled() -> bool:
    """Tell whether one of Prefect's schedules started this flow run."""
    return "auto-scheduled" in flow_run.tags


def study_to_accept(given: Study, out: str) -> Study:
    """Give the study that `accept` judges. A schedule is refused, as it would hide every loss.

    The form holds the study as it was when it was deployed, but the nights read its file afresh.
    """
    if is_scheduled():
        raise InputError(
            "A scheduled run cannot accept a loss. Take accept out of the schedule's parameters, "
            "and set it for one run that you start yourself."
        )
    study = given
    if deployment.id:
        files = (one.get("study_file") for _, one in nights(Workspace.create(out)))
        if file := os.environ.get(SERVED_STUDY) or next(files, None):
            progress.say(f"To accept a loss, this run judges {file}, and not the form's study.")
            study = load_study(file)
    if not study.gates.no_drop:
        raise InputError("accept is for the gate no_drop, and this study does not set it.")
    return study


def _apply_retention(workspace: Workspace, study: Study) -> None:
    try:
        clean(workspace, study.retention)
    except OSError as error:
        progress.say(f"Old files could not be removed: {error}.")


MOST_CHECKS = 20
VERDICT, FAILED = "verdict", "FAILED"
_OUTCOMES = {
    "winner": '"{leader}" is best',
    "tie": "no clear winner",
    "alone": "one model",
    "none": "no verdict",
}


def name_run(study: Study, trial: bool = False) -> None:
    """Name the flow run after its study and the source's local time, not two random words."""
    title = study.title or PurePath(study.source.public().events or "SQL query").name
    now = datetime.now(UTC).astimezone(ZoneInfo(study.source.zone))
    name = f"{'Trial: ' * trial}{title}, {now:%Y-%m-%d %H:%M}"
    with get_client(sync_client=True) as client:
        client.update_flow_run(flow_run.id, name=name)


def announce(run: Run, workspace: Workspace, error: BaseException | None = None) -> None:
    """Say where the report is, and leave the verdict as an artifact. A night leaves only one.

    The UI drops `file:` links, so a link needs `recsys serve` or a web server on `runs/`.
    """
    address, link = served_at(workspace), markdown.text(run.report)
    if base := f"{address}/reports" if address else os.environ.get("RECSYS_REPORTS_URL"):
        url = f"{base.rstrip('/')}/{run.id}/{REPORT}"
        progress.say(f"Served at: {url}")
        link = f"[Open the report]({url})"
    progress.say(f"Report: {run.report}")
    leave_artifact(markdown.page("The full report", link), "report", "link")
    if NIGHT in os.environ or UNWATCHED in os.environ:
        return
    manifest = run.manifest()
    found, faults = manifest["headline"], [*manifest["failed_gates"], *_failures(manifest)]
    outcome = _OUTCOMES[found["outcome"]].format_map(found)
    caption = markdown.text(headline(run))
    if faults or error:
        cause = text_without_secrets(str(error)) if isinstance(error, RecsysError) else ""
        outcome, caption = FAILED, failure_caption(faults[0] if faults else cause)
    caption = "Trial: " * manifest["trial"] + caption
    leave_artifact(f"{link}\n\n{summary_of(run)}", VERDICT, caption=caption)
    add_to_name(flow_run.id, outcome)


def failure_caption(reason: str) -> str:
    return f"**Failed.** {markdown.text(reason)}"


def add_to_name(run_id: Any, outcome: str) -> None:
    """End a flow run's name with its outcome, since the history of verdicts shows only names."""
    with get_client(sync_client=True) as client:
        client.update_flow_run(run_id, name=f"{client.read_flow_run(run_id).name}: {outcome}")


def _failures(manifest: dict[str, Any]) -> list[str]:
    return [stage["notes"][0] for stage in manifest["stages"] if stage["status"] == "failed"]


def summary_of(run: Run) -> str:
    """Write the answer, any A/B test, the leaderboard, the failures and the gates as Markdown."""
    manifest = run.manifest()
    study, metrics, tests = study_of(manifest), run.frame("metrics"), run.frame("comparisons")
    fallback = manifest.get("headline", {}).get("fallback", {})
    board = with_verdicts(metrics, tests, study.metric, study.baseline, study.own_metrics, fallback)
    blocks = [
        " ".join(map(markdown.text, manifest["sentences"])),
        markdown.table(board, len(board)),
    ]
    if run.file("experiment").exists() and len(test := readout.shown(run.frame("experiment"))):
        blocks.insert(1, markdown.table(test, len(test)))
    notes = [*_failures(manifest), *manifest.get("gate_caveats", ()), *manifest.get("export", ())]
    blocks += map(markdown.text, dict.fromkeys(notes))
    if run.file("gates").exists():
        gates = run.frame("gates").sort_values(
            "status", key=lambda one: one != "failed", kind="stable"
        )
        outcome = "**A gate failed.**" if manifest["failed_gates"] else "**No gate failed.**"
        blocks.insert(0, outcome)
        blocks.append(markdown.table(gates[["gate", "status", "reason"]], MOST_CHECKS))
    title = "Trial: " * manifest.get("trial", False) + (study.title or "Is it worth shipping?")
    return markdown.page(title, *blocks) + "\n"


def headline(run: Run) -> str:
    return " ".join(run.manifest()["sentences"][:2])


def completed(run: Run) -> Run:
    """Make a flow's final state: its message is the headline, and the caller gets the run."""
    return cast(Run, Completed(message=headline(run), data=run))
