"""These stages concern A/B tests.

`experiment` reads the test that production ran, and fits nothing. `experiment_offline` sets the
offline verdict beside it, and `online_test` says how long a next test would take.
"""

from dataclasses import dataclass, replace

import pandas as pd
from pydantic import Field

from recsys.display import markdown, readout, sentences
from recsys.display.nouns import in_own_words
from recsys.errors import InputError
from recsys.history.logs import Manifest
from recsys.history.protocol import nights
from recsys.ingest.lists.exposures import read_exposures
from recsys.ingest.source import Source
from recsys.ingest.tables.subject import LogSubject
from recsys.log import DAY, NEVER
from recsys.metrics.measure import EVERYONE
from recsys.online.experiment import Experiment, summed_outcomes
from recsys.online.options import Production
from recsys.online.power import smallest_changes
from recsys.pipeline.resources import CORES
from recsys.pipeline.stage import Job, Result, stage, table_page
from recsys.pipeline.stages.backtest import Backtest, MeasureResult, SplitResult
from recsys.pipeline.stages.compare import compare
from recsys.pipeline.stages.plan import PlannedStudy
from recsys.pipeline.stages.read import LogRef, PreparedLog
from recsys.ranking.lists import TOP
from recsys.splits.context import BY_GAIN
from recsys.statistics.headline import Headline
from recsys.statistics.results import ComparisonSpec
from recsys.statistics.summary import rows_with
from recsys.store.tables import Table
from recsys.store.workspace import Workspace
from recsys.study import Study
from recsys.text import percent


class ExperimentResult(Result):
    """This is the readout of production's A/B test. With one variant, there is no table."""

    control: str
    has_lists: bool
    experiment: Table | None = None
    experiment_nights: Table | None = None
    """This has the deciding outcome's rows as they stood after each `day` of the test."""
    outcome: str = ""
    """This outcome decides."""
    start: int | None = None
    sentences: list[str] = Field([])
    details: list[str] = Field([])

    def shown(self) -> pd.DataFrame:
        return readout.shown(self.experiment.frame()) if self.experiment else pd.DataFrame()

    def artifact(self) -> str:
        said = self.sentences or ["Production has one variant, so there is no A/B test."]
        table = [markdown.table(rows, len(rows))] if len(rows := self.shown()) else []
        return markdown.page("The A/B test", *map(markdown.text, said), *table, notes=self.details)


class OfflineVerdicts(Result):
    """Each variant that is a model of the study has its offline verdict beside its online one."""

    experiment_offline: Table
    sentences: list[str]

    def artifact(self) -> str:
        return table_page("Offline and online", self.experiment_offline.frame(), *self.sentences)


class OnlineTest(Result):
    """This gives the smallest gains that A/B tests of several lengths could detect."""

    online_test: Table
    sentences: list[str]
    """The first says how long a test takes. The others explain the table."""

    def by_length(self) -> pd.DataFrame:
        """Make a row for each length of an A/B test, and a column for likes and for any value."""
        rows = self.online_test.frame()
        table = rows[rows.outcome == "likes"][["weeks", "users"]].reset_index(drop=True)
        for outcome, some in rows.groupby("outcome"):
            gains = [
                percent(one, sign=True) if one >= 0 else "too few users"
                for one in some.smallest_change
            ]
            table[f"smallest gain in {outcome}"] = gains
        return table

    def artifact(self) -> str:
        return table_page("What an A/B test could detect", self.by_length(), *self.sentences)


@dataclass(frozen=True, eq=False)
class AbTests:
    """A run says this about A/B tests. Each field is the result of one stage, or None."""

    readout: ExperimentResult | None
    offline: OfflineVerdicts | None
    size: OnlineTest | None

    def by_question(self, headline: Headline) -> dict[str, list[str]]:
        """Give a run's whole answer: the offline one, with the A/B test's verdict near its top."""
        offline = [*sentences.by_question(headline).items()]
        verdict = [line for one in (self.readout, self.offline) if one for line in one.sentences]
        weeks = self.size.sentences[:1] if self.size else []
        return dict(
            [*offline[:1], ("The A/B test", verdict), *offline[1:], ("How to test it", weeks)]
        )

    def answer(self, headline: Headline) -> list[str]:
        return [line for some in self.by_question(headline).values() for line in some]


def read_experiment(
    job: Job, study: Study, prepared: PreparedLog, by_night: bool = True
) -> ExperimentResult | None:
    """Read the A/B test of the study's `production`, if it has that section."""
    if not study.production:
        return None
    if not prepared.ingestion.timed:
        raise InputError("production: the log has no times, so nothing follows what was served.")
    given = prepared.log, study.production, study.source, _last_event(prepared, job.now)
    return job.run(
        experiment, *given, _preferred_outcome(study), by_night, prepared.ingestion.subject
    )


def set_beside(
    job: Job,
    planned: PlannedStudy,
    prepared: PreparedLog,
    backtest: Backtest,
    found: ExperimentResult | None,
) -> AbTests:
    """Set the backtest beside the test that was `found`, and size the next one."""
    study, offline, size = planned.study, None, None
    if study.production and found and found.experiment and found.start is not None:
        offline = _offline_verdicts(job, planned, backtest, found, study.production.models)
    if backtest.models and planned.dated:
        # A stray later row must not empty the weeks, nor days after the log's end count as quiet.
        end, last = planned.contexts[-1].cut.end or 0, _last_event(prepared, job.now)
        end = end if end - last <= DAY else last + 1
        size = job.run(
            online_test, planned.log, end, _preferred_outcome(study), prepared.ingestion.subject
        )
    return AbTests(found, offline, size)


