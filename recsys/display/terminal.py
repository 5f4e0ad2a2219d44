"""The commands print through this module. The user's text gets no markup or control codes."""

import logging
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from rich.console import Console
from rich.progress import Progress, SpinnerColumn, TaskID, TextColumn, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

from recsys.text import printable

if TYPE_CHECKING:
    import pandas as pd

LONG_SECONDS = 10.0
ROWS, COLUMNS = 25, 100
"""The answer of a run with the default models fits a screen of this size."""
_STYLES = {"strong": "bold", "routine": "dim", "detail": "dim", "hint": "dim"}
out = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
err = Console(markup=False, emoji=False, highlight=False, soft_wrap=True, stderr=True)


def plain(value: Any) -> str:
    return printable(str(value))


def say(text: str, style: str | None = None) -> None:
    out.print(plain(text), style=style)


def wrapped(text: str, width: int = COLUMNS) -> list[str]:
    """Break a sentence into rows between its words, so that a path or an option stays whole."""
    return textwrap.wrap(text, width, break_long_words=False, break_on_hyphens=False)


def show_table(frame: "pd.DataFrame") -> None:
    table = Table(box=None, header_style="bold", pad_edge=False)
    for name, column in frame.items():
        side: Any = "right" if column.dtype.kind in "iuf" else "left"
        table.add_column(Text(plain(name)), justify=side, overflow="fold")
    for row in frame.astype(object).where(frame.notna(), "").itertuples(index=False):
        table.add_row(*(Text(f"{v:.4f}" if isinstance(v, float) else plain(v)) for v in row))
    (out if out.is_terminal else Console(width=1000)).print(table)


@contextmanager
def progress(verbose: bool = True) -> Iterator[None]:
    """Show what the run says, and the stages that it is working on."""
    columns = SpinnerColumn(), TextColumn("{task.description}", markup=False), TimeElapsedColumn()
    logger = logging.getLogger("recsys")
    with Progress(*columns, console=out, transient=True, disable=not out.is_terminal) as spinners:
        handler = _Listener(spinners, verbose)
        logger.addHandler(handler)
        logger.setLevel(logging.DEBUG)
        logger.propagate = False
        try:
            yield
        finally:
            logger.removeHandler(handler)


class _Listener(logging.Handler):
    def __init__(self, spinners: Progress, verbose: bool) -> None:
        super().__init__()
        self._verbose = verbose
        self._spinners, self._running = spinners, dict[str, TaskID]()

    def emit(self, record: logging.LogRecord) -> None:
        text, extra = record.getMessage(), vars(record)
        if "started" in extra:
            self._running[text] = self._spinners.add_task(plain(text), total=None)
        elif "ended" in extra and text in self._running:
            self._spinners.remove_task(self._running.pop(text))
            if self._verbose and extra["seconds"] >= LONG_SECONDS:
                say(f"  {text}: {extra['seconds']:.0f} s", "dim")
        elif "ended" in extra or extra.get("tone") == ("hint" if self._verbose else "detail"):
            return
        elif "table" in extra:
            out.line()
            show_table(extra["table"])
            out.line()
        else:
            is_prose = out.is_terminal and "\n" not in text
            rows = wrapped(text, min(out.width, COLUMNS)) if is_prose else [text]
            say("\n".join(rows), _STYLES.get(extra.get("tone", "")))
