"""A run is published as a folder with its tables, its manifest and its report."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import pandas as pd

from recsys.history.changes import loaded_by
from recsys.history.logs import Manifest
from recsys.history.protocol import protocol
from recsys.pipeline import progress
from recsys.pipeline.job import Job
from recsys.pipeline.log_matching import reading_of
from recsys.pipeline.stages.analyses import Analysis
from recsys.pipeline.stages.backtest import Backtest
from recsys.pipeline.stages.compare import Comparison
from recsys.pipeline.stages.gates import GateChecks
from recsys.pipeline.stages.personalize import PersonalizeLists
from recsys.pipeline.stages.plan import PlannedStudy
from recsys.pipeline.stages.read import PreparedLog
from recsys.pipeline.stages.report import draw_report, short_leaderboard
from recsys.pipeline.stages.tune import BestValues
from recsys.report.findings import Findings, earlier_nights
from recsys.report.page import page
from recsys.splits.split import Choice
from recsys.store import runs
from recsys.store.keys import code_digest, digest, versions


@dataclass(frozen=True, eq=False)
class StudyResults:
    """These are the results of all the stages of a study, up to its verdict and its gates."""

    job: Job
    reading: PreparedLog
    planned: PlannedStudy
    searches: list[BestValues]
    deliveries: list[PersonalizeLists]
    backtest: Backtest
    comparison: Comparison
    analysis: Callable[[], Analysis]
    """In a flow the analyses are done. In the library, calling this computes them."""
    gates: GateChecks | None
    heading: Manifest
    """This is the start of the manifest: see `manifest_heading`."""


def manifest_heading(
    job: Job, reading: PreparedLog, planned: PlannedStudy, backtest: Backtest
) -> Manifest:
    """Write the part of the manifest by which a run is compared with other runs."""
    if not (job.workspace and reading.same_events):
        return {"id": job.run_id, "versions": versions()}
    heading, name = planned.study.heading(job.run_id, job.workspace), reading.log_id
    how = reading_of(job.workspace, name, heading["study"]["source"], reading.same_events)
    heading["log"] = {"name": name, "reading": how}
    fits = [one.record for one in backtest.lists if one.record]
    return heading | {
        "protocol": digest(protocol(heading)),
        "contexts": {str(one.context): one.sizes for one in backtest.truths},
        "fingerprints": {context.name: context.digest for context in planned.contexts},
        "versions": versions(),
        "code": code_digest(),
        "loaded": {
            label: loaded_by(stage.reads for stage in fits if stage.model == label)
            for label in backtest.models
        },
    }


def findings_of(results: StudyResults) -> Findings:
    """Gather what the report reads. In the library, this computes the analyses."""
    job, reading, planned = results.job, results.reading, results.planned
    nights = pd.DataFrame()
    if planned.dated and job.workspace:
        nights = earlier_nights(job.workspace, results.heading, planned.study)
    return Findings(
        study=planned.study,
        ingestion=reading.ingestion,
        likes=reading.likes,
        validation=reading.validation,
        plan=planned.plan.model_copy(update={"choices": {}}),
        tuned=results.searches,
        deliveries=results.deliveries,
        backtest=results.backtest,
        comparison=results.comparison,
        analysis=results.analysis(),
        failures=job.failures,
        nights=nights,
        caveats=results.gates.caveats if results.gates else [],
    )


def publish(results: StudyResults) -> runs.Run:
    """Say the verdict, draw the report, and write the run's folder."""
    job, found = results.job, findings_of(results)
    assert job.workspace is not None
    # The answer comes first, as the report takes seconds to draw.
    progress.say("", *found.comparison.sentences, *found.caveats)
    if len(board := short_leaderboard(found)):
        progress.show(board)
    manifest, html = manifest_and_report(results, found)
    alias = partial(runs.alias_of, run_id=job.run_id, key=job.workspace.secret)
    tables = {
        name: _with_aliases(one, alias) for name, one in tables_of(found, results.gates).items()
    }
    return runs.publish(job.workspace, manifest, tables, html)


def manifest_and_report(results: StudyResults, found: Findings) -> tuple[Manifest, str]:
    """Draw the report, and give the whole manifest, which lists that stage too, and the HTML."""
    sections = results.job.run(draw_report, found).sections.frame()
    manifest = results.heading | _manifest(results, found)
    checks = results.gates.gates.frame() if results.gates else pd.DataFrame()
    return manifest, page(found, sections, manifest, checks, results.reading.notes)


def tables_of(found: Findings, gates: GateChecks | None) -> dict[str, pd.DataFrame]:
    """Give the tables that are copied into the run's folder, where they outlive `recsys clean`."""
    kept = filter(None, [found.validation, found.comparison, gates, *vars(found.analysis).values()])
    tables = {name: table.frame() for result in kept for name, table in result.tables.items()}
    if found.deliveries:
        tables["service_metrics"] = found.service_metrics
    return tables


def _with_aliases(table: pd.DataFrame, alias: Callable[[str], str]) -> pd.DataFrame:
    if "user_id" not in table:
        return table
    return table.assign(user_id=table.user_id.map(alias)).rename(columns={"user_id": "user_alias"})


def _manifest(results: StudyResults, found: Findings) -> Manifest:
    job, gates, choices = results.job, results.gates, results.planned.plan.choices
    likes, stored = found.likes, found.ingestion.record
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
        "peak_memory": found.backtest.peak_memory,
        "inputs": stored.reads if stored else {},
        "counts": found.ingestion.counts,
        "notes": job.notes,
        "stages": [runs.stage_entry(stage) for stage in job.stages],
    }
