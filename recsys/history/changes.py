"""Two runs may differ in their data, study, code and metrics, and this module says how.

A model is known by its label. Its version is its options, and the files and code that it read,
and the same of its members.
"""

import json
import os
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import PurePath
from typing import Any

import pandas as pd

from recsys.config.options import nearest
from recsys.config.redaction import with_known_params
from recsys.errors import InputError
from recsys.history.logs import Manifest, manifests
from recsys.history.protocol import metrics_of, models_of, options_of, protocol_changes, study_of
from recsys.metrics.measure import EVERYONE
from recsys.models.combined.members import labels_used
from recsys.ranking.lists import TOP
from recsys.statistics.matched_pairs import UserValues, paired_verdicts, user_values
from recsys.statistics.summary import POOLED
from recsys.store.runs import Run, stage_folder
from recsys.store.tables import Table
from recsys.store.workspace import Workspace

_NOT_BUILT_IN = ("python", "lists", "personalize")
_MOST_NAMED = 5


def run_changes(old: Manifest, new: Manifest) -> dict[str, list[str]]:
    """Give lines that say what changed, under the headings Data, Study and Code."""
    before, after = (options_of(one) | {"models": models_of(one)} for one in (old, new))
    return {
        "Data": [*_data_changes(old, new)],
        "Study": [*_differences(before, after)],
        "Code": [*_source_changes(old, new)],
    }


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


def _data_changes(old: Manifest, new: Manifest) -> Iterator[str]:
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


def _source_changes(old: Manifest, new: Manifest) -> Iterator[str]:
    before, after = ({"recsys's source": one["code"][:8], **one["versions"]} for one in (old, new))
    yield from _differences(before, after)
    for label in new.get("loaded", ()):
        yield from (f"{label}: {change}" for change in _loaded_changes(old, new, label))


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


def stored_tables(
    workspace: Workspace, manifest: Manifest, stage: str, label: str | None, table: str
) -> dict[str, Table]:
    """Find a stage's table in each context of a run. Its file may have been cleaned away."""
    return {
        one["context"]: Table(stage_folder(workspace, one) / f"{table}.parquet")
        for one in manifest["stages"]
        if (one["name"], one["model"]) == (stage, label)
    }


def stored_values(
    workspace: Workspace, manifest: Manifest, label: str, metric: str, contexts: Collection[str]
) -> UserValues:
    """Read a model's value for each user, in those contexts that have not been cleaned away."""
    values = {}
    for name, table in stored_tables(workspace, manifest, "measure", label, TOP).items():
        if name in contexts:
            with suppress(OSError, ValueError, KeyError):
                values[name] = user_values(table, metric)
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
        before = before if manifest.get("trial") else manifest
    return pd.DataFrame(rows[-last:])


def _row(run: Run, old: Manifest | None, new: Manifest, label: str) -> dict[str, object]:
    metric = new["study"]["metric"]
    picked = {"model": label, "metric": metric, "layout": TOP, "segment": EVERYONE}
    found = metrics_of([run], context=POOLED, **picked)
    return {
        "run": run.id + " (trial)" * new.get("trial", False),
        "metric": metric,
        "value": found.value.iloc[0] if len(found) else "failed",
        "what changed": ("; ".join(_changed(old, new, label)) or "nothing") if old else "",
    }


def _changed(old: Manifest, new: Manifest, label: str) -> Iterator[str]:
    """Say what changed in one model's options and code, and then in what it was judged on."""
    yield from _differences(*(_without_folders(models_of(one)[label]) for one in (old, new)))
    yield from _code_changes(old, new, label)
    yield from _member_changes(old, new, label)
    if changed := protocol_changes(old, new):
        yield f"not comparable, as {' and '.join(changed)} changed"
    elif list(old["contexts"]) != list(new["contexts"]):
        yield "other dates"
    elif old["contexts"] != new["contexts"] or old.get("fingerprints") != new.get("fingerprints"):
        yield "the data"


