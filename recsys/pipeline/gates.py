"""Checking a run's gates, against the clock and the earlier runs."""

from recsys.history.earlier import earlier_metrics
from recsys.metrics.measure import EVERYONE
from recsys.pipeline.comparison import Comparison
from recsys.pipeline.job import Job
from recsys.pipeline.reading import Ingestion
from recsys.pipeline.result import Result
from recsys.store.tables import Table
from recsys.study import Study
from recsys.verdicts.gates import FAILED, Gates, Night, check_gates

_HISTORY_RUNS = 120


class GateChecks(Result):
    gates: Table
    failed: list[str]
    """The reason of each check that failed."""


def judge_gates(
    job: Job, study: Study, ingestion: Ingestion, comparison: Comparison
) -> GateChecks | None:
    if not study.gates.in_use or not job.workspace:
        return None
    heading, only = (
        study.heading(job.run_id, job.workspace),
        {"segment": EVERYONE, "metric": study.metric},
    )
    night = Night(
        comparison.question,
        study.gates.watched(study.models, str(study.baseline)),
        comparison.metrics.frame(),
        comparison.comparisons.frame(),
        earlier_metrics(job.workspace, heading, _HISTORY_RUNS, **only),
        age=job.now - ingestion.last_event if ingestion.timed else None,
    )
    return job.run(gates, study.gates, night)


def gates(options: Gates, night: Night) -> GateChecks:
    table = check_gates(options, night)
    return GateChecks(gates=Table(table), failed=list(table.reason[table.status == FAILED]))
