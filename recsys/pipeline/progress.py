"""A job reports its progress to one logger, which the terminal and Prefect's log listen to."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Literal

import pandas as pd

logger = logging.getLogger("recsys")

Tone = Literal["strong", "plain", "routine", "detail", "hint"]
"""The terminal shows a `detail` only with -v, and a `hint` only without. No log has the hints."""


def say(*sentences: str, tone: Tone = "plain") -> None:
    level = logging.DEBUG if tone == "hint" else logging.INFO
    for sentence in sentences:
        logger.log(level, "%s", sentence, extra={"tone": tone})


def show(table: pd.DataFrame, tone: Tone = "plain") -> None:
    logger.info("%s", table.to_string(index=False), extra={"table": table, "tone": tone})


@dataclass
class Work:
    """A piece of work is shown on the screen, and timed, while it runs."""

    label: str
    seconds: float = 0.0
    """The time is final once the work has ended. Waiting for the cores does not count."""

    def start(self) -> None:
        self.seconds -= time.perf_counter()
        logger.debug("%s", self.label, extra={"started": self.label})

    def stop(self, done: bool) -> None:
        self.seconds += time.perf_counter()
        logger.debug("%s", self.label, extra={"ended": self.label, "seconds": self.seconds * done})


_current: ContextVar[Work | None] = ContextVar("work", default=None)


@contextmanager
def working(label: str) -> Iterator[Work]:
    work = Work(label)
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
