"""Write the run's folder: its tables, its manifest and its report."""

import time
from typing import Any

from recsys.report.leaderboard import leaderboard
from recsys.report.page import render
from recsys.store import runs
from recsys.store.keys import code_digest, versions
from recsys.store.stages import Stage
from tasks import markdown, progress
from tasks.results import Results
from tasks.stage import Job, leave_artifact, stage_task


@stage_task("write the report")
def report(job: Job, results: Results) -> runs.Run:
    with progress.working("report"):
        (compared,) = results.named("compare")
        tables = {name: compared.frame(name) for name in compared.files}
        manifest = _manifest(job, results)
        run = runs.publish(job.workspace, manifest, tables, render(manifest, tables))
    leave_artifact(markdown.page("Report", markdown.text(run.report)), "report")
    progress.show(leaderboard(tables["metrics"], job.study.metric))
    progress.say(f"Report: {run.report}")
    return run


def _manifest(job: Job, results: Results) -> dict[str, Any]:
    splits: list[Stage] = results.named("split")
    return {
        "id": job.run_id,
        "seconds": round((time.time_ns() - job.now) / 1e9, 3),
        "study": job.study.model_dump(mode="json"),
        "choices": {name: choice.model_dump() for name, choice in results.choices.items()},
        "contexts": {stage.context: stage.facts for stage in splits},
        "versions": versions(),
        "code": code_digest(),
        "inputs": results.log.ingested.facts["inputs"],
        "notes": results.notes,
        "stages": [runs.stage_entry(stage) for stage in results.stages],
    }
