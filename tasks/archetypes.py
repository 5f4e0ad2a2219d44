"""Who the users are, and what each model shows them: archetypes, and the long tail."""

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
from prefect.states import State

from recsys.analysis.archetypes import Membership, find_archetypes
from recsys.analysis.long_tail import long_tail as spread
from recsys.analysis.personas import as_pages
from recsys.log import Events, Log
from recsys.metrics.measure import SET_COLUMNS, Measures
from recsys.serving.layouts import TOP
from recsys.store.stages import Output, Stage
from tasks import markdown
from tasks.loading import CORES, ContextRef
from tasks.results import Results
from tasks.stage import Job, run_stage, stage_task

_METRICS = ("ndcg", "hit_ratio", "recall")
_NONE = "There are no archetypes: too few users with differing likes precede the contexts."


@stage_task("find the archetypes")
def archetypes(job: Job, results: Results) -> State[Stage]:
    options, names = job.study.archetypes, list(dict.fromkeys([job.study.metric, *_METRICS]))
    splits, lists, measures = (results.named(name) for name in ("split", "recommend", "measure"))

    def compute() -> Output:
        with CORES:
            log, training = _training(results.contexts)
            tested = [stage for stage in splits if stage.context in training]
            users = {str(stage.context): stage.frame("users").user_id for stage in tested}
            found = find_archetypes(log, training, users, options)
        if found is None:
            nobody = pd.DataFrame(columns=["archetype", "users", "name", "share"])
            return Output({"archetypes": nobody}, markdown.page("Archetypes", notes=[_NONE]))
        tables = {
            "archetypes": found.sizes(),
            "archetype_likes": found.likes,
            "archetype_metrics": _metrics(found, measures, names),
            "archetype_pages": _pages(found.typical(), lists, log.items),
        }
        shown = markdown.table(tables["archetypes"].drop(columns="name"), options.count)
        return Output({**tables}, markdown.page("Archetypes", shown))

    stages = [(one.context, one.model, one.digest) for one in splits + lists + measures]
    inputs = [context.digest for context in results.contexts], stages, options, names
    return run_stage(job, "archetypes", "analysis", inputs, compute)


@stage_task("trace the long tail")
def long_tail(job: Job, results: Results) -> State[Stage]:
    context = results.contexts[-1]
    lists = [stage for stage in results.named("recommend") if stage.context == context.name]

    def compute() -> Output:
        exposure = {str(stage.model): _exposure(stage) for stage in lists}
        with CORES:
            table = spread(context.load().past, exposure)
        shares = table.pivot(index="bin", columns="model", values="exposure_share")
        shown = markdown.table(shares.reset_index(names=""), len(shares))
        title = "Exposure, from the most used part of the catalogue to the least"
        return Output({"long_tail": table}, markdown.page(title, shown))

    inputs = context.digest, [(stage.model, stage.files["lists"]) for stage in lists]
    return run_stage(job, "long_tail", "analysis", inputs, compute)


def _training(contexts: list[ContextRef]) -> tuple[Log, dict[str, Events]]:
    """One fold's training events are another's truth, so of folds only the last is used."""
    last = contexts[-1]
    if last.cut.pivot is None:
        past = last.load().past
        return past, {last.name: past.events}
    log = last.log.load()
    ends = {one.name: log.events.count_before(one.cut.pivot or 0) for one in contexts}
    return log, {name: log.events[:end] for name, end in ends.items()}


def _metrics(found: Membership, stages: list[Stage], names: list[str]) -> pd.DataFrame:
    files = {(stage.context, stage.model): stage.file(TOP) for stage in stages}

    def read(context: str, model: str) -> Measures:
        present = [name for name in names if name in pq.read_schema(files[context, model]).names]
        values = pd.read_parquet(files[context, model], columns=present)
        return Measures({TOP: values}, pd.DataFrame(columns=SET_COLUMNS), {})

    return found.metrics(list(dict.fromkeys(str(stage.model) for stage in stages)), read)


def _pages(typical: pd.DataFrame, stages: list[Stage], items: pd.DataFrame) -> pd.DataFrame:
    pages = []
    for stage in stages:
        if len(members := typical[typical.context == stage.context]):
            theirs = [("user_id", "in", list(members.user_id))]
            shown = pd.read_parquet(stage.file("lists"), filters=theirs)
            shown["user_id"] = shown.user_id.astype("str").map(
                members.set_index("user_id").archetype
            )
            pages.append(as_pages(shown, str(stage.model), items, "archetype"))
    return pd.concat(pages)


def _exposure(stage: Stage) -> pd.Series:
    shown = pq.read_table(stage.file("lists"), columns=["layout", "item_id"]).to_pandas()
    items = shown.item_id.cat
    top = items.codes.to_numpy()[shown.layout == TOP]
    return pd.Series(np.bincount(top, minlength=len(items.categories)), items.categories)