def loaded_by(reads: Iterable[dict[str, str]]) -> dict[str, dict[str, str]]:
    """Sum up a model's `reads` for the manifest, in a form that does not depend on the folder."""
    states = {name: state for some in reads for name, state in sorted(some.items())}
    files = {PurePath(name): one for name, one in states.items() if PurePath(name).is_absolute()}
    folder = os.path.commonpath([file.parent for file in files]) if files else ""
    packages = {
        PurePath(name).name: state.rpartition(" ")[0]
        for name, state in states.items()
        if name.startswith("package:")
    }
    return {
        "files": {file.relative_to(folder).as_posix(): state for file, state in files.items()},
        "packages": {name: version for name, version in packages.items() if version},
    }


def with_params_from(old: Manifest, new: Manifest, key: bytes) -> Manifest:
    """Return the old manifest, with the params that it withheld and that the new one shows."""
    return old | {"study": with_known_params(old["study"], new["study"], key)}


def version_changes(old: Manifest, new: Manifest, label: str) -> list[str]:
    """Say what is known to differ between two runs' models of that label."""
    changes = [*_own_changes(old, new, label), *_member_changes(old, new, label)]
    if (more := len(changes) - _MOST_NAMED) > 0:
        return [*changes[:_MOST_NAMED], f"{more:,} more"]
    return changes


def _own_changes(old: Manifest, new: Manifest, label: str) -> Iterator[str]:
    before, after = (_without_folders(models_of(one)[label]) for one in (old, new))
    for name in before | after:
        reordered = name == "cases" and [*before.get(name, ())] != [*after.get(name, ())]
        if before.get(name) != after.get(name) or reordered:
            yield f"its option {name} changed"
    yield from _code_changes(old, new, label)


def _member_changes(old: Manifest, new: Manifest, label: str) -> Iterator[str]:
    """Name the members that have changed, beyond what is said of the model itself."""
    said = {*_code_changes(old, new, label)}
    for member in labels_used(label, models_of(new))[1:]:
        changes = _own_changes(old, new, member) if member in models_of(old) else ()
        yield from (f"in its member {member}, {one}" for one in changes if one not in said)


def _code_changes(old: Manifest, new: Manifest, label: str) -> Iterator[str]:
    """Say what changed in a model's own files or, if it is built in, in recsys."""
    yield from _loaded_changes(old, new, label)
    if models_of(new)[label]["name"] in _NOT_BUILT_IN:
        if "loaded" not in old:
            yield "its files were not recorded then"
    elif (old["code"], old["versions"]) != (new["code"], new["versions"]):
        yield "recsys or its libraries changed"


def _loaded_changes(old: Manifest, new: Manifest, label: str) -> Iterator[str]:
    """Name the model's own files and packages that differ, if both runs recorded them."""
    before, after = (one.get("loaded", {}).get(label) for one in (old, new))
    if before is None or after is None:
        return
    gone = _only_in(before["files"], after["files"])
    come = _only_in(after["files"], before["files"])
    for name, path in (gone | come).items():
        how = "is gone" if name not in come else "changed" if name in gone else "is new"
        yield f"{path} {how}"
    for name, version in after["packages"].items():
        if (was := before["packages"].get(name, version)) != version:
            yield f"{name} went from {was} to {version}"


def _only_in(files: dict[str, str], others: dict[str, str]) -> dict[str, str]:
    """Map file names to paths, for the files whose name and content are not among the others."""
    known = {(PurePath(path).name, state) for path, state in others.items()}
    named = ((PurePath(path).name, path, state) for path, state in files.items())
    return {name: path for name, path, state in named if (name, state) not in known}


def _without_folders(option: Any) -> Any:
    """Cut each absolute path to its last part, as a folder that moves changes no model."""
    if isinstance(option, dict):
        return {name: _without_folders(one) for name, one in option.items()}
    if isinstance(option, list):
        return [*map(_without_folders, option)]
    is_path = isinstance(option, str) and PurePath(option).is_absolute()
    return PurePath(option).name if is_path else option
