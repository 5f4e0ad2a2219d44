"""The stage `plan` chooses the contexts. A workspace keeps the choices from night to night."""

from dataclasses import dataclass, field

import pandas as pd

from recsys.analysis.personas import Persona, persona_likes
from recsys.errors import InputError
from recsys.log import HOUR, Log
from recsys.models.combined.members import with_members
from recsys.models.combined.switch import Switch
from recsys.models.model import Model
from recsys.pipeline.resources import cached_in_slot
from recsys.pipeline.stage import Job, Result, stage, table_page
from recsys.pipeline.stages.read import LogRef
from recsys.ranking.lists import Layouts
from recsys.splits.context import Context
from recsys.splits.fingerprint import fingerprints
from recsys.splits.split import Choice, Plan, Split, SplitPoint
from recsys.splits.temporal import Temporal
from recsys.statistics.segments import SegmentRules, Segments, attribute_groups
from recsys.store.keys import digest
from recsys.store.tables import Table
from recsys.study import Study
from recsys.surfaces import DEFAULT_SURFACE, SurfaceName, surface_named
from recsys.surfaces.choice import choose_surface, suggest_slate, suggest_surface
from recsys.surfaces.surface import RequestOptions
from recsys.training.pool import check_pool


class NoContextError(InputError):
    """The log and the study are sound, but the split finds nothing to test."""


class PlanResult(Result):
    """A plan's result names the contexts, and digests what each of them can see of the log."""

    contexts: Table
    plan: Plan
    fingerprints: list[str]
    groups: dict[str, list]
    """This says how each of the users' attributes is cut into segments."""
    settled: bool
    """Until an hour after the last event, its window may not have ended yet."""

    def is_fresh(self, now: int) -> bool:
        return self.settled

    def artifact(self) -> str:
        contexts = self.contexts.frame(["context", "window"])
        return table_page("The contexts that are tested", contexts, *self.plan.notes)


class ContextRef:
    """A context is rebuilt from tonight's log, and keyed by only what it can see of it."""

    def __init__(
        self, log: LogRef, split: Split, cut: SplitPoint, repeats: bool, fingerprint: str
    ) -> None:
        self.log, self.split, self.cut, self.repeats = log, split, cut, repeats
        self.name = cut.name
        self.digest = digest(
            fingerprint, cut, repeats, split.model_dump(exclude=set(split.choosing))
        )

    def build(self) -> Context:
        return self.split.context(self.log.load(), self.cut, self.repeats)

    def load(self) -> Context:
        return cached_in_slot("context", self.digest, self.build)


@dataclass(frozen=True, eq=False)
class PlannedStudy:
    """A planned study has its log and its contexts, and is ready for models to be fitted."""

    study: Study
    """The study has all that the data decided written out."""
    log: LogRef
    log_id: str
    """The workspace keeps what it remembers about this log under this name."""
    contexts: list[ContextRef]
    plan: Plan
    groups: dict[str, list]
    overrides: dict[tuple[str, str], Model] = field(default_factory=dict)
    """By context and label, these take a model's place: tuned for one fold, or as fetched lists."""

    def model_in(self, context: ContextRef | None, model: Model) -> Model:
        """Give what runs for one of the study's models, joined with its members."""
        name = context.name if context else ""
        own, *others = (
            self.overrides.get((name, one.title), one) for one in [model, *self.study.models]
        )
        rules = SegmentRules(options=self.study.segments, groups=self.groups)
        return with_members(own, others, rules)

    @property
    def dated(self) -> bool:
        """This is true if the contexts lie on a timeline, and are not folds."""
        return self.contexts[0].cut.pivot is not None


