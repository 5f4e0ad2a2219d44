"""Choosing the contexts, and keeping the choices from one night to the next."""

from dataclasses import dataclass

import pandas as pd

from recsys.analysis.personas import Persona, persona_likes
from recsys.errors import InputError
from recsys.log import HOUR, Log
from recsys.pipeline import shared
from recsys.pipeline.job import Job
from recsys.pipeline.reading import LogRef
from recsys.pipeline.result import Result
from recsys.ranking.layouts import Layouts
from recsys.splits.context import Context
from recsys.splits.fingerprint import fingerprints
from recsys.splits.split import Choice, Plan, Split, SplitPoint
from recsys.splits.temporal import Temporal
from recsys.statistics.segments import Segments, attribute_groups
from recsys.store.keys import digest
from recsys.store.tables import Table
from recsys.study import Study
from recsys.surfaces import DEFAULT_SURFACE, SurfaceName, surface_named
from recsys.surfaces.choice import choose_surface, suggest_surface
from recsys.surfaces.surface import RequestOptions


class NoContextError(InputError):
    """The log and the study are sound, but the split finds nothing to test."""


class Planning(Result):
    contexts: Table
    plan: Plan
    fingerprints: list[str]
    groups: dict[str, list]
    """How each of the users' attributes is cut into segments."""
    settled: bool
    """Until an hour after the last event, its window may not have ended yet."""

    def is_fresh(self, now: int) -> bool:
        return self.settled


class ContextRef:
    """A context is rebuilt from tonight's log, and keyed by only what it can see of it."""

    def __init__(
        self, log: LogRef, split: Split, cut: SplitPoint, repeats: bool, seen: str
    ) -> None:
        self.log, self.split, self.cut, self.repeats = log, split, cut, repeats
        self.name = cut.name
        self.digest = digest(seen, cut, repeats, split.model_dump(exclude=set(split.choosing)))

    def build(self) -> Context:
        return self.split.context(self.log.load(), self.cut, self.repeats)

    def load(self) -> Context:
        return shared.latest("context", self.digest, self.build)


@dataclass(frozen=True, eq=False)
class Planned:
    study: Study
    """With all that the data decided written out."""
    log: LogRef
    log_id: str
    """What the workspace remembers about this log is kept under this name."""
    contexts: list[ContextRef]
    plan: Plan
    groups: dict[str, list]

    @property
    def dated(self) -> bool:
        return self.contexts[0].cut.pivot is not None


def choose_contexts(job: Job, study: Study, log: LogRef, log_id: str = "") -> Planned:
    """Plan from the data, and again if an earlier night chose otherwise for the same log."""
    named = study.max_requests, study.layouts.shelves, study.personas, study.segments
    split, surface = study.split, study.surface
    planning = job.run(plan, log, split, study.repeats, surface, *named, now=job.now)
    choices = planning.plan.choices
    own_name = [surface] if surface_named(surface).in_window else []
    place = ["chosen"] if "surface" in choices else own_name
    memory = job.memory(log_id, split.kind, bool(getattr(split, "pivots", ())), *place)
    kept = memory.recall()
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
    memory.keep({name: choice.value for name, choice in choices.items()})
    chosen = planning.plan.model_copy(update={"choices": choices})
    job.say(*(f"{name} is {choice}." for name, choice in choices.items()), *chosen.notes)
    job.say(f"Contexts: {', '.join(cut.name for cut in chosen.cuts)}.")
    contexts = [
        ContextRef(log, study.split, cut, chosen.repeats, seen)
        for cut, seen in zip(chosen.cuts, planning.fingerprints, strict=True)
    ]
    return Planned(study.with_plan(chosen), log, log_id, contexts, chosen, planning.groups)


def plan(
    log: LogRef,
    split: Split,
    repeats: bool | None,
    surface: SurfaceName | None,
    max_requests: int | None,
    shelves: list[str],
    personas: list[Persona],
    segments: Segments,
    *,
    now: int,
) -> Planning:
    """What the study names in the log is checked here, before any model is fitted."""
    whole = log.load()
    Layouts(shelves=shelves).check_shelves(whole.items)
    if personas:
        persona_likes(personas, whole.items)
    groups = attribute_groups(whole.users, segments, whole.events.user)
    try:
        chosen = _plan(whole, split, repeats, surface, max_requests, now)
    except InputError as error:
        raise NoContextError(str(error)) from None
    names, seen = [cut.name for cut in chosen.cuts], fingerprints(whole, chosen.cuts)
    return Planning(
        contexts=Table(
            pd.DataFrame({"context": names, "window": chosen.window, "fingerprint": seen})
        ),
        plan=chosen,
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
    advice = suggest_surface(log, made.warm_share) if is_open and not choices else []
    return made.model_copy(update={"choices": choices | made.choices, "notes": made.notes + advice})


def _kept(value: str | bool, tonight: Choice) -> Choice:
    now = str(tonight.value).lower()
    return Choice(
        value=value, reason=f"kept from earlier runs; the log as it is now would give {now}"
    )
