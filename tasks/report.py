"""Write the run's folder: its tables, its manifest and its report."""

import time
from base64 import b64encode
from typing import Any, cast

import pandas as pd
from prefect.states import Completed, State

from recsys.report.figures import Figure
from recsys.report.findings import Findings
from recsys.report.leaderboard import fitted, with_verdicts
from recsys.report.nights import earlier_nights
from recsys.report.page import draw, page
from recsys.store import runs
from recsys.store.keys import code_digest, versions
from recsys.store.stages import Output, Stage
from tasks import markdown, progress
from tasks.links import report_url
from tasks.results import Results
from tasks.stage import Job, leave_artifact, run_stage, stage_task

BOARD_WIDTH = 80
_KEPT = (
    *("validate", "compare", "gates", "archetypes", "personas"),
    *("long_tail", "online", "imitation"),
)
"""Stages whose tables are copied into the run's folder, where they outlive `recsys clean`."""
_PICTURED = {"contexts": slice(1), "variety": slice(1), "long_tail": slice(1, 2)}
"""Which of each section's charts the artifact shows."""


@stage_task("write the report")
def report(job: Job, results: Results) -> State[runs.Run]:
    found, tables = _findings(job, results), _tables(results)
    board = _board(job, tables)

    def compute() -> Output:
        drawn = draw(found)
        blocks = [*map(markdown.text, found.facts("compare")["sentences"])]
        blocks += [markdown.table(board, len(board))] if len(board) else []
        blocks += [
            _picture(one) for name, some in _PICTURED.items() for one in drawn.figures[name][some]
        ]
        return Output({"sections": drawn.sections}, markdown.page("The answer", *blocks))

    state = run_stage(job, "report", "report", found.digest, compute)
    sections = results.add(cast(Stage, state.data)).frame("sections")
    manifest = _manifest(job, results)
    run = runs.publish(job.workspace, manifest, tables, page(found, sections, manifest))
    _announce(run, board, manifest["sentences"])
    return Completed(name=state.name, data=run)


def _findings(job: Job, results: Results) -> Findings:
    dated = all(context.cut.pivot is not None for context in results.contexts)
    tonight = [context.name for context in results.contexts]
    nights = earlier_nights(job.workspace, job.run_id, job.study, tonight) if dated else None
    return Findings(job.study, [*results.stages], pd.DataFrame() if nights is None else nights)


def _tables(results: Results) -> dict[str, pd.DataFrame]:
    kept = (stage for name in _KEPT for stage in results.named(name))
    tables = {name: stage.frame(name) for stage in kept for name in stage.files}
    if own := [stage.frame("service_metrics") for stage in results.named("personalize")]:
        tables["service_metrics"] = pd.concat(own)
    return tables


def _board(job: Job, tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
    study = job.study
    board = with_verdicts(tables["metrics"], tables["comparisons"], study.metric, study.baseline)
    return fitted(board, BOARD_WIDTH)


def _picture(figure: Figure) -> str:
    title, image = markdown.text(figure.title), b64encode(figure.svg.encode()).decode()
    return f"#### {title}\n\n![{title}](data:image/svg+xml;base64,{image})"


def _announce(run: runs.Run, board: pd.DataFrame, sentences: list[str]) -> None:
    url = report_url(run)
    link = f"[Open the report]({url})" if url else markdown.text(run.report)
    leave_artifact(markdown.page("Report", link), "report", "link")
    progress.say("", *sentences)
    if len(board):
        progress.show(board)
    if url:
        progress.say(f"Served at: {url}")
    progress.say(f"Report: {run.report}")


def _manifest(job: Job, results: Results) -> dict[str, Any]:
    (compared,), log = results.named("compare"), results.log.ingested.facts
    return {
        **job.study.heading(job.run_id),
        "seconds": round((time.time_ns() - job.now) / 1e9, 3),
        "headline": compared.facts["headline"],
        "sentences": compared.facts["sentences"],
        "failed_gates": [why for one in results.named("gates") for why in one.facts["failed"]],
        "choices": {name: choice.model_dump() for name, choice in results.choices.items()},
        "contexts": {stage.context: stage.facts for stage in results.named("split")},
        "versions": versions(),
        "code": code_digest(),
        "inputs": log["inputs"],
        "counts": log["counts"],
        "notes": results.notes,
        "stages": [runs.stage_entry(stage) for stage in results.stages],
    }
