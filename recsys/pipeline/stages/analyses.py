"""The analyses help people understand a run. They have no say in its verdict.

`analyse` runs those that a study asks for. Two of them judge what production served, and how much
each model owes to imitating it. `archetypes` groups the test users by taste.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from recsys.analysis.archetypes import Archetypes, Membership, find_archetypes
from recsys.analysis.long_tail import long_tail
from recsys.analysis.personas import (
    PAGE_COLUMNS,
    Persona,
    as_pages,
    joined,
    persona_likes,
    persona_pages,
)
from recsys.analysis.positions import clicks_by_position
from recsys.analysis.typical_requests import choose_typical, describe
from recsys.display import markdown
from recsys.errors import InputError, ModelError
from recsys.frames import STRING, to_pandas
from recsys.ingest.lists.rankings import Rankings
from recsys.ingest.source import Source
from recsys.log import Events, Log
from recsys.metrics.measure import SET_COLUMNS, Measures
from recsys.metrics.own import OwnMetric
from recsys.models.model import Model
from recsys.online import bias
from recsys.online.options import Production
from recsys.online.served import VariantOptions, judge_online, read_served
from recsys.pipeline.resources import CORES, cached_in_slot
from recsys.pipeline.stage import Job, Result, stage, table_page
from recsys.pipeline.stages.backtest import Backtest, MeasureResult, RecommendResult
from recsys.pipeline.stages.experiment import ExperimentResult
from recsys.pipeline.stages.plan import ContextRef, PlannedStudy
from recsys.pipeline.stages.read import LogRef
from recsys.ranking.lists import TOP, Layouts
from recsys.splits.split import Plan, SplitPoint
from recsys.statistics.value_share import as_value
from recsys.store.files import file_digest
from recsys.store.keys import digest
from recsys.store.tables import Table
from recsys.store.views import with_hits
from recsys.surfaces import surface_named
from recsys.text import percent

_ARCHETYPE_METRICS = ("ndcg", "hit_ratio", "recall")
_NO_ARCHETYPES = (
    "There are no archetypes: too few test users had differing likes before the contexts."
)


class LongTail(Result):
    """The long tail shows how each model's exposure is spread, from popular items to rare ones."""

    long_tail: Table

    def artifact(self) -> str:
        shares = self.long_tail.frame().pivot(index="bin", columns="model", values="exposure_share")
        shown = shares.map(percent).reset_index(names="part")
        note = (
            "Each model's share of exposure, from the most used part of the catalogue to the least."
        )
        return table_page("Where the exposure goes", shown, note)


class Positions(Result):
    """Each position of a slate has the items that were shown there, and their clicks."""

    positions: Table

    def shown(self) -> pd.DataFrame:
        table = self.positions.frame()
        shares = {name: table[name].map(percent) for name in ("click_rate", "share_of_clicks")}
        table = table.assign(position=table.position.map("{:g}".format), **shares)
        return table.rename(columns=lambda name: name.replace("_", " "))

    def artifact(self) -> str:
        return table_page("Clicks by position", self.shown())


class TypicalRequests(Result):
    """A few requests, from easy to hard, are shown with each model's list."""

    typical_requests: Table

    def artifact(self) -> str:
        rows = self.typical_requests.frame()
        hits = rows.pivot_table("hit", "request", "model", aggfunc="sum", sort=False)
        hits.index = [f"Request {number}" for number in range(1, len(hits) + 1)]
        note = "They go from the easiest to the hardest. The report shows each one."
        return table_page("Hits in typical requests", hits.reset_index(names=""), note, rows=10)


class PersonaPages(Result):
    """These are the pages that each model would show each made-up person, and their likes."""

    persona_pages: Table
    personas: Table

    def artifact(self) -> str:
        rows = self.persona_pages.frame()
        first = rows[(rows.layout == TOP) & (rows["rank"] <= 3)].drop(columns=["layout", "shelf"])
        return table_page("Personas", first, *self.notes, rows=100)


class OnlineResult(Result):
    """Each variant that production served has the metrics of its lists."""

    online: Table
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


class ArchetypeTables(Result):
    """Each archetype has a size, its likes, its metrics and a typical member's pages."""

    archetypes: Table
    archetype_likes: Table | None = None
    archetype_metrics: Table | None = None
    archetype_pages: Table | None = None

    def artifact(self) -> str:
        if (sizes := self.archetypes.frame()).empty:
            return markdown.page("Archetypes", notes=[_NO_ARCHETYPES])
        shown = sizes.drop(columns="name").assign(share=sizes.share.map(percent))
        return table_page("Groups of users with like tastes", shown)


@dataclass(eq=False)
class Analysis:
    """Each field is the result of one analysis, or None. Their tables go in the run's folder."""

    online: OnlineResult | None = None
    imitation: Imitation | None = None
    long_tail: LongTail | None = None
    positions: Positions | None = None
    requests: TypicalRequests | None = None
    clusters: ArchetypeTables | None = None
    personas: PersonaPages | None = None


