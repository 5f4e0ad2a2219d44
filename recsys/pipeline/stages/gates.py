"""The stage `gates` checks a run against its floors, the clock and the earlier runs."""

from functools import cache

from recsys.display import markdown
from recsys.errors import GateError
from recsys.gates.check import Age, GateInputs, caveats, check_gates
from recsys.gates.evidence import Evidence, evidence, last_activity
from recsys.gates.no_drop import GateState
from recsys.gates.options import Gates
from recsys.gates.outcomes import FAILED
from recsys.history.logs import Manifest
from recsys.history.model_history import model_histories
from recsys.log import DAY
from recsys.periods import Span
from recsys.pipeline.stage import ARTIFACT_ROWS, Job, Result, stage
from recsys.pipeline.stages.backtest import Backtest
from recsys.pipeline.stages.compare import Comparison
from recsys.pipeline.stages.plan import PlannedStudy
from recsys.splits.temporal import Temporal, window_counter
from recsys.statistics.matched_pairs import UserValues, user_values
from recsys.store.tables import Table
from recsys.surfaces import surface_named


class GateChecks(Result):
    """The table has a row for each check of each gate."""

    gates: Table
    failed: list[str]
    """These are the reasons of the checks that failed."""
    caveats: list[str]
    """These sentences, said beside the verdict, tell what was skipped or accepted."""
    standings: dict[str, GateState]

    @property
    def acceptable(self) -> bool:
        """This is true if a failure is one that `--accept` would take."""
        return any(one.failed for one in self.standings.values())

    def raise_if_failed(self) -> None:
        if self.failed:
            raise _FailedChecksError(self)

    def artifact(self) -> str:
        checks = markdown.table(self.gates.frame(["gate", "status", "reason"]), ARTIFACT_ROWS)
        return markdown.page("Gates", *map(markdown.text, self.caveats), checks)


class _FailedChecksError(GateError):
    """This error fails the gates' task. The run goes on, to write its report."""

    def __init__(self, checks: GateChecks) -> None:
        super().__init__(checks)
        self.checks = checks

    def __str__(self) -> str:
        return " ".join(self.checks.failed)


def judge_gates(
    job: Job,
    planned: PlannedStudy,
    backtest: Backtest,
    comparison: Comparison,
    heading: Manifest,
    accept: bool,
) -> GateChecks | None:
    """Gather what the gates need, and check them. A failed gate raises nothing here."""
    study, options = planned.study, planned.study.gates
    if not options.in_use:
        return None
    watched = options.watched(study.models, str(study.baseline))
    followed = [one for one in watched if one in backtest.models] if options.no_drop else []
    truth, workspace = {str(one.context): one.truth for one in backtest.splits}, job.workspace
    inputs = GateInputs(
        comparison.question,
        watched,
        comparison.metrics.frame(),
        comparison.comparisons.frame(),
        model_histories(workspace, heading, truth, followed) if followed and workspace else {},
        {label: _values(backtest, label, study.metric) for label in followed},
        _age(planned, job.now, options.max_age) if options.max_age else None,
        _evidence(planned, job.now) if options.judge_models else None,
        accept,
    )
    try:
        return job.run(gates, options, inputs)
    except _FailedChecksError as error:
        return job.add(error.checks)


@stage("gates", "check the gates", reusable=False)
def gates(options: Gates, inputs: GateInputs) -> GateChecks:
    table, standings = check_gates(options, inputs)
    failed = list(table.reason[table.status == FAILED].unique())
    said = caveats(table, inputs.accept)
    return GateChecks(gates=Table(table), failed=failed, caveats=said, standings=standings)


def _values(backtest: Backtest, label: str, metric: str) -> UserValues:
    own = (one for one in backtest.measurements if one.model == label)
    return {str(o.context): user_values(o.top, metric) for o in own if metric in o.top.columns}


def _age(planned: PlannedStudy, now: int, max_age: str) -> Age | None:
    log = planned.log.load()
    if not log.timed or log.events.undated.all():
        return None
    last = int(log.events.time[~log.events.undated][-1])
    active = last_activity(log.events, now, int(Span.parse(max_age).days * DAY))
    return Age(now - last, now - active)


def _evidence(planned: PlannedStudy, now: int) -> Evidence | None:
    if not isinstance(split := planned.study.split, Temporal):
        return None
    log = planned.log.load()
    count = window_counter(surface_named(planned.plan.surface), log)
    tested = [context.name for context in planned.contexts]

    @cache
    def test_users(start: int, end: int) -> int:
        return count(start, end).users[planned.plan.repeats]

    return evidence(log.events, split.windows(log, now), tested, test_users)
