"""What a model's process really loaded, which decides whether its stored lists still hold.

One of the user's own files is named by its absolute path. Anything else is `kind:subject`.
"""

import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from recsys.models.python.child import states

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
    if (gathered := _recording.get()) is not None:
        for name, state in loaded.items():
            _add(gathered, name, state)


def current(names: Iterable[str]) -> Loaded:
    """The state that those things are in now."""
    return {name: _state(name) for name in names}


def handed_path(interpreter: str | None) -> list[str]:
    """Where a model looks for modules first. Only our own interpreter is told of `sys.path`."""
    named = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    ours = [] if interpreter else [*map(states.absolute, sys.path)]
    others = [one for one in map(states.absolute, named) if one not in ours]
    return list(dict.fromkeys([*others, *ours]))


def from_notes(notes: Iterable[list[Any]], interpreter: str | None, handed: list[str]) -> Loaded:
    """Sum up the notes of `child.watch`, from processes that were handed that path."""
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
            return states.of_package(subject)
        case "site":
            return states.of_site(subject)
        case "interpreter":
            return states.of_interpreter(subject or sys.executable)
        case "imports":
            interpreter, others, names = json.loads(subject)
            return _found([*handed_path(interpreter), *others], {*names.split()}, states.modules_in)
        case "working folder":
            return str(Path.cwd())
    return states.of_file(name) if Path(name).is_absolute() else ""


def _found(folders: list[str], names: set[str], listing: Callable[[str], list[str]]) -> str:
    """It changes when an import of one of those names could lead somewhere else."""
    entries = ((folder, one) for folder in dict.fromkeys(folders) for one in listing(folder))
    return states.digest([(folder, one) for folder, one in entries if one.split(".")[0] in names])