def analyse(
    job: Job, planned: PlannedStudy, backtest: Backtest, served: ExperimentResult | None
) -> Analysis:
    """Run each analysis that the study asks for and the surface allows."""
    study, contexts, surface = planned.study, planned.contexts, surface_named(planned.plan.surface)
    found = Analysis()
    if served and served.has_lists:
        found.online, found.imitation = _judge_production(job, planned, backtest, served.control)
    if not backtest.models:
        return found
    latest = [one for one in backtest.lists if one.context == contexts[-1].name]
    found.long_tail = job.run(trace_long_tail, contexts[-1], latest)
    if planned.plan.positions:
        found.positions = job.run(positions, planned.log, planned.plan.cuts)
    if surface.in_window:
        measured = [one for one in backtest.measurements if one.context == contexts[-1].name]
        found.requests = job.run(typical_requests, contexts[-1], latest, measured)
    if not surface.personal:
        if study.personas:
            job.say("The personas are left out: a product page is the same for everyone.")
        return found
    if study.archetypes.count:
        found.clusters = job.run(
            archetypes, contexts, backtest, study.archetypes, study.metric, study.own_metrics
        )
    if study.personas:
        joined = (planned.model_in(None, one) for one in study.models)
        models = [one for one in joined if one.title in backtest.models and one.fits_here]
        found.personas = job.run(
            personas, planned.log, study.personas, models, study.layouts, planned.plan
        )
    return found


@stage("long_tail", "trace the long tail")
def trace_long_tail(context: ContextRef, lists: list[RecommendResult]) -> LongTail:
    exposure = {str(one.model): _exposure(one.lists) for one in lists}
    with CORES:
        return LongTail(long_tail=Table(long_tail(context.load().past, exposure)))


def _exposure(lists: Table) -> pd.Series:
    shown = lists.frame(["layout", "item_id"])
    items = shown.item_id.cat
    top = items.codes.to_numpy()[shown.layout == TOP]
    return pd.Series(np.bincount(top, minlength=len(items.categories)), items.categories)


@stage("positions", "count the clicks by position")
def positions(log: LogRef, cuts: list[SplitPoint]) -> Positions:
    events = log.load().events
    tested = np.zeros(len(events), np.bool_)
    for cut in cuts:
        tested[events.count_before(cut.pivot or 0) : events.count_before(cut.end or 0)] = True
    return Positions(positions=Table(clicks_by_position(events[tested])))


@stage("requests", "pick typical requests")
def typical_requests(
    context: ContextRef, lists: list[RecommendResult], measurements: list[MeasureResult]
) -> TypicalRequests:
    with CORES:
        loaded = context.load()
        ease = np.mean([one.top.frame(["mrr"]).mrr for one in measurements], axis=0)
        chosen = choose_typical(ease, loaded)
        theirs = pc.field("request").isin(chosen) & (pc.field("layout") == TOP)
        shown = pd.concat(
            to_pandas(one.lists.arrow().filter(theirs)).assign(model=one.model) for one in lists
        )
        described = (describe(loaded, number, shown[shown.request == number]) for number in chosen)
        return TypicalRequests(typical_requests=Table(pd.concat(described)))


@stage("personas", "recommend to the personas")
def personas(
    log: LogRef, people: list[Persona], models: list[Model], layouts: Layouts, plan: Plan
) -> PersonaPages:
    """These fits are apart from all others, so the made-up people change no metric."""
    names, pages, notes = [persona.name for persona in people], [], []
    with CORES:
        whole = log.load()
        likes = persona_likes(people, whole.items)
        past = joined(whole, likes, plan.repeats, plan.surface)
        for model in models:
            try:
                pages.append(persona_pages(model, past, names, layouts))
            except (ModelError, InputError) as error:
                notes.append(str(error))
    table = pd.concat(pages) if pages else pd.DataFrame(columns=["persona", *PAGE_COLUMNS])
    return PersonaPages(persona_pages=Table(table), personas=Table(likes), notes=notes)


def _judge_production(
    job: Job, planned: PlannedStudy, backtest: Backtest, control: str
) -> tuple[OnlineResult, Imitation]:
    """Run the two stages that read the log of what production served."""
    study, log = planned.study, planned.log
    assert study.production is not None
    within = study.production.within or planned.plan.window or "7d"
    layouts, metric, served = study.layouts, study.metric, (log, study.production, study.source)
    options = VariantOptions(
        layouts.top, within, planned.plan.repeats, control, metric, study.extra_metrics
    )
    return (
        job.run(online, *served, options, study.own_metrics),
        job.run(imitation, *served, planned.contexts, backtest.lists, layouts, metric),
    )


