"""What a model's process really loaded, which decides whether its stored lists still hold."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from recsys.store.files import file_digest

Loaded = dict[str, str]
"""The state of each thing, by its name."""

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
        gathered |= loaded


def current(names: Iterable[str]) -> Loaded:
    """The state that those things are in now."""
    return {name: file_digest(Path(name)) if Path(name).is_file() else "" for name in names}
