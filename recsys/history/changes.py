"""Two runs may differ in their data, study, code and metrics, and this module says how.

A model is known by its label. Its version is its options, and the files and code that it read.
"""

import json
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import PurePath
from typing import Any

import pandas as pd

from recsys.config.options import nearest
from recsys.errors import InputError
from recsys.history.earlier import metrics_of, models_of, options_of, protocol_changes, study_of
from recsys.history.logs import Manifest, manifests
from recsys.history.versions import code_changes, loaded_changes, with_params_from, without_folders
from recsys.metrics.measure import EVERYONE
from recsys.ranking.layouts import TOP
from recsys.statistics.losses import UserValues, paired_verdicts, user_values
from recsys.statistics.summary import POOLED
from recsys.store.runs import Run, stage_folder
from recsys.store.tables import Table
from recsys.store.workspace import Workspace


def run_changes(old: Manifest, new: Manifest) -> dict[str, list[str]]:
    """Give lines that say what changed, under the headings Data, Study and Code."""
    return {
        "Data": [*_data(old, new)],
        "Study": [*_differences(_study(old), _study(new))],
        "Code": [*_differences(_code(old), _code(new)), *_own_code(old, new)],
    }


def model_changes(old: Manifest, new: Manifest, label: str) -> Iterator[str]:
    """Say what changed in one model's options, its files or, if it is built in, recsys's code."""
    yield from _differences(*(without_folders(models_of(one)[label]) for one in (old, new)))
    yield from code_changes(old, new, label)


def metric_changes(old: Run, new: Run) -> pd.DataFrame:
    """Tabulate the pooled metrics that differ, timings aside."""
    keys = ["model", "layout", "metric"]
    before, after = (
        run.frame("metrics").query("context == 'all' and segment == 'all'")[[*keys, "value"]]
        for run in (old, new)
    )
    both = before.rename(columns={"value": "before"}).merge(
        after.rename(columns={"value": "after"}), on=keys, how="outer"
    )
    both["change"] = both.after - both.before
    same = (both.change == 0) | (both.before.isna() & both.after.isna())
    return both[~same & ~both.metric.str.endswith("_seconds")]


def _data(old: Manifest, new: Manifest) -> Iterator[str]:
    if old["log"]["name"] != new["log"]["name"]:
        yield "it is another log"
    if old.get("origin") != new.get("origin"):
        yield "the log comes from another place"
    before, after = old["inputs"], new["inputs"]
    for path in sorted(before | after):
        if path not in before and after[path] not in before.values():
            yield f"{PurePath(path).name} is new"
        elif path not in after and before[path] not in after.values():
            yield f"{PurePath(path).name} is gone"
        elif path in before and path in after and before[path] != after[path]:
            yield f"{PurePath(path).name} changed"
    yield from _differences(old.get("counts", {}), new.get("counts", {}))
    yield from _differences(old["contexts"], new["contexts"], "context ")


def _study(manifest: Manifest) -> dict[str, Any]:
    return options_of(manifest) | {"models": models_of(manifest)}


def _code(manifest: Manifest) -> dict[str, Any]:
    return {"recsys's source": manifest["code"][:8], **manifest["versions"]}


def _own_code(old: Manifest, new: Manifest) -> Iterator[str]:
    for label in new.get("loaded", ()):
        yield from (f"{label}: {change}" for change in loaded_changes(old, new, label))


def _differences(old: dict[str, Any], new: dict[str, Any], prefix: str = "") -> Iterator[str]:
    for key in old | new:
        if key not in old or key not in new:
            yield f"{prefix}{key} is {'new' if key in new else 'gone'}"
        elif isinstance(old[key], dict) and isinstance(new[key], dict):
            yield from _differences(old[key], new[key], f"{prefix}{key}.")
        elif old[key] != new[key]:
            yield f"{prefix}{key}: {_spelt(old[key])} -> {_spelt(new[key])}"


def _spelt(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def stored_values(
    workspace: Workspace, manifest: Manifest, label: str, metric: str, contexts: Collection[str]
) -> UserValues:
    """Read a model's value for each user, in those contexts that have not been cleaned away."""
    values = {}
    for stage in manifest["stages"]:
        if (stage["name"], stage["model"]) == ("measure", label) and stage["context"] in contexts:
            with suppress(OSError, ValueError, KeyError):
                table = Table(stage_folder(workspace, stage) / f"{TOP}.parquet")
                values[stage["context"]] = user_values(table, metric)
    return values


def verdicts_between(workspace: Workspace, old: Manifest, new: Manifest) -> pd.DataFrame:
    """Test each model of both runs against its older version, on the newer run's metric."""
    study, shared = study_of(new), old["contexts"].keys() & new["contexts"]
    earlier = models_of(old)
    pairs = {
        label: [stored_values(workspace, one, label, study.metric, shared) for one in (new, old)]
        for label in models_of(new)
        if label in earlier
    }
    return paired_verdicts(pairs, study.metric, study.split.kind == "temporal", study.own_metrics)


def runs_of_model(workspace: Workspace, label: str, last: int) -> pd.DataFrame:
    """Give a row for each of the latest runs that have the model, oldest first."""
    every = [(run, one, models_of(one)) for run, one in manifests(workspace)]
    own = [(run, one) for run, one, models in every if label in models][: last + 1]
    if not own:
        labels = sorted({name for *_, models in every for name in models})
        raise InputError(f'No run has a model called "{label}". {nearest(label, labels)}')
    rows, before = [], None
    for run, manifest in reversed(own):
        before = before and with_params_from(before, manifest, workspace.secret)
        rows.append(_row(run, before, manifest, label))
        before = manifest
    return pd.DataFrame(rows[-last:])


def _row(run: Run, old: Manifest | None, new: Manifest, label: str) -> dict[str, object]:
    metric = new["study"]["metric"]
    picked = {"model": label, "metric": metric, "layout": TOP, "segment": EVERYONE}
    found = metrics_of([run], context=POOLED, **picked)
    return {
        "run": run.id,
        "metric": metric,
        "value": found.value.iloc[0] if len(found) else "failed",
        "what changed": ("; ".join(_changed(old, new, label)) or "nothing") if old else "",
    }


def _changed(old: Manifest, new: Manifest, label: str) -> Iterator[str]:
    yield from model_changes(old, new, label)
    if changed := protocol_changes(old, new):
        yield f"not comparable, as {' and '.join(changed)} changed"
    elif list(old["contexts"]) != list(new["contexts"]):
        yield "other dates"
    elif old["contexts"] != new["contexts"] or old.get("fingerprints") != new.get("fingerprints"):
        yield "the data"
