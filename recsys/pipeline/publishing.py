"""Drawing the report, and writing the run's folder: its tables, its manifest and its report."""

import time
from typing import Any

import pandas as pd

from recsys.pipeline import progress
from recsys.pipeline.analysis import Analysis
from recsys.pipeline.comparison import Comparison
from recsys.pipeline.evaluation import Evaluated
from recsys.pipeline.gates import GateChecks
from recsys.pipeline.job import Job
from recsys.pipeline.personalize import Fetching
from recsys.pipeline.planning import Planned
from recsys.pipeline.reading import Reading
from recsys.pipeline.result import Result
from recsys.pipeline.tuning import Tuning
from recsys.report.findings import Findings
from recsys.report.leaderboard import fitted, with_verdicts
from recsys.report.nights import earlier_nights
from recsys.report.page import draw, page
from recsys.splits.split import Choice
from recsys.store import runs
from recsys.store.keys import code_digest, versions
from recsys.store.tables import Table

BOARD_WIDTH = 80
_PICTURED = {"contexts": slice(1), "variety": slice(1), "long_tail": slice(1, 2)}
"""Which of each section's charts sum a run up."""


class Report(Result):
    sections: Table
    pictures: dict[str, str]
    """SVG, by its title."""


def gather(
    job: Job,
    reading: Reading,
    planned: Planned,
    tuning: Tuning,
    fetching: Fetching,
    evaluated: Evaluated,
    comparison: Comparison,
    analysis: Analysis,
) -> Findings:
    study, nights = planned.study, pd.DataFrame()
    if planned.dated and job.workspace:
        tonight = [context.name for context in planned.contexts]
        nights = earlier_nights(job.workspace, job.run_id, study, tonight)
    return Findings(
        study=study,
        ingestion=reading.ingestion,
        likes=reading.likes,
        validation=reading.validation,
        plan=planned.plan.model_copy(update={"choices": {}}),
        tuned=tuning.choices,
        deliveries=fetching.deliveries,
        evaluated=evaluated,
        comparison=comparison,
        analysis=analysis,
        failures=job.failures,
        nights=nights,
    )


def draw_report(found: Findings) -> Report:
    drawn = draw(found)
    pictured = (one for name, some in _PICTURED.items() for one in drawn.figures[name][some])
    return Report(sections=Table(drawn.sections), pictures={one.title: one.svg for one in pictured})


def publish(
    job: Job, reading: Reading, planned: Planned, found: Findings, gates: GateChecks | None
) -> runs.Run:
    assert job.workspace is not None
    sections = job.run(draw_report, found).sections.frame()
    manifest, tables = _manifest(job, reading, planned, found, gates), _tables(found, gates)
    html = page(found, sections, manifest, tables.get("gates", pd.DataFrame()), reading.notes)
    run = runs.publish(job.workspace, manifest, tables, html)
    progress.say("", *found.comparison.sentences)
    if len(shown := board(found)):
        progress.show(shown)
    return run


def board(found: Findings) -> pd.DataFrame:
    tables = found.metrics, found.comparison.comparisons.frame()
    return fitted(with_verdicts(*tables, found.study.metric, found.study.baseline), BOARD_WIDTH)


def _tables(found: Findings, gates: GateChecks | None) -> dict[str, pd.DataFrame]:
    """These are copied into the run's folder, where they outlive `recsys clean`."""
    kept = filter(None, [found.validation, found.comparison, gates, *vars(found.analysis).values()])
    tables = {name: table.frame() for result in kept for name, table in result.tables.items()}
    if found.deliveries:
        tables["service_metrics"] = found.service_metrics
    return tables


def _manifest(
    job: Job, reading: Reading, planned: Planned, found: Findings, gates: GateChecks | None
) -> dict[str, Any]:
    assert job.workspace is not None
    likes, stored, choices = reading.likes, reading.ingestion.stage, planned.plan.choices
    if likes.like_above is not None:
        choices = {"like_above": Choice(value=likes.like_above, reason=likes.why)} | choices
    return {
        **found.study.heading(job.run_id, job.workspace),
        "seconds": round((time.time_ns() - job.now) / 1e9, 3),
        "headline": found.comparison.headline.model_dump(mode="json"),
        "sentences": found.comparison.sentences,
        "failed_gates": gates.failed if gates else [],
        "choices": {name: choice.model_dump() for name, choice in choices.items()},
        "contexts": found.contexts,
        "peak_memory": found.evaluated.peak_memory,
        "versions": versions(),
        "code": code_digest(),
        "inputs": stored.reads if stored else {},
        "counts": reading.ingestion.counts,
        "notes": job.notes,
        "stages": [runs.stage_entry(stage) for stage in job.stages],
    }
