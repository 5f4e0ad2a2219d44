"""The contexts that earlier runs tested under the same protocol, and this run did not."""

from collections.abc import Collection

import pandas as pd

from recsys.history.earlier import earlier_metrics
from recsys.metrics.measure import EVERYONE
from recsys.report.figures import followed
from recsys.serving.layouts import TOP
from recsys.store.workspace import Workspace
from recsys.study import Study
from recsys.verdicts.summary import POOLED

MOST_RUNS, MOST_CONTEXTS = 120, 90


def earlier_nights(
    workspace: Workspace, run_id: str, study: Study, tonight: Collection[str]
) -> pd.DataFrame:
    """Each value is that of the latest run that has it, so a mere rerun changes nothing here."""
    only = {"segment": [EVERYONE], "layout": [TOP], "metric": followed(study.metric)}
    rows = earlier_metrics(workspace, study.heading(run_id, workspace), MOST_RUNS, **only)
    contexts = sorted(set(rows.context) - {POOLED, *tonight})[-MOST_CONTEXTS:]
    key = ["context", "model", "metric"]
    rows = rows[rows.context.isin(contexts)].drop_duplicates(key, keep="last")
    return rows.sort_values(key)[[*key, "value"]]
