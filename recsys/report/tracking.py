"""A published run is copied to MLflow. Only what its folder records is sent, so no secret is."""

import json
import os
import re
import time
from collections.abc import Iterator
from importlib.util import find_spec
from typing import Any

import numpy as np

from recsys.errors import needs_extra
from recsys.metrics.measure import EVERYONE
from recsys.ranking.lists import TOP
from recsys.statistics.summary import POOLED
from recsys.store.runs import Run
from recsys.study import Tracking

_SETTINGS = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    # That address may hold a password.
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    # Left to itself, MLflow waits minutes for a server that is down.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "30",
}
_LONGEST_NAME, _LONGEST_VALUE = 240, 6000


def log_to_mlflow(run: Run, options: Tracking) -> str:
    """Log the run's metrics, options and report, and say how that went. It never raises."""
    if not find_spec("mlflow"):
        return f"The run was not logged: {needs_extra('mlflow', 'mlflow')}"
    os.environ.update(_SETTINGS | os.environ)
    try:
        _log(run, options.experiment)
    except Exception as error:  # The error's text may hold the server's password.
        cause = getattr(error, "error_code", type(error).__name__)
        return (
            f"mlflow: the run could not be logged ({cause}). Check MLFLOW_TRACKING_URI, that the "
            "server is up, and that the experiment is not deleted."
        )
    return f'Logged to the MLflow experiment "{options.experiment}".'


def _log(run: Run, experiment: str) -> None:
    from mlflow import MlflowClient
    from mlflow.entities import Metric, Param

    client, manifest, now = MlflowClient(), run.manifest(), time.time_ns() // 10**6
    found = client.get_experiment_by_name(experiment)
    place = found.experiment_id if found else client.create_experiment(experiment)
    tags = {
        "recsys.answer": " ".join(manifest["sentences"][:2]),
        "recsys.trial": json.dumps(manifest["trial"]),
        "recsys.failed_gates": str(len(manifest["failed_gates"])),
    }
    metrics = [Metric(name, value, now, 0) for name, value in _named(_metrics(run))]
    params = [Param(name, value) for name, value in _named(_options(manifest["study"]))]
    logged, status = client.create_run(place, tags=tags, run_name=run.id).info.run_id, "FAILED"
    try:
        client.log_batch(logged, metrics, params)
        client.log_artifact(logged, str(run.report))
        status = "FINISHED"
    finally:
        client.set_terminated(logged, status)


def _metrics(run: Run) -> Iterator[tuple[str, float]]:
    """Yield the values of all users and contexts together, as `als/ndcg`."""
    rows = run.frame("metrics")
    rows = rows[(rows.context == POOLED) & (rows.segment == EVERYONE) & np.isfinite(rows.value)]
    for row in rows.itertuples():
        parts = [row.model, *[row.layout] * (row.layout != TOP), row.metric]
        yield "/".join(map(_plain, parts)), row.value


def _options(value: Any, *path: str) -> Iterator[tuple[str, str]]:
    """Yield each option under a name such as `models.als.factors`."""
    if path == ("models",):
        value = {one["label"] or one["name"]: one for one in value}
    if isinstance(value, dict):
        for name, one in value.items():
            yield from _options(one, *path, name)
    else:
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        yield ".".join(map(_plain, path)), text[:_LONGEST_VALUE]


def _plain(name: str) -> str:
    """Keep to the characters that MLflow allows in a name."""
    return re.sub(r"[^\w -]", "_", name.replace("@", "_at_").removesuffix("]"))[:100] or "_"


def _named(pairs: Iterator[tuple[str, Any]]) -> Iterator[tuple[str, Any]]:
    """Number the names that have become equal, so that no value takes the place of another."""
    seen: dict[str, int] = {}
    for whole, value in pairs:
        name = whole[:_LONGEST_NAME]
        seen[name] = seen.get(name, 0) + 1
        yield name if seen[name] == 1 else f"{name}.{seen[name]}", value
