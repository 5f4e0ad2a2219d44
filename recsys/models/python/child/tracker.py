"""This module notes the code that a process loads, and where it looks, at the moment it does.

A note holds a fingerprint: a text that changes when a file, a package or an interpreter does. The
model's process takes one as it loads the thing, and the cache takes another later.
"""

from __future__ import annotations

import hashlib
import json
import os
import re
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress
from importlib.machinery import SourceFileLoader
from pathlib import Path
from typing import Any

MODULE_SUFFIXES = (".py", ".pyc", ".so")
_PACKAGE = re.compile(r".*/(?:site|dist)-packages/[^/]+")
_KNOWN = (f"{Path(os.__file__).parent}/", f"{Path(__file__).parents[3]}/")
"""The standard library is part of the interpreter, and our own code is in every key."""

notes: list[tuple[str, str, Any]] = []
"""Each note is a kind, a subject and a state. Notes stay here until they have a file."""
_file: str | None = None
_seen: set[tuple[str, str]] = set()
_noting = threading.local()
_cached_code = SourceFileLoader.get_code


def absolute(path: str | os.PathLike[str]) -> str:
    return os.path.abspath(path)  # noqa: PTH100  (a link may come to point elsewhere)


def digest(value: Any) -> str:
    content = value if isinstance(value, bytes) else json.dumps(value).encode()
    return hashlib.sha256(content).hexdigest()[:32]


def of_file(path: str | Path) -> str:
    try:
        return digest(Path(path).read_bytes())
    except OSError:
        return ""


def of_package(path: str) -> str:
    """Return the version, and a digest of each file's size and time, so that a patch counts."""
    folder, name = os.path.split(path)
    release = re.compile(rf"{re.escape(name.removesuffix('.py'))}-(.+)\.dist-info", re.IGNORECASE)
    versions = [found[1] for one in _entries(folder) if (found := release.fullmatch(one.name))]
    return " ".join([*versions, digest(list(_stamps(path)))])


def of_site(folder: str) -> str:
    """Digest what a folder of packages takes from elsewhere: path files and editable packages."""
    links = [*Path(folder).glob("*.pth"), *Path(folder).glob("*.dist-info/direct_url.json")]
    return digest([(str(link), of_file(link)) for link in sorted(links)])


def of_interpreter(path: str) -> str:
    settings = of_file(Path(path).parent.parent / "pyvenv.cfg")
    return digest([path, settings, *_stamps(os.path.realpath(path))])


def modules_in(folder: str) -> list[str]:
    """List the entries of a folder that an import could find."""
    return [
        f"{one.name}.package" if Path(one, "__init__.py").is_file() else one.name
        for one in _entries(folder)
        if one.name.endswith(MODULE_SUFFIXES) or (one.name.isidentifier() and one.is_dir())
    ]


def _stamps(path: str) -> Iterator[tuple[str, int, int]]:
    for one in _entries(path):
        if not one.is_dir(follow_symlinks=False):
            yield from _stamp(one.path)
        elif one.name not in ("__pycache__", "tests", "include"):
            yield from _stamps(one.path)
    if not Path(path).is_dir():
        yield from _stamp(path)


def _stamp(path: str) -> Iterator[tuple[str, int, int]]:
    with suppress(OSError):
        found = os.stat(path)  # noqa: PTH116  (a Path for each file would take longer than this)
        yield path, found.st_size, found.st_mtime_ns


def _entries(folder: str) -> list[os.DirEntry[str]]:
    try:
        return sorted(os.scandir(folder), key=lambda one: one.name)
    except OSError:
        return []


def start(file: str | None = None) -> None:
    """Note what is already loaded, and from now on all that is imported or compiled."""
    write_to(file)
    for name, module in list(sys.modules.items()):
        _Lookups.find_spec(name.partition(".")[0])
        _loading(getattr(module, "__file__", None))
    for folder in sys.path:
        if file is None and folder.endswith(("site-packages", "dist-packages")):
            _note("site", folder, of_site(folder))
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
                _note("folder", absolute(folder), modules_in(absolute(folder)))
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
        if path.endswith(MODULE_SUFFIXES) or path in sys.path:
            if arguments[2] & os.O_TRUNC:
                _seen.add(("written", absolute(path)))
            else:
                _loading(path)
    elif event in ("import", "compile"):
        _loading(arguments[1])
    elif event == "ctypes.dlopen":
        _loading(arguments[0])


def _loading(path: Any) -> None:
    if not isinstance(path, (str, os.PathLike)) or getattr(_noting, "busy", False):
        return
    _noting.busy, path = True, absolute(path)
    try:
        if package := _PACKAGE.match(path.replace("/__pycache__", "")):
            # A package of one file is opened under the name of its bytecode.
            top = re.sub(r"\.[^./]+(\.opt-\d)?\.pyc$", ".py", package[0])
            if _is_new("package", top):
                _note("package", top, of_package(top))
        elif _is_own(path) and ("written", path) not in _seen and (state := of_file(path)):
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
