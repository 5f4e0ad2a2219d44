"""What a model's process really loaded decides whether its stored lists can be used again.

Each thing that was loaded has a name and a state. One of the user's own files is named by its
absolute path, and anything else as `kind:subject`:

    {"/srv/my_model.py": "<digest>", "package:/env/site-packages/scipy": "1.14.1 <digest>"}
"""

import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from recsys.models.python.child import tracker

Loaded = dict[str, str]
"""The state of each thing, by its name."""
UNKNOWN = "unknown"
"""A state that `current` never gives, so that the result is not used again."""

_recording: ContextVar[Loaded | None] = ContextVar("loaded", default=None)


@contextmanager
def recording() -> Iterator[Loaded]:
    """Gather what the models that are fitted in the block load, as it was when they loaded it."""
    loaded = Loaded()
    token = _recording.set(loaded)
    try:
        yield loaded
    finally:
        _recording.reset(token)


def record(loaded: Loaded) -> None:
    """Add to the `recording` that is under way, if there is one."""
    if (gathered := _recording.get()) is not None:
        for name, state in loaded.items():
            _add(gathered, name, state)


def current(names: Iterable[str]) -> Loaded:
    """Return the state that each of the named things is in now."""
    return {name: _state(name) for name in names}


def handed_path(interpreter: str | None) -> list[str]:
    """Return where a model looks for modules first. Only our own interpreter gets `sys.path`."""
    named = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    ours = [] if interpreter else [*map(tracker.absolute, sys.path)]
    others = [one for one in map(tracker.absolute, named) if one not in ours]
    return list(dict.fromkeys([*others, *ours]))


def from_notes(notes: Iterable[list[Any]], interpreter: str | None, handed: list[str]) -> Loaded:
    """Sum up the notes of `child.tracker`, from processes that were handed that path."""
    loaded, listings, names = Loaded(), dict[str, list[str]](), set[str]()
    for kind, subject, state in notes:
        if kind == "import":
            names.add(subject)
        elif kind == "folder":
            listings.setdefault(subject, state)
        else:
            _add(loaded, subject if kind == "file" else f"{kind}:{subject}", state)
    # Some libraries import code that they have written to a temporary folder.
    lasting = {one for one, modules in listings.items() if not modules or Path(one).exists()}
    others = sorted(lasting - {*handed})
    search = json.dumps([interpreter, others, " ".join(sorted(names))])
    found = _found([*handed, *others], names, lambda folder: listings.get(folder, []))
    return loaded | {f"imports:{search}": found}


def _add(loaded: Loaded, name: str, state: str) -> None:
    loaded[name] = state if loaded.get(name, state) == state else UNKNOWN


def _state(name: str) -> str:
    kind, _, subject = name.partition(":")
    match kind:
        case "package":
            return tracker.of_package(subject)
        case "site":
            return tracker.of_site(subject)
        case "interpreter":
            return tracker.of_interpreter(subject or sys.executable)
        case "imports":
            interpreter, others, names = json.loads(subject)
            return _found(
                [*handed_path(interpreter), *others], {*names.split()}, tracker.modules_in
            )
        case "working folder":
            return str(Path.cwd())
    return tracker.of_file(name) if Path(name).is_absolute() else ""


def _found(folders: list[str], names: set[str], listing: Callable[[str], list[str]]) -> str:
    """Return a digest that changes when an import of one of the names could lead elsewhere."""
    entries = ((folder, one) for folder in dict.fromkeys(folders) for one in listing(folder))
    return tracker.digest([(folder, one) for folder, one in entries if one.split(".")[0] in names])
