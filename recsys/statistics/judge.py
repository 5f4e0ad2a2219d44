"""From each user's values to the tables of a run. A few models are in memory at a time."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

import pandas as pd

from recsys.compute.threads import as_they_come
from recsys.metrics.measure import EVERYONE, Measures
from recsys.metrics.own import OwnMetric
from recsys.metrics.registry import Own, metric_named
from recsys.ranking.layouts import TOP
from recsys.statistics.comparisons import (
    differences,
    ratio_differences,
    sign_of,
    with_corrected_verdicts,
)
from recsys.statistics.panel import Panel
from recsys.statistics.segments import Segments
from recsys.statistics.summary import COLUMNS, POOLED, ModelValues, rows_with, summarise
from recsys.statistics.tails import Concentration, concentration
from recsys.statistics.weak_points import other_tests, places
from recsys.surfaces import DEFAULT_SURFACE, SurfaceName


@dataclass(frozen=True)
class Question:
    """Which of these models is best?"""

    models: list[str]
    """Those that have results."""
    baseline: str
    metric: str
    unpersonalised: list[str]
    dated: bool
    """The contexts are dates, in order, rather than folds."""
    surface: SurfaceName = DEFAULT_SURFACE
    own: list[OwnMetric] = field(default_factory=list)
    segments: Segments = field(default_factory=Segments)

    def best_unpersonalised(self, best_first: Iterable[str]) -> str | None:
        return next((model for model in best_first if model in self.unpersonalised), None)


@dataclass(frozen=True, eq=False)
class Verdicts:
    metrics: pd.DataFrame
    comparisons: pd.DataFrame
    """Every model against the baseline."""
    rivals: pd.DataFrame
    """The leading model against every other, on the deciding metric, in the same columns."""
    concentrated: list[Concentration] = field(default_factory=list)
    """The sums over top lists of which a few users make most."""
    places: pd.DataFrame = field(default_factory=pd.DataFrame)
    """The uncorrected tests among which the leader's weak points are looked for."""


def judge(panel: Panel, read: Callable[[str, str], Measures], question: Question) -> Verdicts:
    """`read` gives the measures of a context and a model."""

    def values_of(model: str) -> ModelValues:
        return ModelValues(panel, model, [read(at, model) for at in panel.contexts], question.own)

    baseline = values_of(question.baseline) if question.baseline in question.models else None

    def judge_one(model: str) -> tuple[pd.DataFrame, list[pd.DataFrame], list[Concentration]]:
        if baseline and model == baseline.model:
            return summarise(baseline), [], [*_concentrated(baseline, question)]
        values = values_of(model)
        tests = [_against(values, baseline, question.dated)] if baseline else []
        return summarise(values), tests, [*_concentrated(values, question)]

    judged = [*as_they_come(judge_one, question.models)]
    tables = [means for means, _, _ in judged] or [pd.DataFrame(columns=COLUMNS)]
    tests = [test for _, some, _ in judged for test in some]
    concentrated = [one for _, _, some in judged for one in some]
    metrics = pd.concat(tables, ignore_index=True)
    best_first = standings(metrics, question.metric, own=question.own).index
    rivals, others = _rivals(values_of, [*best_first], question)
    of_baseline, of_leader = (with_corrected_verdicts(one, question.own) for one in (tests, rivals))
    return Verdicts(metrics, of_baseline, of_leader, concentrated, places(rivals, others))


def standings(
    metrics: pd.DataFrame, metric: str, segment: str = EVERYONE, own: Own = ()
) -> pd.DataFrame:
    """Each model's pooled row for a metric of the top list, best first."""
    rows = rows_with(metrics, context=POOLED, layout=TOP, segment=segment, metric=metric)
    lowest_first = sign_of(metric, own) < 0
    return rows.set_index("model").sort_values("value", ascending=lowest_first, kind="stable")


def _against(values: ModelValues, baseline: ModelValues, dated: bool) -> pd.DataFrame:
    shared = (column for column in values.columns if column in baseline.columns)
    pairs = ((column, values[column], baseline[column]) for column in shared)
    tables = [differences(values.panel, pairs, dated, values.own)]
    tables += [
        ratio_differences(values.panel, column, values.ratio(column), baseline.ratio(column), dated)
        for column in values.ratios
    ]
    return pd.concat(tables).assign(model=values.model, baseline=baseline.model)


def _concentrated(values: ModelValues, question: Question) -> Iterator[Concentration]:
    """Of cut-offs, only one that decides."""
    for layout, name in values.columns:
        metric = metric_named(name, question.own)
        wanted = layout == TOP and metric.heavy_tailed
        if wanted and (name == question.metric or not metric.cutoff):
            found = concentration(values.panel, values[layout, name], values.model, name)
            if found:
                yield found


def _rivals(
    values_of: Callable[[str], ModelValues], best_first: list[str], question: Question
) -> tuple[list[pd.DataFrame], list[pd.DataFrame]]:
    """The leader against each other model: on the deciding metric, and where it may be weak."""
    if len(best_first) < 2:
        return [], []
    leader, decides, dated = values_of(best_first[0]), (TOP, question.metric), question.dated
    main = {question.baseline, best_first[1], question.best_unpersonalised(best_first)}
    whole, deciding, others = leader.panel.undivided(), [], []
    for rival in map(values_of, best_first[1:]):
        pair = decides, leader[decides], rival[decides]
        table = differences(leader.panel, [pair], dated, question.own)
        deciding.append(table.assign(model=leader.model, baseline=rival.model))
        others += other_tests(whole, leader, rival, question.metric, dated, rival.model in main)
    return deciding, others
