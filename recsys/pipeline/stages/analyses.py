"""The analyses help people understand a run. They have no say in its verdict."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from recsys.analysis.long_tail import long_tail as spread
from recsys.analysis.personas import (
    PAGE_COLUMNS,
    Persona,
    joined,
    persona_likes,
    persona_pages,
)
from recsys.analysis.typical_requests import choose_typical, describe
from recsys.errors import InputError, ModelError
from recsys.frames import to_pandas
from recsys.models.model import Model
from recsys.online.power import smallest_changes
from recsys.pipeline.job import Job
from recsys.pipeline.resources import CORES
from recsys.pipeline.stage import Result, stage, table_page
from recsys.pipeline.stages.archetypes import ArchetypeTables, archetypes
from recsys.pipeline.stages.backtest import Backtest, Measurements, Recommendations
from recsys.pipeline.stages.plan import ContextRef, PlannedStudy
from recsys.pipeline.stages.production import Imitation, OnlineResult, judge_production
from recsys.pipeline.stages.read import LogRef
from recsys.ranking.layouts import TOP, Layouts
from recsys.report.sections.details import sized_tests
from recsys.splits.split import Plan
from recsys.store.tables import Table
from recsys.surfaces import surface_named
from recsys.text import percent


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


class OnlineTest(Result):
    """This gives the smallest gains that A/B tests of several lengths could detect."""

    online_test: Table

    def artifact(self) -> str:
        sizes = sized_tests(self.online_test.frame())
        note = "The smallest gain for each user that a test of that length could detect."
        return table_page("What an A/B test could detect", sizes, note, rows=10)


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


@dataclass(eq=False)
class Analysis:
    """Each field is the result of one analysis, or None. Their tables go in the run's folder."""

    online: OnlineResult | None = None
    imitation: Imitation | None = None
    long_tail: LongTail | None = None
    requests: TypicalRequests | None = None
    clusters: ArchetypeTables | None = None
    personas: PersonaPages | None = None
    online_test: OnlineTest | None = None


def analyse(job: Job, planned: PlannedStudy, backtest: Backtest) -> Analysis:
    """Run each analysis that the study asks for and the surface allows."""
    study, contexts, surface = planned.study, planned.contexts, surface_named(planned.plan.surface)
    found = Analysis()
    if study.production:
        found.online, found.imitation = judge_production(job, planned, backtest)
    if not backtest.models:
        return found
    latest = [one for one in backtest.lists if one.context == contexts[-1].name]
    found.long_tail = job.run(long_tail, contexts[-1], latest)
    if planned.dated:
        found.online_test = job.run(online_test, contexts[-1])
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
        models = [one for one in study.models if one.title in backtest.models and one.fits_here]
        found.personas = job.run(
            personas, planned.log, study.personas, models, study.layouts, planned.plan
        )
    return found


@stage("long_tail", "trace the long tail")
def long_tail(context: ContextRef, lists: list[Recommendations]) -> LongTail:
    exposure = {str(one.model): _exposure(one.lists) for one in lists}
    with CORES:
        return LongTail(long_tail=Table(spread(context.load().past, exposure)))


@stage("online_test", "size an A/B test")
def online_test(context: ContextRef) -> OnlineTest:
    """The weeks end with the last context, so that a stray later row does not empty them."""
    with CORES:
        log = context.log.load()
        return OnlineTest(online_test=Table(smallest_changes(log.events, context.cut.end or 0)))


def _exposure(lists: Table) -> pd.Series:
    shown = lists.frame(["layout", "item_id"])
    items = shown.item_id.cat
    top = items.codes.to_numpy()[shown.layout == TOP]
    return pd.Series(np.bincount(top, minlength=len(items.categories)), items.categories)


@stage("requests", "pick typical requests")
def typical_requests(
    context: ContextRef, lists: list[Recommendations], measurements: list[Measurements]
) -> TypicalRequests:
    with CORES:
        made = context.load()
        ease = np.mean([one.top.frame(["mrr"]).mrr for one in measurements], axis=0)
        chosen = choose_typical(ease, made.warm)
        theirs = pc.field("request").isin(chosen) & (pc.field("layout") == TOP)
        shown = pd.concat(
            to_pandas(one.lists.arrow().filter(theirs)).assign(model=one.model) for one in lists
        )
        described = (describe(made, number, shown[shown.request == number]) for number in chosen)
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
