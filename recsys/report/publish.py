"""A run is published as a folder with its tables, its manifest and its report."""

import time
from collections.abc import Callable
from functools import partial

import pandas as pd

from recsys.history.logs import Manifest
from recsys.pipeline.order import StudyResults
from recsys.pipeline.stages.gates import GateChecks
from recsys.report.brief import say_answer
from recsys.report.charts import NO_CHARTS, can_draw
from recsys.report.findings import Findings, findings_of
from recsys.report.page import draw_report, page
from recsys.splits.split import Choice
from recsys.store import runs


def publish(results: StudyResults) -> runs.Run:
    """Say the verdict, draw the report, and write the run's folder."""
    job, found = results.job, findings_of(results)
    assert job.workspace is not None
    # The answer comes first, as the report takes seconds to draw.
    say_answer(found, results.gates, job.workspace.runs / job.run_id / runs.REPORT)
    manifest, html = manifest_and_report(results, found)
    alias = partial(runs.alias_of, run_id=job.run_id, key=job.workspace.secret)
    tables = {
        name: _with_aliases(one, alias) for name, one in tables_of(found, results.gates).items()
    }
    return runs.publish(job.workspace, manifest, tables, html)


def manifest_and_report(results: StudyResults, found: Findings) -> tuple[Manifest, str]:
    """Draw the report, and give the whole manifest, which lists that stage too, and the HTML."""
    if not can_draw():
        results.job.say(NO_CHARTS)
    sections = results.job.run(draw_report, found, can_draw()).sections.frame()
    manifest = _manifest(results, found)
    checks = results.gates.gates.frame() if results.gates else pd.DataFrame()
    return manifest, page(found, sections, manifest, checks, results.prepared.notes)


def tables_of(found: Findings, gates: GateChecks | None) -> dict[str, pd.DataFrame]:
    """Give the tables that are copied into the run's folder, where they outlive `recsys clean`."""
    others = *vars(found.ab_tests).values(), *vars(found.analysis).values()
    kept = filter(None, [found.validation, found.comparison, gates, *others])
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
    return results.heading | {
        "seconds": round((time.time_ns() - job.now) / 1e9, 3),
        "headline": found.comparison.headline.model_dump(mode="json"),
        "sentences": found.answer,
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
