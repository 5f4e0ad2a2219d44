"""This module reads the contexts that earlier runs tested under the same protocol."""

from itertools import islice

import pandas as pd

from recsys.history.earlier import comparable_runs, metrics_of
from recsys.history.logs import Manifest
from recsys.metrics.measure import EVERYONE
from recsys.ranking.layouts import TOP
from recsys.statistics.summary import POOLED
from recsys.store.workspace import Workspace
from recsys.study import Study

MOST_RUNS, MOST_CONTEXTS = 120, 90


def earlier_nights(workspace: Workspace, heading: Manifest, study: Study) -> pd.DataFrame:
    """Read the contexts that this run did not test, each from the latest run that has it."""
    only = {"segment": [EVERYONE], "layout": [TOP], "metric": followed(study.metric)}
    runs = (run for run, _ in islice(comparable_runs(workspace, heading), MOST_RUNS))
    rows = metrics_of(runs, model=[model.title for model in study.models], **only)
    contexts = sorted(set(rows.context) - {POOLED, *heading["contexts"]})[-MOST_CONTEXTS:]
    key = ["context", "model", "metric"]
    rows = rows[rows.context.isin(contexts)].drop_duplicates(key, keep="last")
    return rows.sort_values(key)[[*key, "value"]]


def followed(metric: str) -> list[str]:
    """The metrics that are traced from one context to the next."""
    return [metric, "hit_ratio" if metric == "coverage" else "coverage"]
