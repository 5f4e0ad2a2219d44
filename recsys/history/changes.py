"""What differs between two runs."""

import json
from collections.abc import Iterator
from pathlib import PurePath
from typing import Any

import pandas as pd

from recsys.history.earlier import models_of, options_of
from recsys.history.logs import Manifest
from recsys.history.versions import code_changes, loaded_changes, placeless
from recsys.store.runs import Run


def changes(old: Manifest, new: Manifest) -> dict[str, list[str]]:
    """Lines that say what changed in the data, the study and the code."""
    return {
        "Data": [*_data(old, new)],
        "Study": [*_differences(_study(old), _study(new))],
        "Code": [*_differences(_code(old), _code(new)), *_own_code(old, new)],
    }


def model_changes(old: Manifest, new: Manifest, label: str) -> Iterator[str]:
    """In one model's options, its own files or, if it is built in, the code of recsys."""
    yield from _differences(*(placeless(models_of(one)[label]) for one in (old, new)))
    yield from code_changes(old, new, label)


def metric_changes(old: Run, new: Run) -> pd.DataFrame:
    """The pooled metrics that differ, timings aside."""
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
