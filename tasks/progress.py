"""What a run says while it works: to Prefect's log, and to the logger that the terminal hears."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import pandas as pd
from prefect.exceptions import MissingContextError
from prefect.logging import get_run_logger

logger = logging.getLogger("recsys")


def say(*sentences: str) -> None:
    for sentence in sentences:
        _log(sentence)


def show(table: pd.DataFrame) -> None:
    _log(table.to_string(index=False), table=table)


def _log(text: str, **extra: Any) -> None:
    logger.info("%s", text, extra=extra)
    with suppress(MissingContextError):
        if text:
            get_run_logger().info("%s", text)


@dataclass
class Work:
    label: str
    seconds: float = 0.0
    """Final once the work has ended. Waiting for the cores does not count."""

    def start(self) -> None:
        self.seconds -= time.perf_counter()
        logger.debug("%s", self.label, extra={"started": self.label})

    def stop(self, done: bool) -> None:
        self.seconds += time.perf_counter()
        logger.debug("%s", self.label, extra={"ended": self.label, "seconds": self.seconds * done})


_current: ContextVar[Work | None] = ContextVar("work", default=None)


@contextmanager
def working(name: str, context: str | None = None, model: str | None = None) -> Iterator[Work]:
    work = Work(" ".join(filter(None, [name, model, context and f"at {context}"])))
    token = _current.set(work)
    work.start()
    try:
        yield work
    finally:
        work.stop(done=True)
        _current.reset(token)


@contextmanager
def waiting() -> Iterator[None]:
    """Stop the clock of the work in hand, and take it off the screen."""
    work = _current.get()
    if work:
        work.stop(done=False)
    try:
        yield
    finally:
        if work:
            work.start()
