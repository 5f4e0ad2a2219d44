"""This module makes a run's tables from each request's metrics, a few models at a time."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace

import pandas as pd

from recsys.compute.threads import as_they_come
from recsys.ingest.tables.subject import LogSubject
from recsys.metrics.measure import EVERYONE, Measures
from recsys.metrics.own import OwnMetric
from recsys.metrics.registry import OwnDeclarations, metric_named
from recsys.ranking.lists import TOP
from recsys.statistics.comparisons import (
    as_table,
    differences,
    sign_of,
    with_corrected_verdicts,
)
from recsys.statistics.design import SampleDesign
from recsys.statistics.ratios import ratio_test
from recsys.statistics.segments import Segments
from recsys.statistics.summary import COLUMNS, POOLED, Column, ModelColumns, rows_with, summarise
from recsys.statistics.tails import Concentration, concentration
from recsys.surfaces import DEFAULT_SURFACE, SurfaceName

BEYOND_ACCURACY = (
    "ndcg",
    "pairwise_distance",
    "self_information",
    "discovery",
    "calibration",
    "dislikes",
    "value",
)
"""The leader can be weak on these metrics, and on the study's own, unless they decide."""


@dataclass(frozen=True)
class ComparisonSpec:
    """The specification says which models are compared, against what, and on which metric."""

    models: list[str]
    """These are the labels of the models that have results."""
    baseline: str
    metric: str
    dated: bool
    """The contexts are dates, in order, rather than folds."""
    surface: SurfaceName = DEFAULT_SURFACE
    own: list[OwnMetric] = field(default_factory=list)
    segments: Segments = field(default_factory=Segments)
    unpersonalised: list[str] = field(default_factory=list)
    """These models ignore who asks, or gave everyone the same list in every context."""
    fallback: dict[str, float] = field(default_factory=dict)
    """Each model had nothing to say for this share of the requests."""
    filled: dict[str, float] = field(default_factory=dict)
    """The fallback order filled this share of the places in each model's top lists."""
    flattered: list[str] = field(default_factory=list)
    """These models follow the positions in which items were shown, or have a member that does."""
    subject: LogSubject = field(default_factory=LogSubject)
    window: str | None = None
    """Each dated context is judged over this length of time."""

    def best_unpersonalised(self, best_first: Iterable[str]) -> str | None:
        return next((model for model in best_first if model in self.unpersonalised), None)


@dataclass(frozen=True, eq=False)
class ResultTables:
    """These tables hold every mean and every test of a run."""

    metrics: pd.DataFrame
    """Each context, model, layout, segment and metric has a row with a mean and an interval."""
    comparisons: pd.DataFrame
    """Every model is tested against the baseline."""
    rivals: pd.DataFrame
    """The leader is tested against every other model on the deciding metric."""
    concentrated: list[Concentration] = field(default_factory=list)
    """A few users make most of each of these sums over the top lists."""
    weak_point_tests: pd.DataFrame = field(default_factory=pd.DataFrame)
    """The leader's weak points are looked for among these uncorrected tests."""
    ndcg_rivals: pd.DataFrame | None = None
    """Where a heavy-tailed metric decides, these are the `rivals` that ndcg would give."""


def compare_models(
    design: SampleDesign, read: Callable[[str, str], Measures], spec: ComparisonSpec
) -> ResultTables:
    """Summarise and compare the models. `read(context, model)` gives one model's measures."""

    def values_of(model: str) -> ModelColumns:
        return ModelColumns(design, model, [read(at, model) for at in design.contexts], spec.own)

    baseline = values_of(spec.baseline) if spec.baseline in spec.models else None

    def judge_one(model: str) -> tuple[pd.DataFrame, list[pd.DataFrame], list[Concentration]]:
        if baseline and model == baseline.model:
            return summarise(baseline), [], [*_concentrated(baseline, spec)]
        values = values_of(model)
        tests = [_against(values, baseline, spec.dated)] if baseline else []
        return summarise(values), tests, [*_concentrated(values, spec)]

    judged = [*as_they_come(judge_one, spec.models)]
    tables = [means for means, _, _ in judged] or [pd.DataFrame(columns=COLUMNS)]
    tests = [test for _, some, _ in judged for test in some]
    concentrated = [one for _, _, some in judged for one in some]
    metrics = pd.concat(tables, ignore_index=True)
    best_first = ranked_models(metrics, spec.metric, own=spec.own).index
    rivals, weak_point_tests = _rivals(values_of, [*best_first], spec)
    of_baseline, of_leader = (with_corrected_verdicts(one, spec.own) for one in (tests, rivals))
    found = ResultTables(metrics, of_baseline, of_leader, concentrated, weak_point_tests)
    if not metric_named(spec.metric, spec.own).heavy_tailed:
        return found
    by_ndcg = map(values_of, ranked_models(metrics, "ndcg").index)
    return replace(found, ndcg_rivals=with_corrected_verdicts([*_on_ndcg(by_ndcg, spec.dated)]))


