"""References to the log and to contexts, and the decoded ones that neighbouring tasks share."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from recsys.log import Log
from recsys.splits.context import Context
from recsys.splits.split import Cut, Split
from recsys.store.keys import digest
from recsys.store.stages import Stage
from tasks.cores import CORES
from tasks.ingest import stored_log

Value = TypeVar("Value")

_kept: dict[str, tuple[str, Any]] = {}


def shared(slot: str, key: str, load: Callable[[], Value]) -> Value:
    """Each slot keeps its latest value only, which bounds the memory."""
    with CORES:
        if (kept := _kept.get(slot)) is None or kept[0] != key:
            kept = None
            _kept.pop(slot, None)
            kept = _kept[slot] = key, load()
        value: Value = kept[1]
        return value


def release() -> None:
    _kept.clear()


@dataclass(frozen=True)
class LogRef:
    ingested: Stage
    likes: Stage

    @property
    def digest(self) -> str:
        return digest(self.ingested.digest, self.likes.digest)

    def load(self) -> Log:
        return shared("log", self.digest, lambda: stored_log(self.ingested, self.likes))


class ContextRef:
    """A context is rebuilt from tonight's log, and keyed by only what it can see of it."""

    def __init__(self, log: LogRef, split: Split, cut: Cut, repeats: bool, seen: str) -> None:
        self.log, self.split, self.cut, self.repeats = log, split, cut, repeats
        self.name = cut.name
        self.digest = digest(seen, cut, repeats, split.model_dump(exclude=set(split.choosing)))

    def load(self) -> Context:
        def build() -> Context:
            return self.split.context(self.log.load(), self.cut, self.repeats)

        return shared("context", self.digest, build)
