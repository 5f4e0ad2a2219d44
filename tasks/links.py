"""Where a browser can open a run's report. The Prefect UI drops `file:` links."""

import os

from recsys.store.runs import REPORT, Run
from recsys.store.served import served_at
from recsys.store.workspace import Workspace


def report_url(run: Run) -> str | None:
    """From `recsys serve` on the run's workspace, or from a web server that publishes `runs/`."""
    address = served_at(Workspace(run.folder.parent.parent))
    base = f"{address}/reports" if address else os.environ.get("RECSYS_REPORTS_URL")
    return f"{base.rstrip('/')}/{run.id}/{REPORT}" if base else None