def _on_ndcg(best_first: Iterator[ModelColumns], dated: bool) -> Iterator[pd.DataFrame]:
    """Test the first model against each other one."""
    if leader := next(best_first, None):
        whole, column = leader.design.unsegmented(), (TOP, "ndcg")
        for rival in best_first:
            tested = differences(whole, [(column, leader[column], rival[column])], dated)
            yield tested.assign(model=leader.model, baseline=rival.model)


def ranked_models(
    metrics: pd.DataFrame, metric: str, segment: str = EVERYONE, own: OwnDeclarations = ()
) -> pd.DataFrame:
    """Give each model's pooled row for a metric of the top list, best first."""
    rows = rows_with(metrics, context=POOLED, layout=TOP, segment=segment, metric=metric)
    lowest_first = sign_of(metric, own) < 0
    return rows.set_index("model").sort_values("value", ascending=lowest_first, kind="stable")


def _against(values: ModelColumns, baseline: ModelColumns, dated: bool) -> pd.DataFrame:
    """Test a model against the baseline on every layout and metric that both have."""
    shared = (column for column in values.columns if column in baseline.columns)
    pairs = ((column, values[column], baseline[column]) for column in shared)
    tables = [differences(values.design, pairs, dated, values.own)]
    for column in values.ratios:
        tested = ratio_test(values.design, values.ratio(column), baseline.ratio(column), dated)
        tables.append(as_table([column], values.design, tested))
    return pd.concat(tables).assign(model=values.model, baseline=baseline.model)


def _concentrated(values: ModelColumns, spec: ComparisonSpec) -> Iterator[Concentration]:
    """Find the sums that a few users dominate. A metric at a cut-off counts only if it decides."""
    for layout, name in values.columns:
        metric = metric_named(name, spec.own)
        wanted = layout == TOP and metric.heavy_tailed
        if wanted and (name == spec.metric or not metric.cutoff):
            found = concentration(values.design, values[layout, name], values.model, name)
            if found:
                yield found


def _rivals(
    values_of: Callable[[str], ModelColumns], best_first: list[str], spec: ComparisonSpec
) -> tuple[list[pd.DataFrame], pd.DataFrame]:
    """Test the leader against each other model on the deciding metric, and for weak points.

    Only the main rivals count beyond accuracy. Any useless model is more varied than a good one,
    which is no fault of the good one.
    """
    if len(best_first) < 2:
        return [], pd.DataFrame()
    leader, decides, dated = values_of(best_first[0]), (TOP, spec.metric), spec.dated
    main = {spec.baseline, best_first[1], spec.best_unpersonalised(best_first)}
    whole, deciding, others = leader.design.unsegmented(), [], []
    for rival in map(values_of, best_first[1:]):
        names = {"model": leader.model, "baseline": rival.model}
        pair = decides, leader[decides], rival[decides]
        deciding.append(differences(leader.design, [pair], dated, spec.own).assign(**names))
        shared = [column for column in leader.columns if column in rival.columns]
        if kinds := dict(_weak_point_kinds(shared, spec, rival.model in main)):
            pairs = (((TOP, name), leader[TOP, name], rival[TOP, name]) for name in kinds)
            table = differences(whole, pairs, dated, spec.own)
            others.append(table.assign(kind=table.metric.map(kinds), **names))
    segments = [one[one.segment != EVERYONE].assign(kind="segment") for one in deciding]
    return deciding, pd.concat([*segments, *others], ignore_index=True)


def _weak_point_kinds(
    columns: list[Column], spec: ComparisonSpec, beyond_accuracy: bool
) -> Iterator[tuple[str, str]]:
    """Yield each other metric on which the leader could be weak, with its kind of weak point."""
    beyond = {*BEYOND_ACCURACY, *(one.name for one in spec.own)} if beyond_accuracy else set()
    for layout, name in columns:
        metric = metric_named(name, spec.own)
        wanted = name in beyond or (metric.partial and not metric.cutoff)
        if wanted and layout == TOP and name != spec.metric and metric.better != "neither":
            yield name, "items" if metric.partial else "beyond"
