"""Earlier runs' metrics, and which of them can be compared."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow.parquet as pq

from recsys.errors import InputError
from recsys.store.keys import digest
from recsys.store.runs import Run, list_runs
from recsys.store.workspace import Workspace
from recsys.study import build_study

_PROTOCOL = (
    "source",
    "surface",
    "max_requests",
    "like_above",
    "target",
    "catalogue",
    "repeats",
    "split",
    "layouts",
    "segments",
)
_INCIDENTAL = {"source": ("max_rejected", "stale_after_days"), "split": ("contexts", "pivots")}
COLUMNS = [
    "run",
    "context",
    "model",
    "layout",
    "segment",
    "metric",
    "value",
    "low",
    "high",
    "users",
]


def options_of(manifest: dict[str, Any]) -> dict[str, Any]:
    """A run's study, with the defaults of the options that did not exist when it ran."""
    try:
        study = build_study(manifest["study"], Path("/"), "run")
        return study.model_dump(mode="json") | {"surface": study.surface or "home"}
    except InputError:
        return dict(manifest["study"])


def protocol(manifest: dict[str, Any]) -> str:
    """A digest of what must be equal for two runs' metrics to be comparable.

    Only `study`, the resolved study as JSON, and the log's `origin` are read.
    """
    study = options_of(manifest)
    sections = {name: study.get(name) for name in _PROTOCOL}
    for name, ignored in _INCIDENTAL.items():
        options = sections[name] or {}
        sections[name] = {key: options[key] for key in sorted(options) if key not in ignored}
    return digest(sections, manifest.get("origin"))


def models_of(manifest: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """Each model's options, by its label."""
    return {model.get("label") or model["name"]: model for model in options_of(manifest)["models"]}


def comparable_runs(
    workspace: Workspace, manifest: dict[str, Any]
) -> Iterator[tuple[Run, dict[str, Any]]]:
    """The earlier runs under the same protocol, with their manifests, newest first."""
    wanted = protocol(manifest)
    for run in reversed(list_runs(workspace)):
        theirs = run.readable_manifest() if run.id < manifest["id"] else None
        if theirs and protocol(theirs) == wanted:
            yield run, theirs


def earlier_metrics(
    workspace: Workspace, manifest: dict[str, Any], runs: int = 400, **only: str | list[str]
) -> pd.DataFrame:
    """The metrics of the latest comparable runs, oldest first, with the `run` of each row.

    `manifest` needs `id`, `origin` and `study`. A model's rows are kept only where its options were
    the same. `only` picks rows as they are read, as in `segment="all", metric=["ndcg", "recall"]`.
    """
    models, frames = models_of(manifest), list[pd.DataFrame]()
    picked = [(name, "in", [one] if isinstance(one, str) else one) for name, one in only.items()]
    for run, theirs in comparable_runs(workspace, manifest):
        same = [label for label, one in models_of(theirs).items() if models.get(label) == one]
        if same:
            try:
                table = pq.read_table(run.file("metrics"), filters=[("model", "in", same), *picked])
            except (OSError, ValueError):
                continue  # One damaged night must not stop every later one.
            frames.append(table.to_pandas().assign(run=run.id)[COLUMNS])
        if len(frames) == runs:
            break
    return pd.concat(frames[::-1], ignore_index=True) if frames else pd.DataFrame(columns=COLUMNS)
