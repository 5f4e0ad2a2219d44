"""A model's version is its options, and the files and code that it read in a run."""

import os
from collections.abc import Iterable, Iterator
from pathlib import PurePath
from typing import Any

from recsys.config.redaction import with_known_params
from recsys.history.earlier import models_of
from recsys.history.logs import Manifest

_NOT_BUILT_IN = ("python", "lists", "personalize")
_MOST_NAMED = 5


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
    before, after = (without_folders(models_of(one)[label]) for one in (old, new))
    options = [name for name in before | after if before.get(name) != after.get(name)]
    changes = [f"its option {name} changed" for name in options]
    changes += code_changes(old, new, label)
    if (more := len(changes) - _MOST_NAMED) > 0:
        return [*changes[:_MOST_NAMED], f"{more:,} more"]
    return changes


def code_changes(old: Manifest, new: Manifest, label: str) -> Iterator[str]:
    yield from loaded_changes(old, new, label)
    if models_of(new)[label]["name"] in _NOT_BUILT_IN:
        if "loaded" not in old:
            yield "its files were not recorded then"
    elif (old["code"], old["versions"]) != (new["code"], new["versions"]):
        yield "recsys or its libraries changed"


def loaded_changes(old: Manifest, new: Manifest, label: str) -> Iterator[str]:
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


def without_folders(option: Any) -> Any:
    """Cut each absolute path to its last part, as a folder that moves changes no model."""
    if isinstance(option, dict):
        return {name: without_folders(one) for name, one in option.items()}
    if isinstance(option, list):
        return [*map(without_folders, option)]
    is_path = isinstance(option, str) and PurePath(option).is_absolute()
    return PurePath(option).name if is_path else option