def _last_event(prepared: PreparedLog, now: int) -> int:
    """Find the last event that is not in the future. A stage gets this, and never the clock."""
    if (last := prepared.ingestion.last_event) <= now:
        return last
    events = prepared.log.load().events
    return int(events.time.max(where=~events.undated & (events.time <= now), initial=0))


def _preferred_outcome(study: Study) -> str:
    usual = "value" if study.metric.partition("@")[0] in BY_GAIN else "likes"
    return (study.production and study.production.outcome) or usual


@stage("experiment", "read the A/B test")
def experiment(
    log: LogRef,
    production: Production,
    source: Source,
    last_event: int,
    outcome: str,
    chart: bool,
    subject: LogSubject,
) -> ExperimentResult:
    with CORES:
        whole = log.load()
        exposures = read_exposures(production.depends_on(), production, source, whole.timezone)
        test = Experiment(exposures, whole, production, last_event)
        if not production.start and test.known.variant.nunique() < 2:
            return ExperimentResult(control=test.control, has_lists=True)
        outcome = _deciding(outcome, test)
        found = test.look(test.end, test.outcomes)
        by_night = chart and found.done and not found.broken
        return ExperimentResult(
            control=test.control,
            has_lists=exposures.has_lists,
            experiment=Table(found.table),
            experiment_nights=Table(test.nights(outcome)) if by_night else None,
            outcome=outcome,
            start=test.start if production.start else None,
            sentences=[in_own_words(one, subject) for one in readout.answer(test, found, outcome)],
            details=[in_own_words(one, subject) for one in readout.details(test, found)],
        )


def _deciding(outcome: str, test: Experiment) -> str:
    if outcome not in test.outcomes and test.plan.outcome:
        needs = {
            "value": "an amount in source.value",
            "click_rate": 'lists with a column "clicked"',
        }
        raise InputError(f'production.outcome is "{outcome}", which needs {needs[outcome]}.')
    return outcome if outcome in test.outcomes else "likes"


def _offline_verdicts(
    job: Job,
    planned: PlannedStudy,
    backtest: Backtest,
    found: ExperimentResult,
    named: dict[str, str],
) -> OfflineVerdicts | None:
    """Compare the models again, on the contexts that the test cannot have touched."""
    assert found.experiment is not None and found.start is not None
    rows = rows_with(found.experiment.frame(), outcome=found.outcome)
    rows = rows.assign(model=[named.get(one, one) for one in rows.variant])
    if (rows := rows[rows.variant.isin(named) | rows.model.isin(backtest.models)]).empty:
        return None
    earlier = {one.name for one in planned.contexts if (one.cut.end or NEVER) <= found.start}
    splits = [one for one in backtest.splits if one.context in earlier]
    measured = [one for one in backtest.measurements if one.context in earlier]
    spec = planned.study.comparison_spec(backtest.models, True)
    if (live := named.get(found.control, found.control)) in backtest.models:
        spec = replace(spec, baseline=live)
    online = rows[["variant", "model", "verdict"]]
    return job.run(experiment_offline, online, splits, measured, spec, live)


@stage("experiment_offline", "set the offline verdict beside the A/B test")
def experiment_offline(
    online: pd.DataFrame,
    splits: list[SplitResult],
    measurements: list[MeasureResult],
    spec: ComparisonSpec,
    control_model: str,
) -> OfflineVerdicts:
    table = online.rename(columns={"verdict": "online"}).assign(baseline=spec.baseline)
    tests = pd.DataFrame(columns=["model", "difference", "low", "high", "verdict"])
    if splits:
        every = compare(splits, measurements, spec).comparisons.frame()
        tests = rows_with(every, layout=TOP, segment=EVERYONE, metric=spec.metric)[tests.columns]
    table = table.assign(metric=spec.metric, contexts=len(splits))
    table = table.join(tests.rename(columns={"verdict": "offline"}).set_index("model"), on="model")
    said = readout.side_by_side(table, control_model)
    return OfflineVerdicts(experiment_offline=Table(table), sentences=[*said])


def stored_offline_verdicts(
    workspace: Workspace, study: Study, found: ExperimentResult
) -> list[str]:
    """Set today's readout beside the offline verdicts of the latest run that has any for it."""
    assert study.production is not None and found.experiment is not None
    named, test = study.production.models, _test_of(study.heading("", workspace))
    online = rows_with(found.experiment.frame(), outcome=found.outcome).set_index("variant").verdict
    for run, manifest in nights(workspace):
        if run.file("experiment_offline").exists() and _test_of(manifest) == test:
            table = run.frame("experiment_offline").drop(columns="online")
            table = table.join(online.rename("online"), on="variant", how="inner")
            if table.contexts.any():
                said = readout.side_by_side(table, named.get(found.control, found.control))
                return [*said, f"The offline verdict is that of run {run.id}."]
    return []


def _test_of(manifest: Manifest) -> tuple:
    """Two runs read the same A/B test if they agree on these."""
    plan = manifest["study"]["production"]
    return manifest["origin"], plan["start"], plan["control"], plan["models"]


@stage("online_test", "size an A/B test")
def online_test(log: LogRef, end: int, outcome: str, subject: LogSubject) -> OnlineTest:
    with CORES:
        whole = log.load()
        sizes = smallest_changes(whole, end)
    outcome = outcome if outcome in summed_outcomes(whole) else "likes"
    said = [readout.weeks_needed(sizes, outcome, whole.sample), *readout.reversals(sizes)]
    return OnlineTest(
        online_test=Table(sizes), sentences=[in_own_words(one, subject) for one in said]
    )
