"""What helps people understand a run: the long tail, typical requests, people and production."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from recsys.analysis.archetypes import Archetypes, Membership, find_archetypes
from recsys.analysis.long_tail import long_tail as spread
from recsys.analysis.online_test import smallest_changes
from recsys.analysis.personas import (
    PAGE_COLUMNS,
    Persona,
    as_pages,
    joined,
    persona_likes,
    persona_pages,
)
from recsys.analysis.typical_requests import choose_typical, describe
from recsys.errors import InputError, ModelError
from recsys.log import Events, Log
from recsys.metrics.measure import SET_COLUMNS, Measures
from recsys.metrics.own import OwnMetric
from recsys.models.model import Model
from recsys.pipeline.evaluation import Evaluated, Measurements, Recommendations
from recsys.pipeline.job import Job
from recsys.pipeline.planning import ContextRef, Planned
from recsys.pipeline.production import Imitation, Online, judge_production
from recsys.pipeline.reading import LogRef
from recsys.pipeline.result import Result
from recsys.pipeline.shared import CORES
from recsys.serving.layouts import TOP, Layouts
from recsys.splits.split import Plan
from recsys.splits.surfaces import HOME
from recsys.store.tables import Table
from recsys.verdicts.wording import WORDING

_METRICS = ("ndcg", "hit_ratio", "recall")


class LongTail(Result):
    long_tail: Table


class OnlineTest(Result):
    online_test: Table


class TypicalRequests(Result):
    typical_requests: Table


class Clusters(Result):
    archetypes: Table
    archetype_likes: Table | None = None
    archetype_metrics: Table | None = None
    archetype_pages: Table | None = None


class PersonaPages(Result):
    persona_pages: Table
    personas: Table


@dataclass(eq=False)
class Analysis:
    online: Online | None = None
    imitation: Imitation | None = None
    long_tail: LongTail | None = None
    requests: TypicalRequests | None = None
    clusters: Clusters | None = None
    personas: PersonaPages | None = None
    online_test: OnlineTest | None = None


def analyse(job: Job, planned: Planned, evaluated: Evaluated) -> Analysis:
    study, contexts = planned.study, planned.contexts
    found = Analysis(*judge_production(job, planned, evaluated)) if study.production else Analysis()
    if not evaluated.models:
        return found
    latest = [one for one in evaluated.lists if one.context == contexts[-1].name]
    found.long_tail = job.run(long_tail, contexts[-1], latest)
    if planned.dated:
        found.online_test = job.run(online_test, contexts[-1])
    if planned.plan.surface != HOME:
        measured = [one for one in evaluated.measurements if one.context == contexts[-1].name]
        found.requests = job.run(typical_requests, contexts[-1], latest, measured)
    if not WORDING[planned.plan.surface].personal:
        if study.personas:
            job.say("The personas are left out: a product page is the same for everyone.")
        return found
    if study.archetypes.count:
        asked = study.archetypes, study.metric, study.own_metrics
        found.clusters = job.run(archetypes, contexts, evaluated, *asked)
    if study.personas:
        models = [one for one in study.models if one.title in evaluated.models and one.fits_here]
        shown = study.personas, models, study.layouts, planned.plan
        found.personas = job.run(personas, planned.log, *shown)
    return found


def long_tail(context: ContextRef, lists: list[Recommendations]) -> LongTail:
    exposure = {str(one.model): _exposure(one.lists) for one in lists}
    with CORES:
        return LongTail(long_tail=Table(spread(context.load().past, exposure)))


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


def typical_requests(
    context: ContextRef, lists: list[Recommendations], measurements: list[Measurements]
) -> TypicalRequests:
    with CORES:
        made = context.load()
        ease = np.mean([one.top.frame(["mrr"]).mrr for one in measurements], axis=0)
        chosen = choose_typical(ease, made.warm)
        theirs = pc.field("request").isin(chosen) & (pc.field("layout") == TOP)
        shown = pd.concat(
            one.lists.arrow().filter(theirs).to_pandas().assign(model=one.model) for one in lists
        )
        described = (describe(made, number, shown[shown.request == number]) for number in chosen)
        return TypicalRequests(typical_requests=Table(pd.concat(described)))


def archetypes(
    contexts: list[ContextRef],
    evaluated: Evaluated,
    options: Archetypes,
    metric: str,
    own: list[OwnMetric],
) -> Clusters:
    with CORES:
        log, training = _training(contexts)
        tested = (one for one in evaluated.truths if one.context in training)
        users = {str(one.context): one.users.frame().user_id for one in tested}
        found = None if log.anonymous else find_archetypes(log, training, users, options)
    if found is None or found.sizes().empty:
        nobody = pd.DataFrame(columns=["archetype", "users", "name", "share"])
        return Clusters(archetypes=Table(nobody))
    names = list(dict.fromkeys([metric, *_METRICS]))
    return Clusters(
        archetypes=Table(found.sizes()),
        archetype_likes=Table(found.likes),
        archetype_metrics=Table(_metrics(found, evaluated.measurements, names, own)),
        archetype_pages=Table(_pages(found.typical(), evaluated, log.items)),
    )


def _training(contexts: list[ContextRef]) -> tuple[Log, dict[str, Events]]:
    """One fold's training events are another's truth, so of folds only the last is used."""
    last = contexts[-1]
    if last.cut.pivot is None:
        past = last.load().past
        return past, {last.name: past.events}
    log = last.log.load()
    ends = {one.name: log.events.count_before(one.cut.pivot or 0) for one in contexts}
    return log, {name: log.events[:end] for name, end in ends.items()}


def _metrics(
    found: Membership, measurements: list[Measurements], names: list[str], own: list[OwnMetric]
) -> pd.DataFrame:
    tables = {(one.context, one.model): one.top for one in measurements}

    def read(context: str, model: str) -> Measures:
        table = tables[context, model]
        values = table.frame([name for name in names if name in table.columns])
        return Measures({TOP: values}, pd.DataFrame(columns=SET_COLUMNS), {})

    return found.metrics(list(dict.fromkeys(str(one.model) for one in measurements)), read, own)


def _pages(typical: pd.DataFrame, evaluated: Evaluated, items: pd.DataFrame) -> pd.DataFrame:
    pages, truths = [], {one.context: one.truth for one in evaluated.truths}
    for one in evaluated.lists:
        if len(members := typical[typical.context == one.context]):
            theirs = pc.field("user_id").isin(list(members.user_id))
            shown = one.lists.arrow().filter(theirs).to_pandas()
            truth = truths[one.context].arrow().filter(theirs).to_pandas()
            keys = ["request" if "request" in shown else "user_id", "item_id"]
            shown["hit"] = shown.set_index(keys).index.isin(truth.set_index(keys).index)
            if "request" in shown:
                latest = shown.groupby("user_id", observed=True).request.transform("max")
                shown = shown[shown.request == latest].drop(columns="request")
            names = members.set_index("user_id").archetype
            shown["user_id"] = shown.user_id.astype("str").map(names)
            page = as_pages(shown, str(one.model), items, "archetype")
            pages.append(page.assign(hit=shown.hit.to_numpy()))
    return pd.concat(pages)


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
