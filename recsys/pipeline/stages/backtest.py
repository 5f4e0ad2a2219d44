"""The backtest runs `split` in every context, and `recommend` and `measure` for every model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from recsys.compute.threads import take
from recsys.display import markdown
from recsys.errors import ModelError
from recsys.metrics.measure import Measures, left_out_notes, measure
from recsys.metrics.own import OwnMetric
from recsys.metrics.reference import Reference
from recsys.models import run
from recsys.models.combined.members import Cost, MemberLists, depths_needed
from recsys.models.model import Model
from recsys.pipeline.resources import CORES, cached_in_slot
from recsys.pipeline.stage import Job, Result, stage, table_page
from recsys.pipeline.stages.plan import ContextRef, PlannedStudy
from recsys.ranking.lists import PAGE, TOP, Layouts, Lists
from recsys.ranking.sameness import same_for_everyone
from recsys.splits.context import Context
from recsys.statistics.results import ComparisonSpec
from recsys.statistics.segments import Segments, segments_of
from recsys.store.tables import Arrays, Table
from recsys.surfaces.requests import KEYS
from recsys.text import duration, percent, size

_COUNTS = "_counts"


class SplitResult(Result):
    """A split gives one context's truth, its requests, their segments, and its sizes."""

    truth: Table
    """Each right item of each request has a row, which says if it was `available` to that user."""
    users: Table
    """Despite its stored name, this table has a row for each request, with the request's `KEYS`."""
    segments: Table
    """Each request has a row here, with a column for each way of grouping requests."""
    training_events: int
    catalogue: int
    test_users: int
    """This counts the requests. On the home page there is one for each user."""
    warm_users: int
    truth_pairs: int
    truth_outside_catalogue: float
    truth_on_no_shelf: float | None
    shelves: list[str]

    @property
    def sizes(self) -> dict[str, Any]:
        return {name: fact for name, fact in self.facts.items() if name not in Result.model_fields}

    def gains(self) -> np.ndarray:
        """Read the gain of each row of the truth, which only a log with values has."""
        return self.truth.arrays(["gain"])["gain"]

    def heading(self, size: str) -> str:
        """Give the words that people use for one of the `sizes`."""
        unit = "requests" if "request" in self.users.columns else "users"
        return size.replace("users", unit).replace("_", " ")

    def artifact(self) -> str:
        shown = {self.heading(name): one for name, one in self.sizes.items() if one is not None}
        shown |= {name: percent(one) for name, one in shown.items() if isinstance(one, float)}
        return markdown.page(f"Training and test events at {self.context}", markdown.facts(shown))


class RecommendResult(Result):
    """These are one model's lists in one context, with what it cost to make them."""

    lists: Table
    users: Table
    """Each request has its refresh clicks here, and whether it got the fallback order."""
    ratings: Table | None
    best: Table | None
    """If other models use its best items, each place of each request has an `item` number here,
    and whether the model `scored` it."""
    reacts: bool
    costs: dict[str, Cost]
    """This has the model's own cost and each member's, by label. `seconds` is their sum."""
    seconds: dict[str, float]
    peak_memory: int | None
    fallback_share: float
    filled_share: float = 0
    """The fallback order filled this share of the places, in whole lists or at their ends."""
    personalised: bool = True
    """This is false if the model ignores who asks, or is seen to give everyone the same list."""
    diagnostics: dict[str, Any]
    example: list[dict[str, str]]
    """These are the first items of one top list."""

    def shown(self, context: Context, layouts: Layouts) -> Lists:
        """Decode the lists into the context's item numbers."""
        tables, page = (self.lists.arrow(), self.users.arrow()), layouts.page(context.past)
        return Lists.from_tables(*tables, context.items.item_id, layouts.top, page)

    def for_others(self, context: Context, layouts: Layouts) -> MemberLists:
        """Decode all that a model needs of this one as its member."""
        lists = self.shown(context, layouts)
        if self.best:
            best = {
                name: one.reshape(len(lists.top), -1) for name, one in self.best.arrays().items()
            }
            lists = replace(lists, top=best["item"], scored=best["scored"])
        return MemberLists(lists, self.reacts, costs=self.costs)

    def artifact(self) -> str:
        shown: dict[str, Any] = durations(self.seconds)
        shown["lists in the fallback order"] = percent(self.fallback_share)
        for name, value in self.diagnostics.items():
            shown[name.replace("_", " ")] = [*value][:5] if isinstance(value, dict) else value
        example = pd.DataFrame(self.example, columns=["item_id", "title", "category"])
        blocks = markdown.facts(shown), "One of them starts with:", markdown.table(example)
        title = f"The lists of {self.model} at {self.context}"
        return markdown.page(title, *blocks, notes=self.notes)


def durations(seconds: dict[str, float]) -> dict[str, str]:
    """Word a model's times for an artifact."""
    return {
        name.removesuffix("_seconds").replace("_", " "): duration(one)
        for name, one in seconds.items()
    }