@stage("online", "judge production's lists")
def online(
    log: LogRef,
    production: Production,
    source: Source,
    options: VariantOptions,
    own: list[OwnMetric],
) -> OnlineResult:
    with CORES:
        result = judge_online(_served(log, production, source), log.load(), options, own)
    return OnlineResult(
        online=Table(result.metrics),
        metric=result.metric,
        within=options.within,
        control=options.control,
        sentences=result.sentences,
        notes=result.notes,
    )


@stage("imitation", "compare with production")
def imitation(
    log: LogRef,
    production: Production,
    source: Source,
    contexts: list[ContextRef],
    lists: list[RecommendResult],
    layouts: Layouts,
    metric: str,
) -> Imitation:
    accuracy, found = bias.accuracy_metric(metric), {}
    with CORES:
        served = _served(log, production, source)
        for context in contexts:
            if bias.served_in(served, context.cut).any():
                loaded, own = context.load(), (one for one in lists if one.context == context.name)
                tops = {str(one.model): one.shown(loaded, layouts).top for one in own}
                found[context.name] = bias.imitation(loaded, context.cut, served, tops, accuracy)
    result = bias.judge_bias(found, accuracy.name, contexts[0].cut.pivot is not None)
    return Imitation(
        imitation=Table(result.table),
        sentences=result.sentences,
        flattered=result.flattered,
        notes=result.notes,
    )


def _served(log: LogRef, production: Production, source: Source) -> Rankings:
    key = digest(log, production, source, [*map(file_digest, production.depends_on())])
    return cached_in_slot("production", key, lambda: read_served(production, log.load(), source))


@stage("archetypes", "find the archetypes")
def archetypes(
    contexts: list[ContextRef],
    backtest: Backtest,
    options: Archetypes,
    metric: str,
    own: list[OwnMetric],
) -> ArchetypeTables:
    with CORES:
        log, training = _archetype_training(contexts)
        tested = [one for one in backtest.splits if one.context in training]
        users = {str(one.context): one.users.frame().user_id for one in tested}
        found = None if log.anonymous else find_archetypes(log, training, users, options)
    if found is None or found.sizes().empty:
        nobody = pd.DataFrame(columns=["archetype", "users", "name", "share"])
        return ArchetypeTables(archetypes=Table(nobody))
    names = list(dict.fromkeys([metric, *_ARCHETYPE_METRICS]))
    gains = None
    if as_value(metric) != metric and surface_named(contexts[0].cut.options.surface).single_truth:
        gains = np.concatenate([one.gains() for one in tested])
    metrics = _archetype_metrics(found, backtest.measurements, names, own, gains)
    return ArchetypeTables(
        archetypes=Table(found.sizes()),
        archetype_likes=Table(found.likes),
        archetype_metrics=Table(metrics),
        archetype_pages=Table(_archetype_pages(found.typical(), backtest, log.items)),
    )


def _archetype_training(contexts: list[ContextRef]) -> tuple[Log, dict[str, Events]]:
    """One fold's training events are another's truth, so of folds only the last is used."""
    last = contexts[-1]
    if last.cut.pivot is None:
        past = last.load().past
        return past, {last.name: past.events}
    log = last.log.load()
    events = log.events.net(contexts[0].cut.pivot or 0)
    events = surface_named(last.cut.options.surface).seen_as(events)
    ends = {one.name: events.count_before(one.cut.pivot or 0) for one in contexts}
    return log, {name: events[:end] for name, end in ends.items()}


def _archetype_metrics(
    found: Membership,
    measurements: list[MeasureResult],
    names: list[str],
    own: list[OwnMetric],
    gains: np.ndarray | None,
) -> pd.DataFrame:
    tables = {(one.context, one.model): one.top for one in measurements}

    def read(context: str, model: str) -> Measures:
        table = tables[context, model]
        values = table.numbers([name for name in names if name in table.columns])
        return Measures({TOP: values}, pd.DataFrame(columns=SET_COLUMNS), {})

    models = list(dict.fromkeys(str(one.model) for one in measurements))
    return found.metrics(models, read, own, gains)


def _archetype_pages(
    typical: pd.DataFrame, backtest: Backtest, items: pd.DataFrame
) -> pd.DataFrame:
    pages, splits = [], {one.context: one.truth for one in backtest.splits}
    for one in backtest.lists:
        if len(members := typical[typical.context == one.context]):
            theirs = pc.field("user_id").isin(list(members.user_id))
            shown = to_pandas(one.lists.arrow().filter(theirs))
            truth = to_pandas(splits[one.context].arrow().filter(theirs))
            shown = with_hits(shown, truth)
            if "request" in shown:
                latest = shown.groupby("user_id", observed=True).request.transform("max")
                shown = shown[shown.request == latest].drop(columns="request")
            names = members.set_index("user_id").archetype
            shown["user_id"] = shown.user_id.astype(STRING).map(names)
            page = as_pages(shown, str(one.model), items, "archetype")
            pages.append(page.assign(hit=shown.hit.to_numpy()))
    return pd.concat(pages)
