"""Drawing the report, and writing the run's folder: its tables, its manifest and its report."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import pandas as pd

from recsys.history.earlier import protocol
from recsys.history.logs import Manifest
from recsys.history.versions import loaded_by
from recsys.pipeline import progress
from recsys.pipeline.analysis import Analysis
from recsys.pipeline.comparison import Comparison
from recsys.pipeline.evaluation import Evaluated
from recsys.pipeline.gates import GateChecks
from recsys.pipeline.identity import reading_of
from recsys.pipeline.job import Job
from recsys.pipeline.personalize import Delivered
from recsys.pipeline.planning import Planned
from recsys.pipeline.reading import Reading
from recsys.pipeline.result import Result
from recsys.pipeline.tuning import Tuning
from recsys.report.findings import Findings
from recsys.report.leaderboard import fitted
from recsys.report.nights import earlier_nights
from recsys.report.page import draw, page
from recsys.splits.split import Choice
from recsys.store import runs
from recsys.store.keys import code_digest, digest, versions
from recsys.store.tables import Table

BOARD_WIDTH = 80
_PICTURED = {"contexts": slice(1), "variety": slice(1), "long_tail": slice(1, 2)}
"""Which of each section's charts sum a run up."""


@dataclass(frozen=True, eq=False)
class Judged:
    """A job that has its verdict, with the results that led there."""

    job: Job
    reading: Reading
    planned: Planned
    tuning: Tuning
    evaluated: Evaluated
    comparison: Comparison
    gates: GateChecks | None
    heading: Manifest


class Report(Result):
    sections: Table
    pictures: dict[str, str]
    """SVG, by its title."""


def describe(job: Job, reading: Reading, planned: Planned, evaluated: Evaluated) -> Manifest:
    """The part of the manifest by which a run is set against others."""
    assert job.workspace is not None
    heading, name = planned.study.heading(job.run_id, job.workspace), reading.log_id
    how = reading_of(job.workspace, name, heading["study"]["source"], reading.same_events)
    heading["log"] = {"name": name, "reading": how}
    fits = [one.stage for one in evaluated.lists if one.stage]
    return heading | {
        "protocol": digest(protocol(heading)),
        "contexts": {str(one.context): one.sizes for one in evaluated.truths},
        "fingerprints": {context.name: context.digest for context in planned.contexts},
        "versions": versions(),
        "code": code_digest(),
        "loaded": {
            label: loaded_by(stage.reads for stage in fits if stage.model == label)
            for label in evaluated.models
        },
    }


def gather(judged: Judged, analysis: Analysis, deliveries: list[Delivered]) -> Findings:
    job, reading, planned = judged.job, judged.reading, judged.planned
    nights = pd.DataFrame()
    if planned.dated and job.workspace:
        nights = earlier_nights(job.workspace, judged.heading, planned.study)
    return Findings(
        study=planned.study,
        ingestion=reading.ingestion,
        likes=reading.likes,
        validation=reading.validation,
        plan=planned.plan.model_copy(update={"choices": {}}),
        tuned=judged.tuning.choices,
        deliveries=deliveries,
        evaluated=judged.evaluated,
        comparison=judged.comparison,
        analysis=analysis,
        failures=job.failures,
        nights=nights,
        caveats=judged.gates.caveats if judged.gates else [],
    )


def draw_report(found: Findings) -> Report:
    drawn = draw(found)
    pictured = (one for name, some in _PICTURED.items() for one in drawn.figures[name][some])
    return Report(sections=Table(drawn.sections), pictures={one.title: one.svg for one in pictured})


def publish(judged: Judged, found: Findings) -> runs.Run:
    job = judged.job
    assert job.workspace is not None
    # The answer comes first, as the report takes seconds to draw.
    progress.say("", *found.comparison.sentences, *found.caveats)
    if len(shown := board(found)):
        progress.show(shown)
    manifest, html = compose(judged, found)
    alias = partial(runs.alias_of, run_id=job.run_id, key=job.workspace.secret)
    tables = {name: _unnamed(one, alias) for name, one in tables_of(found, judged.gates).items()}
    return runs.publish(job.workspace, manifest, tables, html)


def compose(judged: Judged, found: Findings) -> tuple[Manifest, str]:
    """The manifest, which lists the stage that draws the report, and the report."""
    sections = judged.job.run(draw_report, found).sections.frame()
    manifest = judged.heading | _manifest(judged, found)
    checks = judged.gates.gates.frame() if judged.gates else pd.DataFrame()
    return manifest, page(found, sections, manifest, checks, judged.reading.notes)


def board(found: Findings) -> pd.DataFrame:
    return fitted(found.comparison.leaderboard(), BOARD_WIDTH)


def tables_of(found: Findings, gates: GateChecks | None) -> dict[str, pd.DataFrame]:
    """These are copied into the run's folder, where they outlive `recsys clean`."""
    kept = filter(None, [found.validation, found.comparison, gates, *vars(found.analysis).values()])
    tables = {name: table.frame() for result in kept for name, table in result.tables.items()}
    if found.deliveries:
        tables["service_metrics"] = found.service_metrics
    return tables


def _unnamed(table: pd.DataFrame, alias: Callable[[str], str]) -> pd.DataFrame:
    if "user_id" not in table:
        return table
    return table.assign(user_id=table.user_id.map(alias)).rename(columns={"user_id": "user_alias"})


def _manifest(judged: Judged, found: Findings) -> Manifest:
    job, gates, choices = judged.job, judged.gates, judged.planned.plan.choices
    likes, stored = found.likes, found.ingestion.stage
    standings = gates.standings if gates else {}
    if likes.like_above is not None:
        choices = {"like_above": Choice(value=likes.like_above, reason=likes.why)} | choices
    return {
        "seconds": round((time.time_ns() - job.now) / 1e9, 3),
        "headline": found.comparison.headline.model_dump(mode="json"),
        "sentences": found.comparison.sentences,
        "failed_gates": gates.failed if gates else [],
        "gate_caveats": found.caveats,
        "standings": {label: one.model_dump() for label, one in standings.items()},
        "choices": {name: choice.model_dump() for name, choice in choices.items()},
        "peak_memory": found.evaluated.peak_memory,
        "inputs": stored.reads if stored else {},
        "counts": found.ingestion.counts,
        "notes": job.notes,
        "stages": [runs.stage_entry(stage) for stage in job.stages],
    }
