"""What a run says while it works. The terminal, or Prefect's log, listens to the logger."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager

import pandas as pd

logger = logging.getLogger("recsys")


def say(*sentences: str) -> None:
    for sentence in sentences:
        logger.info("%s", sentence)


def show(table: pd.DataFrame) -> None:
    logger.info("%s", table.to_string(index=False), extra={"table": table})


@contextmanager
def working(name: str, context: str | None = None, model: str | None = None) -> Iterator[None]:
    label = " ".join(filter(None, [name, model, context and f"at {context}"]))
    start = time.perf_counter()
    logger.debug("%s", label, extra={"started": label})
    try:
        yield
    finally:
        logger.debug("%s", label, extra={"ended": label, "seconds": time.perf_counter() - start})
