"""Choose the contexts, and keep the choices from one night to the next."""

import pandas as pd
from prefect.states import State

from recsys.errors import InputError
from recsys.log import HOUR
from recsys.sources.origin import origin
from recsys.splits.fingerprint import fingerprints, landmarks
from recsys.splits.split import Choice, Plan, Split
from recsys.store.keys import digest
from recsys.store.memory import Memory
from recsys.store.stages import Output, Stage
from tasks import markdown
from tasks.loading import ContextRef, LogRef
from tasks.results import Results
from tasks.stage import Job, run_stage, stage_task

_WHICH_EVENTS = {"sheets", "columns", "where", "event_types"}


@stage_task("choose the contexts")
def plan(job: Job, log: LogRef, split: Split, repeats: bool | None) -> State[Stage]:
    def compute() -> Output:
        whole = log.load()
        job.study.layouts.check_shelves(whole.items)
        chosen = split.plan(whole, repeats, job.now)
        cuts = pd.DataFrame({"context": [cut.name for cut in chosen.cuts]})
        cuts["window"], cuts["fingerprint"] = chosen.window, fingerprints(whole, chosen.cuts)
        # Until an hour after the last event, its window may not have ended yet.
        settled = job.now >= whole.events.time[-1] + HOUR
        facts = {"plan": chosen, "seen": list(cuts.fingerprint), "settled": settled}
        facts["landmarks"] = landmarks(whole)
        artifact = markdown.page("Contexts", markdown.table(cuts, 50), notes=chosen.notes)
        return Output({"contexts": cuts}, artifact, facts)

    inputs = log.digest, split, repeats, job.study.layouts.shelves
    return run_stage(job, "plan", "serving", inputs, compute, holds=lambda facts: facts["settled"])


def choose_contexts(job: Job, results: Results) -> Plan:
    """Plan from the data, and again if an earlier night chose otherwise for the same log."""
    split = job.study.split
    stage = results.add(plan.submit(job, results.log, split, job.study.repeats).result())
    results.log_id = _recognise(job, stage.facts["landmarks"])
    memory = Memory(job.workspace, results.log_id, split.kind, bool(getattr(split, "pivots", ())))
    chosen, kept = _plan_of(stage), memory.recall()
    settings = {name: kept.get(name, choice.value) for name, choice in chosen.choices.items()}
    if changed := {name for name in settings if settings[name] != chosen.choices[name].value}:
        if "window" in changed:
            split = split.model_copy(update={"window": settings["window"]})
        repeats = kept.get("repeats") if "repeats" in settings else job.study.repeats
        try:
            stage = results.add(plan.submit(job, results.log, split, repeats).result())
        except InputError:
            given_up = " and ".join(sorted(changed))
            results.say(f"With the {given_up} of earlier runs there would be no context now.")
        else:
            reasons = {name: _kept(settings[name], chosen.choices[name]) for name in changed}
            choices = chosen.choices | _plan_of(stage).choices | reasons
            chosen = _plan_of(stage).model_copy(update={"choices": choices})
    memory.keep({name: choice.value for name, choice in chosen.choices.items()})
    results.contexts = [
        ContextRef(results.log, job.study.split, cut, chosen.repeats, seen)
        for cut, seen in zip(chosen.cuts, stage.facts["seen"], strict=True)
    ]
    results.choose(chosen.choices)
    results.say(*chosen.notes, f"Contexts: {', '.join(cut.name for cut in chosen.cuts)}.")
    return chosen


def _recognise(job: Job, marks: list[int]) -> str:
    """A name that stays as a source's log grows, and changes if another log takes its place."""
    source = origin(job.study.source), job.study.source.model_dump(include=_WHICH_EVENTS)
    memory = Memory(job.workspace, "log", source)
    earlier = memory.recall()
    known = not set(marks).isdisjoint(earlier.get("landmarks", ()))
    name: str = earlier["name"] if known else digest(source, marks)
    memory.keep({"name": name, "landmarks": marks})
    return name


def _plan_of(stage: Stage) -> Plan:
    return Plan.model_validate(stage.facts["plan"])


def _kept(value: str | bool, tonight: Choice) -> Choice:
    now = str(tonight.value).lower()
    return Choice(
        value=value, reason=f"kept from earlier runs; the log as it is now would give {now}"
    )
