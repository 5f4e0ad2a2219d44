"""A run as short Markdown, for a pull request's comment or a job's summary."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from recsys.errors import InputError, RecsysError
from recsys.store.runs import Run

MOST_CHECKS = 20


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
        for run in runs:
            path.write_text(summary_of(run), encoding="utf-8")


def summary_of(run: Run) -> str:
    from recsys.history.earlier import study_of
    from recsys.report.leaderboard import with_verdicts
    from tasks import markdown

    manifest = run.manifest()
    study, results = study_of(manifest), (run.frame("metrics"), run.frame("comparisons"))
    board = with_verdicts(*results, study.metric, study.baseline, study.own_metrics)
    failures = [stage["notes"][0] for stage in manifest["stages"] if stage["status"] == "failed"]
    blocks = [
        " ".join(map(markdown.text, manifest["sentences"])),
        markdown.table(board, len(board)),
    ]
    blocks += map(markdown.text, dict.fromkeys(failures))
    if run.file("gates").exists():
        gates = run.frame("gates").sort_values(
            "status", key=lambda one: one != "failed", kind="stable"
        )
        outcome = "**A gate failed.**" if manifest["failed_gates"] else "**No gate failed.**"
        blocks.insert(0, outcome)
        blocks.append(markdown.table(gates[["gate", "status", "reason"]], MOST_CHECKS))
    return markdown.page(study.title or "Is it worth shipping?", *blocks) + "\n"
