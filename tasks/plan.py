"""Choose the contexts, and keep the choices from one night to the next."""

import pandas as pd
from prefect.states import State

from recsys.log import HOUR
from recsys.splits.fingerprint import fingerprints
from recsys.splits.split import Choice, Plan, Split
from recsys.store.memory import Memory
from recsys.store.stages import Output, Stage
from tasks import markdown
from tasks.loading import ContextRef, LogRef
from tasks.results import Results
from tasks.stage import Job, run_stage, stage_task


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
        artifact = markdown.page("Contexts", markdown.table(cuts, 50), notes=chosen.notes)
        return Output({"contexts": cuts}, artifact, facts)

    inputs = log.digest, split, repeats, job.study.layouts.shelves
    return run_stage(job, "plan", "serving", inputs, compute, holds=lambda facts: facts["settled"])


def choose_contexts(job: Job, results: Results) -> Plan:
    """Plan from the data, and again if an earlier night chose otherwise."""
    study, split, log = job.study, job.study.split, results.log
    stage = results.add(plan.submit(job, log, split, study.repeats).result())
    chosen = Plan.model_validate(stage.facts["plan"])
    memory = Memory(
        job.workspace, study.source.events, split.kind, bool(getattr(split, "pivots", 0))
    )
    tonight = {name: choice.value for name, choice in chosen.choices.items()}
    kept = {name: value for name, value in memory.recall().items() if name in tonight}
    if changed := {name: value for name, value in kept.items() if value != tonight[name]}:
        split = split.model_copy(update={"window": kept["window"]} if "window" in kept else {})
        stage = results.add(
            plan.submit(job, log, split, kept.get("repeats", study.repeats)).result()
        )
        again = Plan.model_validate(stage.facts["plan"])
        reasons = {name: _kept(value, tonight[name]) for name, value in changed.items()}
        chosen = again.model_copy(update={"choices": chosen.choices | again.choices | reasons})
    memory.keep({name: choice.value for name, choice in chosen.choices.items()})
    seen = zip(chosen.cuts, stage.facts["seen"], strict=True)
    results.contexts = [ContextRef(log, split, cut, chosen.repeats, digest) for cut, digest in seen]
    results.choose(chosen.choices)
    results.say(*chosen.notes, f"Contexts: {', '.join(cut.name for cut in chosen.cuts)}.")
    return chosen


def _kept(value: str | bool, tonight: str | bool | float) -> Choice:
    reason = f"kept from earlier runs; the log as it is now would give {str(tonight).lower()}"
    return Choice(value=value, reason=reason)
