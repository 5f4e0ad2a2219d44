"""In the UI, a flow run shows its study's name, its verdict and a link to its report."""

import os
from datetime import UTC, datetime
from pathlib import PurePath
from typing import cast
from zoneinfo import ZoneInfo

from prefect.client.orchestration import get_client
from prefect.runtime import flow_run
from prefect.states import Completed

from recsys.history.protocol import study_of
from recsys.pipeline import progress
from recsys.report import markdown
from recsys.report.leaderboard import with_verdicts
from recsys.store.runs import REPORT, Run
from recsys.store.served import served_at
from recsys.store.workspace import Workspace
from recsys.study import Study
from tasks.task import leave_artifact

MOST_CHECKS = 20


def name_run(study: Study) -> None:
    """Name the flow run after its study and the source's local time, not two random words."""
    title = study.title or PurePath(study.source.public().events or "SQL query").name
    now = datetime.now(UTC).astimezone(ZoneInfo(study.source.zone))
    with get_client(sync_client=True) as client:
        client.update_flow_run(flow_run.id, name=f"{title}, {now:%Y-%m-%d %H:%M}")


def announce(run: Run, workspace: Workspace) -> None:
    """Say where the report is, and leave the verdict as an artifact.

    The UI drops `file:` links, so a link needs `recsys serve` or a web server on `runs/`.
    """
    address, link = served_at(workspace), markdown.text(run.report)
    if base := f"{address}/reports" if address else os.environ.get("RECSYS_REPORTS_URL"):
        url = f"{base.rstrip('/')}/{run.id}/{REPORT}"
        progress.say(f"Served at: {url}")
        link = f"[Open the report]({url})"
    progress.say(f"Report: {run.report}")
    leave_artifact(markdown.page("The full report", link), "report", "link")
    leave_artifact(f"{link}\n\n{summary_of(run)}", "verdict", caption=markdown.text(headline(run)))


def summary_of(run: Run) -> str:
    """Write the answer, the leaderboard, the failed models and the gates as short Markdown."""
    manifest = run.manifest()
    study, metrics, tests = study_of(manifest), run.frame("metrics"), run.frame("comparisons")
    board = with_verdicts(metrics, tests, study.metric, study.baseline, study.own_metrics)
    failures = [stage["notes"][0] for stage in manifest["stages"] if stage["status"] == "failed"]
    blocks = [
        " ".join(map(markdown.text, manifest["sentences"])),
        markdown.table(board, len(board)),
    ]
    blocks += map(markdown.text, dict.fromkeys(failures))
    if run.file("gates").exists():
        gates = run.frame("gates").sort_values(
            "status", key=lambda one: one != "failed", kind="stable"
        )
        outcome = "**A gate failed.**" if manifest["failed_gates"] else "**No gate failed.**"
        blocks.insert(0, outcome)
        blocks.append(markdown.table(gates[["gate", "status", "reason"]], MOST_CHECKS))
    return markdown.page(study.title or "Is it worth shipping?", *blocks) + "\n"


def headline(run: Run) -> str:
    return " ".join(run.manifest()["sentences"][:2])


def completed(run: Run) -> Run:
    """Make a flow's final state: its message is the headline, and the caller gets the run."""
    return cast(Run, Completed(message=headline(run), data=run))
