"""A fingerprint is a text that changes when a file, a package or an interpreter does.

The model's process takes one as it loads the thing, and the cache takes another later.
"""

from __future__ import annotations

import hashlib
import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

MODULE_SUFFIXES = (".py", ".pyc", ".so")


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
