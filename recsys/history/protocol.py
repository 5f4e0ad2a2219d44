"""Two runs can be compared if they follow the same protocol.

A protocol is the log, how it is read, and the options that decide what a top list is judged on.
The choice of dates and of models is no part of it.
"""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow.parquet as pq

from recsys.errors import InputError
from recsys.frames import to_pandas
from recsys.history.logs import Manifest, manifests
from recsys.statistics.summary import COLUMNS
from recsys.store.runs import Run
from recsys.store.workspace import Workspace
from recsys.study import Study, build_study
from recsys.surfaces import DEFAULT_SURFACE, surface_named

_PROTOCOL = (
    "surface",
    "max_requests",
    "like_above",
    "target",
    "catalogue",
    "new_period",
    "repeats",
    "split",
    "layouts",
)
_INCIDENTAL = {"split": ("contexts", "pivots", "test"), "layouts": ("per_category", "shelves")}
_COLUMNS = ["run", *COLUMNS]


def options_of(manifest: Manifest) -> dict[str, Any]:
    """Give a run's study, with the defaults of the options that did not exist when it ran."""
    try:
        study = build_study(manifest["study"], Path("/"), "run")
        return study.model_dump(mode="json") | {"surface": study.surface or DEFAULT_SURFACE}
    except InputError:
        return dict(manifest["study"])


def study_of(manifest: Manifest) -> Study:
    return build_study(manifest["study"], Path("/"), f"run {manifest['id']}")


def protocol(manifest: Manifest) -> dict[str, Any]:
    """Give what must be equal for two runs to be comparable, by the names that users know.

    Only the manifest's `log`, `study`, `pool`, `own_metric` and `value_share` are read.
    """
    study, log = options_of(manifest), manifest["log"]
    parts = {"the log": log["name"], "how the source is read": log["reading"]}
    parts["source.items"] = any(map(study["source"].get, ("items", "items_query")))
    parts["source.availability"] = bool(study["source"].get("availability"))
    if (sample := study["source"].get("sample", 1)) < 1:
        parts["source.sample"] = sample
    parts |= {name: study.get(name) for name in _PROTOCOL}
    parts["the function of the study's metric"] = manifest.get("own_metric")
    if pool := manifest.get("pool"):
        parts["pool"] = pool
    surface = surface_named(parts["surface"])
    if surface.single_truth and study.get("metric", "").startswith("value_recall"):
        parts["the definition of value_recall"] = manifest.get("value_share")
    if surface.in_window:
        source = study["source"]
        parts["how sessions are read"] = source["session_gap"], source["columns"]["session_id"]
    for name, ignored in _INCIDENTAL.items():
        options = parts.pop(name) or {}
        parts |= {f"{name}.{key}": options[key] for key in sorted(options) if key not in ignored}
    return parts


def protocol_changes(old: Manifest, new: Manifest) -> list[str]:
    """Name the parts of the protocol in which two runs differ."""
    before, after = protocol(old), protocol(new)
    return [name for name in before | after if before.get(name) != after.get(name)]


def models_of(manifest: Manifest) -> dict[str, dict[str, Any]]:
    """Give each model's options, by its label."""
    return {model.get("label") or model["name"]: model for model in options_of(manifest)["models"]}


def nights(workspace: Workspace, before: str | None = None) -> Iterator[tuple[Run, Manifest]]:
    """Yield the runs that later runs build on, newest first: all but the trials."""
    return ((run, one) for run, one in manifests(workspace, before) if not one.get("trial"))


def comparable_runs(workspace: Workspace, manifest: Manifest) -> Iterator[tuple[Run, Manifest]]:
    """Yield the earlier nights under the same protocol, with their manifests, newest first."""
    wanted = protocol(manifest)
    for run, theirs in nights(workspace, before=manifest["id"]):
        if theirs["log"] == manifest["log"] and protocol(theirs) == wanted:
            yield run, theirs


def metrics_of(runs: Iterable[Run], **only: str | list[str]) -> pd.DataFrame:
    """Read the metrics of those runs, oldest first, with the `run` of each row.

    `only` picks rows as they are read, as in `segment="all", metric=["ndcg", "recall"]`.
    """
    picked = [(name, "in", [one] if isinstance(one, str) else one) for name, one in only.items()]
    frames = []
    for run in sorted(runs, key=lambda run: run.id):
        try:
            table = pq.read_table(run.file("metrics"), filters=picked)
        except (OSError, ValueError, TypeError):
            continue  # One damaged night must not stop every later one.
        frames.append(to_pandas(table).assign(run=run.id)[_COLUMNS])
    return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame(columns=_COLUMNS)
