"""`--summary`: a file for a pull request's comment or a job's summary."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from recsys.errors import InputError, RecsysError
from recsys.store.runs import Run


@contextmanager
def summarising(path: Path | None) -> Iterator[list[Run]]:
    """Write the run that the block adds to the list. Any end replaces an earlier summary."""
    runs: list[Run] = []
    if path is None:
        yield runs
        return
    if path.suffix.lower() not in ("", ".md", ".markdown", ".txt"):
        raise InputError(f"--summary writes Markdown over {path}. Name a file that ends in .md.")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("The run did not finish.\n", encoding="utf-8")
    try:
        yield runs
    except RecsysError as error:
        runs += [Run(error.run)] if error.run else []
        raise
    finally:
        if runs:
            from flows.server.verdict import summary_of

            path.write_text(summary_of(runs[0]), encoding="utf-8")
