"""From each user's values to the tables of a run. Two models are in memory at a time."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from recsys.metrics.measure import EVERYONE, Measures
from recsys.serving.layouts import TOP
from recsys.splits.surfaces import HOME, Surface
from recsys.verdicts.comparisons import differences, sign_of, with_verdicts
from recsys.verdicts.panel import Panel
from recsys.verdicts.summary import COLUMNS, POOLED, Values, summarise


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


@dataclass(frozen=True, eq=False)
class Verdicts:
    metrics: pd.DataFrame
    comparisons: pd.DataFrame
    """Every model against the baseline."""
    rivals: pd.DataFrame
    """The leading model against every other, on the deciding metric, in the same columns."""


def judge(panel: Panel, read: Callable[[str, str], Measures], question: Question) -> Verdicts:
    """`read` gives the measures of a context and a model."""
    decides = (TOP, question.metric)
    means, tests, deciding, baseline = {}, [], {}, None
    for model in sorted(question.models, key=lambda model: model != question.baseline):
        values = Values(panel, model, [read(context, model) for context in panel.contexts])
        means[model], deciding[model] = summarise(values), values[decides]
        if model == question.baseline:
            baseline = values
        elif baseline is not None:
            tests.append(_against(values, baseline, question.dated))
    tables = [means[model] for model in question.models] or [pd.DataFrame(columns=COLUMNS)]
    metrics = pd.concat(tables, ignore_index=True)
    ranked = {model: deciding[model] for model in standings(metrics, question.metric).index}
    return Verdicts(metrics, with_verdicts(tests), _rivals(panel, ranked, question))


def standings(metrics: pd.DataFrame, metric: str, segment: str = EVERYONE) -> pd.DataFrame:
    """Each model's pooled row for a metric of the top list, best first."""
    pooled = (metrics.context == POOLED) & (metrics.layout == TOP) & (metrics.segment == segment)
    rows = metrics[pooled & (metrics.metric == metric)].set_index("model")
    return rows.sort_values("value", ascending=sign_of(metric) < 0, kind="stable")


def _against(values: Values, baseline: Values, dated: bool) -> pd.DataFrame:
    shared = (column for column in values.columns if column in baseline.columns)
    pairs = ((column, values[column], baseline[column]) for column in shared)
    table = differences(values.panel, pairs, dated)
    return table.assign(model=values.model, baseline=baseline.model)


def _rivals(panel: Panel, ranked: dict[str, np.ndarray], question: Question) -> pd.DataFrame:
    tests, leader = [], next(iter(ranked), "")
    for rival in list(ranked)[1:]:
        pair = (TOP, question.metric), ranked[leader], ranked[rival]
        tests.append(
            differences(panel, [pair], question.dated).assign(model=leader, baseline=rival)
        )
    return with_verdicts(tests)
