"""This module notes the code that a process loads, and where it looks, at the moment it does."""

from __future__ import annotations

import json
import os
import re
import sys
import threading
from importlib.machinery import SourceFileLoader
from pathlib import Path
from typing import Any

from recsys.models.python.child import fingerprints

_PACKAGE = re.compile(r".*/(?:site|dist)-packages/[^/]+")
_KNOWN = (f"{Path(os.__file__).parent}/", f"{Path(__file__).parents[3]}/")
"""The standard library is part of the interpreter, and our own code is in every key."""

notes: list[tuple[str, str, Any]] = []
"""Each note is a kind, a subject and a state. Notes stay here until they have a file."""
_file: str | None = None
_seen: set[tuple[str, str]] = set()
_noting = threading.local()
_cached_code = SourceFileLoader.get_code


def start(file: str | None = None) -> None:
    """Note what is already loaded, and from now on all that is imported or compiled."""
    write_to(file)
    for name, module in list(sys.modules.items()):
        _Lookups.find_spec(name.partition(".")[0])
        _loading(getattr(module, "__file__", None))
    for folder in sys.path:
        if file is None and folder.endswith(("site-packages", "dist-packages")):
            _note("site", folder, fingerprints.of_site(folder))
    sys.meta_path.insert(0, _Lookups)
    SourceFileLoader.get_code = _fresh_code  # type: ignore[method-assign, assignment]
    sys.addaudithook(_audit)


def write_to(file: str | None) -> None:
    """Add notes to the file that a fit's processes share, and look at every folder afresh."""
    global _file, _seen
    _file, _seen = file, {one for one in _seen if one[0] == "package"}


class _Lookups:
    """This finder only notes each import. One that fails matters too: one day it may succeed."""

    @staticmethod
    def find_spec(name: str, path: Any = None, target: Any = None) -> None:
        folders = sys.path if path is None else [one for one in path if _is_own(f"{one}/")]
        for folder in map(str, folders):
            if _is_new("folder", folder):
                _note(
                    "folder",
                    fingerprints.absolute(folder),
                    fingerprints.modules_in(fingerprints.absolute(folder)),
                )
        if folders and _is_new("import", last := name.rpartition(".")[2]):
            _note("import", last, None)


def _fresh_code(loader: SourceFileLoader, name: str) -> Any:
    """Bytecode is trusted by the second and the size of its source, so a quick edit can be lost."""
    if _is_own(loader.path):
        return loader.source_to_code(loader.get_data(loader.path), loader.path)
    return _cached_code(loader, name)


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "open" and not isinstance(arguments[0], int):
        path = os.fsdecode(arguments[0])
        if path.endswith(fingerprints.MODULE_SUFFIXES) or path in sys.path:
            if arguments[2] & os.O_TRUNC:
                _seen.add(("written", fingerprints.absolute(path)))
            else:
                _loading(path)
    elif event in ("import", "compile"):
        _loading(arguments[1])
    elif event == "ctypes.dlopen":
        _loading(arguments[0])


def _loading(path: Any) -> None:
    if not isinstance(path, (str, os.PathLike)) or getattr(_noting, "busy", False):
        return
    _noting.busy, path = True, fingerprints.absolute(path)
    try:
        if package := _PACKAGE.match(path.replace("/__pycache__", "")):
            # A package of one file is opened under the name of its bytecode.
            top = re.sub(r"\.[^./]+(\.opt-\d)?\.pyc$", ".py", package[0])
            if _is_new("package", top):
                _note("package", top, fingerprints.of_package(top))
        elif (
            _is_own(path)
            and ("written", path) not in _seen
            and (state := fingerprints.of_file(path))
        ):
            _note("file", path, state)
    finally:
        _noting.busy = False


def _is_own(path: str) -> bool:
    return not (_PACKAGE.match(path) or path.startswith(_KNOWN))


def _is_new(kind: str, subject: str) -> bool:
    new = (kind, subject) not in _seen
    _seen.add((kind, subject))
    return new


def _note(kind: str, subject: str, state: Any) -> None:
    if _file is None:
        notes.append((kind, subject, state))
        return
    with Path(_file).open("ab", buffering=0) as file:
        file.write(json.dumps([kind, subject, state]).encode() + b"\n")