class MeasureResult(Result):
    """These are one model's metrics in one context, with a row for each request and layout."""

    top: Table
    per_category: Table | None = None
    top_counts: Table | None = None
    per_category_counts: Table | None = None
    sets: Table
    """This holds the metrics of all the lists together, such as coverage."""
    left_out: dict[str, str]
    """This maps each metric that could not be measured to the reason."""

    def measures(self) -> Measures:
        per_user, counts = (
            {one: _values(table) for one in (TOP, PAGE) if (table := self.tables.get(one + end))}
            for end in ("", _COUNTS)
        )
        return Measures(per_user, self.sets.frame(), self.left_out, counts)

    def artifact(self) -> str:
        layouts = self.measures().per_user.items()
        means = pd.DataFrame({name: pd.DataFrame(one, dtype=float).mean() for name, one in layouts})
        title = f"The metrics of {self.model} at {self.context}"
        return table_page(title, means.reset_index(names="metric"), *self.notes)


@dataclass(eq=False)
class Backtest:
    """A backtest holds each context's split, and the lists and metrics of each model there."""

    splits: list[SplitResult] = field(default_factory=list)
    lists: list[RecommendResult] = field(default_factory=list)
    measurements: list[MeasureResult] = field(default_factory=list)

    @property
    def models(self) -> list[str]:
        return list(dict.fromkeys(str(one.model) for one in self.lists))

    @property
    def peak_memory(self) -> dict[str, int]:
        """This maps each model that had a process of its own to its peak memory, in bytes."""
        peaks = sorted((one.peak_memory, str(one.model)) for one in self.lists if one.peak_memory)
        return {model: peak for peak, model in peaks}

    def with_findings(self, spec: ComparisonSpec) -> ComparisonSpec:
        """Add what only the lists can tell: the shares of fallback, and who personalises."""
        requests = {one.context: one.test_users for one in self.splits}

        def pooled(share: str) -> dict[str, float]:
            totals = dict.fromkeys(self.models, 0.0)
            for one in self.lists:
                totals[str(one.model)] += getattr(one, share) * requests[one.context]
            return {m: round(total / sum(requests.values()), 12) for m, total in totals.items()}

        personalised = {one.model for one in self.lists if one.personalised}
        return replace(
            spec,
            fallback=pooled("fallback_share"),
            filled=pooled("filled_share"),
            unpersonalised=[model for model in self.models if model not in personalised],
        )


def run_backtest(job: Job, planned: PlannedStudy) -> Backtest:
    """Test one context at a time, so that only one is in memory. A cluster gets them all at once.

    A model that fails anywhere is left out everywhere: its mean over some of the contexts could
    not be compared with the others' means.
    """
    backtest, contexts = Backtest(), planned.contexts
    for batch in [contexts] if job.on_cluster else [[context] for context in contexts]:
        _evaluate(job, planned, batch, backtest)
    failed = job.failures
    backtest.lists = [one for one in backtest.lists if one.model not in failed]
    backtest.measurements = [one for one in backtest.measurements if one.model not in failed]
    for model, peak in backtest.peak_memory.items():
        job.say(f'Model "{model}" used {size(peak)} of memory at most.', tone="detail")
    return backtest


def _evaluate(
    job: Job, planned: PlannedStudy, contexts: list[ContextRef], backtest: Backtest
) -> None:
    study, layouts = planned.study, planned.study.layouts
    splitting = [job.submit(split, at, layouts, study.segments, planned.groups) for at in contexts]
    splits = {at: job.add(done()) for at, done in zip(contexts, splitting, strict=True)}
    asked = study.extra_metrics, study.own_metrics
    measuring = {
        (at, lists.model): (
            lists,
            job.submit(measure_lists, at, lists, splits[at].segments, layouts, *asked),
        )
        for at, lists in _recommend_all(job, planned, contexts)
    }
    backtest.splits += splits.values()
    for key in filter(measuring.__contains__, product(contexts, (m.title for m in study.models))):
        lists, done = measuring[key]
        backtest.lists.append(lists)
        backtest.measurements.append(job.add(done()))


def _recommend_all(
    job: Job, planned: PlannedStudy, contexts: list[ContextRef]
) -> Iterator[tuple[ContextRef, RecommendResult]]:
    """Make the lists in rounds, so that a model is given those of its members and fits none."""
    study, made = planned.study, dict[tuple[ContextRef, str], RecommendResult]()
    depths = depths_needed(study.models)
    waiting = {model.title: model for model in study.models if model.title not in job.failures}
    while ready := [one for one in waiting.values() if waiting.keys().isdisjoint(one.members())]:
        started = {}
        for at, model in product(contexts, ready):
            waiting.pop(model.title, None)
            if failed := [label for label in model.members() if (at, label) not in made]:
                cause = f'Model "{model.title}" failed, because its member "{failed[0]}" did.'
                job.fail("recommend", at.name, model.title, ModelError(cause))
                continue
            given = [made[at, label] for label in model.members()], depths[model.title]
            whole = planned.model_in(at, model)
            started[at, model.title] = job.submit(recommend, at, whole, study.layouts, *given)
        for (at, label), done in started.items():
            try:
                made[at, label] = job.add(done())
            except ModelError as error:
                job.fail("recommend", at.name, label, error)
            else:
                yield at, made[at, label]


