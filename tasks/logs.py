"""Sending what the library says during a flow run to that run's log."""

import logging
from contextlib import suppress

from prefect.exceptions import MissingContextError
from prefect.logging import get_run_logger

from recsys.pipeline.progress import logger


class _ToPrefect(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        with suppress(MissingContextError):
            if text := record.getMessage():
                get_run_logger().info("%s", text)


def forward_to_prefect() -> None:
    logger.addHandler(_ToPrefect(logging.INFO))
    logger.setLevel(logging.DEBUG)
    logger.propagate = False
