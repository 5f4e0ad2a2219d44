"""From each user's values to the tables of a run. Two models are in memory at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from recsys.metrics.measure import EVERYONE, Measures
from recsys.metrics.own import OwnMetric
from recsys.metrics.registry import Own, metric_named
from recsys.serving.layouts import TOP
from recsys.splits.surfaces import HOME, Surface
from recsys.verdicts.comparisons import differences, ratio_differences, sign_of, with_verdicts
from recsys.verdicts.panel import Panel
from recsys.verdicts.summary import COLUMNS, POOLED, Values, summarise
from recsys.verdicts.tails import Concentration, concentration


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
    surface: Surface = HOME
    own: list[OwnMetric] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class Verdicts:
    metrics: pd.DataFrame
    comparisons: pd.DataFrame
    """Every model against the baseline."""
    rivals: pd.DataFrame
    """The leading model against every other, on the deciding metric, in the same columns."""
    concentrated: list[Concentration] = field(default_factory=list)
    """The sums over top lists of which a few users make most."""


def judge(panel: Panel, read: Callable[[str, str], Measures], question: Question) -> Verdicts:
    """`read` gives the measures of a context and a model."""
    decides = (TOP, question.metric)
    means, tests, deciding, baseline = {}, [], {}, None
    concentrated = list[Concentration]()
    for model in sorted(question.models, key=lambda model: model != question.baseline):
        measures = [read(context, model) for context in panel.contexts]
        values = Values(panel, model, measures, question.own)
        concentrated += _concentrated(values, question)
        means[model], deciding[model] = summarise(values), values[decides]
        if model == question.baseline:
            baseline = values
        elif baseline is not None:
            tests.append(_against(values, baseline, question.dated))
    tables = [means[model] for model in question.models] or [pd.DataFrame(columns=COLUMNS)]
    metrics = pd.concat(tables, ignore_index=True)
    best_first = standings(metrics, question.metric, own=question.own).index
    rivals = _rivals(panel, {model: deciding[model] for model in best_first}, question)
    return Verdicts(metrics, with_verdicts(tests, question.own), rivals, concentrated)


def standings(
    metrics: pd.DataFrame, metric: str, segment: str = EVERYONE, own: Own = ()
) -> pd.DataFrame:
    """Each model's pooled row for a metric of the top list, best first."""
    pooled = (metrics.context == POOLED) & (metrics.layout == TOP) & (metrics.segment == segment)
    rows = metrics[pooled & (metrics.metric == metric)].set_index("model")
    return rows.sort_values("value", ascending=sign_of(metric, own) < 0, kind="stable")


def _against(values: Values, baseline: Values, dated: bool) -> pd.DataFrame:
    shared = (column for column in values.columns if column in baseline.columns)
    pairs = ((column, values[column], baseline[column]) for column in shared)
    tables = [differences(values.panel, pairs, dated, values.own)]
    tables += [
        ratio_differences(values.panel, column, values.ratio(column), baseline.ratio(column), dated)
        for column in values.ratios
    ]
    return pd.concat(tables).assign(model=values.model, baseline=baseline.model)


def _concentrated(values: Values, question: Question) -> Iterator[Concentration]:
    """Of cut-offs, only one that decides."""
    for layout, name in values.columns:
        metric = metric_named(name, question.own)
        wanted = layout == TOP and metric.heavy_tailed
        if wanted and (name == question.metric or not metric.cutoff):
            found = concentration(values.panel, values[layout, name], values.model, name)
            yield from [found] if found else []


def _rivals(panel: Panel, ranked: dict[str, np.ndarray], question: Question) -> pd.DataFrame:
    tests, leader = [], next(iter(ranked), "")
    for rival in list(ranked)[1:]:
        pair = (TOP, question.metric), ranked[leader], ranked[rival]
        table = differences(panel, [pair], question.dated, question.own)
        tests.append(table.assign(model=leader, baseline=rival))
    return with_verdicts(tests, question.own)