@stage("split", "split at {context.name}")
def split(
    context: ContextRef, layouts: Layouts, options: Segments, groups: dict[str, list]
) -> SplitResult:
    with CORES:
        loaded = context.load()
        truth = pa.concat_tables(map(_compact, loaded.truth_in_pieces()))
        segments = segments_of(loaded, options, groups, dated=context.cut.pivot is not None)
    items, page = loaded.truth.indices, layouts.page(loaded.past)
    on_shelf = take(page.shelf_of(loaded.items) >= 0, items)
    return SplitResult(
        context=loaded.name,
        truth=Table(truth),
        users=Table(loaded.requests.keys()),
        segments=Table(segments),
        training_events=len(loaded.past.events),
        catalogue=loaded.past.catalogue_size,
        test_users=len(loaded.users),
        warm_users=int(loaded.warm.sum()),
        truth_pairs=len(truth),
        truth_outside_catalogue=float(1 - (items < loaded.past.catalogue_size).mean()),
        truth_on_no_shelf=float(1 - on_shelf.mean()) if page.shelves else None,
        shelves=page.shelves,
        notes=loaded.notes,
    )


def _compact(piece: pd.DataFrame) -> pa.Table:
    """Short ids take a third less memory with Arrow's narrow offsets than with those of pandas."""
    table = Table(piece).arrow()
    kinds = [pa.string() if kind == pa.large_string() else kind for kind in table.schema.types]
    return table.cast(pa.schema(zip(table.column_names, kinds, strict=True), table.schema.metadata))


@stage("recommend", "recommend with {model.title} at {context.name}")
def recommend(
    context: ContextRef,
    model: Model,
    layouts: Layouts,
    members: Sequence[RecommendResult] = (),
    depth: int = 0,
) -> RecommendResult:
    """Other models need the model's best `depth` items, which are then stored too."""
    with CORES:
        loaded = context.load()
        given = {str(one.model): one.for_others(loaded, layouts) for one in members}
        # With a depth, the lists say which of their places the fallback order filled.
        result = run.recommend(model, loaded, layouts, given, max(depth, 1))
        personalised = model.personalised and not same_for_everyone(result.lists, loaded.requests)
    deep = result.for_others.lists
    assert deep.scored is not None
    tables = result.lists.to_tables(
        loaded.requests.keys(), loaded.items.item_id, layouts.page(loaded.past)
    )
    top = result.lists.top[loaded.warm.argmax(), :10]
    return RecommendResult(
        context=loaded.name,
        model=model.title,
        lists=Table(tables["lists"]),
        users=Table(tables["users"]),
        ratings=None if result.ratings is None else Table(result.ratings),
        best=Table({"item": deep.top.ravel(), "scored": deep.scored.ravel()}) if depth else None,
        reacts=result.for_others.reacts,
        costs=dict(result.for_others.costs),
        seconds=result.seconds,
        peak_memory=result.peak_memory,
        fallback_share=float(result.lists.fallback.mean()),
        filled_share=result.lists.filled_share,
        personalised=personalised,
        diagnostics=result.diagnostics,
        example=loaded.items.iloc[top[top >= 0]][["item_id", "title", "category"]].to_dict(
            "records"
        ),
        notes=result.notes,
    )


@stage("measure", "measure {lists.model} at {context.name}")
def measure_lists(
    context: ContextRef,
    lists: RecommendResult,
    segments: Table,
    layouts: Layouts,
    asked: list[str],
    own: list[OwnMetric],
) -> MeasureResult:
    loaded, ratings = context.load(), lists.ratings and lists.ratings.frame()
    shown, page = lists.shown(loaded, layouts), layouts.page(loaded.past)
    with CORES:
        reference = cached_in_slot("reference", context.digest, lambda: Reference.of(loaded))
        result = measure(
            shown, reference, page, segments.frame(), lists.seconds, asked, ratings, own
        )
    keys = Table(loaded.requests.keys()).arrow()
    tables = result.per_user | {layout + _COUNTS: one for layout, one in result.counts.items()}
    notes = left_out_notes(result.left_out)
    return MeasureResult(
        context=loaded.name,
        model=lists.model,
        **{name: _keyed(keys, values) for name, values in tables.items()},
        sets=Table(result.sets),
        left_out=result.left_out,
        notes=notes,
        routine=notes,
    )


def _keyed(keys: pa.Table, values: Arrays) -> Table:
    columns = (pa.array(one, from_pandas=True) for one in values.values())
    return Table(pa.table([*keys.columns, *columns], [*keys.column_names, *values]))


def _values(table: Table) -> Arrays:
    return table.numbers([name for name in table.columns if name not in KEYS])
