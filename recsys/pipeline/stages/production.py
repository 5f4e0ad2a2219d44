"""These stages judge what production served, and how much each model owes to imitating it."""

from recsys.ingest.lists import Rankings
from recsys.metrics.registry import is_built_in
from recsys.online import bias
from recsys.online.served import Production
from recsys.online.variants import VariantOptions, judge_online
from recsys.pipeline.job import Job
from recsys.pipeline.resources import CORES, cached_in_slot
from recsys.pipeline.stage import Result, stage, table_page
from recsys.pipeline.stages.backtest import Backtest, Recommendations
from recsys.pipeline.stages.plan import ContextRef, PlannedStudy
from recsys.pipeline.stages.read import LogRef
from recsys.ranking.layouts import Layouts
from recsys.store.files import file_digest
from recsys.store.keys import digest
from recsys.store.tables import Table


class OnlineResult(Result):
    """Each variant that production served has its metrics, and its tests against the control."""

    online: Table
    online_tests: Table
    metric: str
    within: str
    control: str
    sentences: list[str]

    def artifact(self) -> str:
        rows = self.online.frame()
        deciding = rows[rows.metric == self.metric]
        return table_page("Production, online", deciding, *self.notes, *self.sentences, rows=100)


class Imitation(Result):
    """This shows how much of each model's accuracy comes from showing what production showed."""

    imitation: Table
    sentences: list[str]
    flattered: list[str]

    def artifact(self) -> str:
        return table_page("Models and production", self.imitation.frame(), *self.sentences)


def judge_production(
    job: Job, planned: PlannedStudy, backtest: Backtest
) -> tuple[OnlineResult, Imitation]:
    study, log = planned.study, planned.log
    assert study.production is not None
    within = study.production.within or planned.plan.window or "7d"
    # A study's own metrics are written for a window's truth, which a served list does not have.
    metric = study.metric if is_built_in(study.metric) else "ndcg"
    asked = [*filter(is_built_in, study.extra_metrics)]
    production, layouts, repeats = study.production, study.layouts, planned.plan.repeats
    return (
        job.run(online, log, production, layouts.top, within, repeats, metric, asked),
        job.run(imitation, log, production, planned.contexts, backtest.lists, layouts, metric),
    )


@stage("online", "judge production's lists")
def online(
    log: LogRef,
    production: Production,
    k: int,
    within: str,
    repeats: bool,
    metric: str,
    asked: list[str],
) -> OnlineResult:
    with CORES:
        served = _served(log, production)
        control = production.control_of(served.lists.variant)
        result = judge_online(
            served, log.load(), VariantOptions(k, within, repeats, control, metric, asked)
        )
    return OnlineResult(
        online=Table(result.metrics),
        online_tests=Table(result.tests),
        metric=result.metric,
        within=within,
        control=control,
        sentences=result.sentences,
        notes=result.notes,
    )


@stage("imitation", "compare with production")
def imitation(
    log: LogRef,
    production: Production,
    contexts: list[ContextRef],
    lists: list[Recommendations],
    layouts: Layouts,
    metric: str,
) -> Imitation:
    accuracy, found = bias.accuracy_metric(metric), {}
    with CORES:
        served = _served(log, production)
        for context in contexts:
            if bias.served_in(served, context.cut).any():
                made, own = context.load(), (one for one in lists if one.context == context.name)
                tops = {str(one.model): one.shown(made, layouts).top for one in own}
                found[context.name] = bias.imitation(made, context.cut, served, tops, accuracy)
    result = bias.judge_bias(found, accuracy.name, contexts[0].cut.pivot is not None)
    return Imitation(
        imitation=Table(result.table),
        sentences=result.sentences,
        flattered=result.flattered,
        notes=result.notes,
    )


def _served(log: LogRef, production: Production) -> Rankings:
    key = digest(log, production, [*map(file_digest, production.depends_on())])
    return cached_in_slot("production", key, lambda: production.read(log.load()))