def choose_contexts(job: Job, study: Study, log: LogRef, log_id: str) -> PlannedStudy:
    """Plan from the data, and again if an earlier night chose otherwise for the same log."""
    switches = [model for model in study.models if isinstance(model, Switch)]
    named = study.max_requests, study.layouts.shelves, study.personas, study.segments, switches
    split, surface = study.split, study.surface
    planning = job.run(plan, log, split, study.repeats, surface, *named, now=job.now)
    choices = planning.plan.choices
    own_name = [surface] if surface_named(surface).in_window else []
    place: list[object] = ["chosen"] if "surface" in choices else [*own_name]
    place += [study.pool] if study.pool else []
    saved = job.saved_choices(log_id, split.kind, bool(getattr(split, "pivots", ())), *place)
    kept = saved.recall()
    if changed := {name for name, one in choices.items() if kept.get(name, one.value) != one.value}:
        if "window" in changed:
            split = split.model_copy(update={"window": kept["window"]})
        repeats = kept.get("repeats") if "repeats" in choices else study.repeats
        try:
            planning = job.run(
                plan, log, split, repeats, kept.get("surface", surface), *named, now=job.now
            )
        except NoContextError:
            given_up = " and ".join(sorted(changed))
            job.say(f"With the {given_up} of earlier runs there would be no context now.")
        else:
            reasons = {name: _kept(kept[name], choices[name]) for name in changed}
            choices = choices | planning.plan.choices | reasons
    saved.keep({name: choice.value for name, choice in choices.items()})
    chosen = planning.plan.model_copy(update={"choices": choices})
    for name, choice in choices.items():
        is_old = name not in changed and kept.get(name) == choice.value
        job.say(f"{name} is {choice}.", tone="detail" if is_old else "routine")
    job.say(*chosen.notes)
    job.say(f"Contexts: {', '.join(cut.name for cut in chosen.cuts)}.", tone="detail")
    contexts = [
        ContextRef(log, study.split, cut, chosen.repeats, fingerprint)
        for cut, fingerprint in zip(chosen.cuts, planning.fingerprints, strict=True)
    ]
    return PlannedStudy(study.with_plan(chosen), log, log_id, contexts, chosen, planning.groups)


@stage("plan", "choose the contexts")
def plan(
    log: LogRef,
    split: Split,
    repeats: bool | None,
    surface: SurfaceName | None,
    max_requests: int | None,
    shelves: list[str],
    personas: list[Persona],
    segments: Segments,
    switches: list[Switch],
    *,
    now: int,
) -> PlanResult:
    """What the study names in the log is checked here, before any model is fitted."""
    whole = log.load()
    Layouts(shelves=shelves).check_shelves(whole.items)
    notes = check_pool(whole)
    if personas:
        persona_likes(personas, whole.items)
    groups = attribute_groups(whole.users, segments, whole.events.user)
    try:
        chosen = _plan(whole, split, repeats, surface, max_requests, now)
    except InputError as error:
        raise NoContextError(str(error)) from None
    rules = SegmentRules(options=segments, groups=groups)
    rules.check(switches, whole.users, chosen.surface, chosen.cuts[0].pivot is not None)
    names, seen = [cut.name for cut in chosen.cuts], fingerprints(whole, chosen.cuts)
    return PlanResult(
        contexts=Table(
            pd.DataFrame({"context": names, "window": chosen.window, "fingerprint": seen})
        ),
        plan=chosen.model_copy(update={"notes": [*chosen.notes, *notes]}),
        fingerprints=seen,
        groups=groups,
        settled=bool(now >= whole.events.time[-1] + HOUR),
    )


def _plan(
    log: Log,
    split: Split,
    repeats: bool | None,
    surface: SurfaceName | None,
    most: int | None,
    now: int,
) -> Plan:
    is_open = surface is None and isinstance(split, Temporal) and log.timed
    choices = {}
    if is_open and log.anonymous:
        surface, reason = choose_surface(log)
        choices["surface"] = Choice(value=surface, reason=reason)
    options = RequestOptions(surface=surface or DEFAULT_SURFACE, max_requests=most)
    made = split.plan(log, repeats, now, options)
    advice = suggest_slate(log) if is_open else []
    if is_open and not (advice or choices):
        advice = suggest_surface(log, made.warm_share)
    return made.model_copy(update={"choices": choices | made.choices, "notes": made.notes + advice})


def _kept(value: str | bool, tonight: Choice) -> Choice:
    now = str(tonight.value).lower()
    return Choice(
        value=value, reason=f"kept from earlier runs; the log as it is now would give {now}"
    )
