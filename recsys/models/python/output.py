"""What a model prints, passed on to the user."""

import logging
import os
import selectors
import sys
from collections.abc import Callable

from recsys.text import printable

Mask = Callable[[str], str]
_logger = logging.getLogger("recsys")
_PATIENCE_SECONDS, _LONGEST = 1.0, 65_536


def relay(pipe: int, speaker: str, mask: Mask) -> None:
    """Until the pipe's end. A line with no end is passed on after a pause."""
    pending = b""
    with os.fdopen(pipe, "rb", buffering=0) as file, selectors.DefaultSelector() as selector:
        selector.register(file, selectors.EVENT_READ)
        while True:
            if not selector.select(_PATIENCE_SECONDS) or len(pending) > _LONGEST:
                whole, pending = pending, b""
            elif chunk := file.read(_LONGEST):
                whole, _, pending = (pending + chunk).rpartition(b"\n")
            else:
                return _say(pending, speaker, mask)
            _say(whole, speaker, mask)


def _say(output: bytes, speaker: str, mask: Mask) -> None:
    """Of a progress bar that redraws its line, only the last state is kept."""
    lines = mask(output.decode(errors="replace")).split("\n")
    shown = [line.rstrip().rpartition("\r")[2] for line in lines]
    if not (text := "\n".join(f"{speaker}: {printable(line)}" for line in shown if line)):
        return
    if _logger.isEnabledFor(logging.INFO) and _logger.hasHandlers():
        _logger.info("%s", text)
    else:
        print(text, file=sys.stderr)
