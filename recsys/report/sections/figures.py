"""This module chooses the charts that a run has the numbers for, and gives them captions."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from markupsafe import Markup

from recsys.display.nouns import in_own_words, metric_noun, metric_title
from recsys.metrics.measure import EVERYONE
from recsys.online.bias import ALL_LIKES, UNSHOWN, accuracy_metric
from recsys.ranking.lists import TOP
from recsys.report import charts
from recsys.report.charts import Spec, svg
from recsys.report.findings import Findings, followed
from recsys.report.sections.experiment import night_by_night
from recsys.statistics.summary import POOLED

_TRADE_OFFS, _MOST_TRADE_OFFS = ("pairwise_distance", "self_information", "coverage"), 2
_BANDS = np.array([0.05, 0.2, 0.5, 1])


@dataclass(frozen=True)
class Figure:
    """A chart is drawn, and has a title and a caption that says how to read it."""

    title: str
    caption: str
    svg: Markup


Drafts = Iterator[tuple[str, str, Spec]]


def figures(found: Findings) -> dict[str, list[Figure]]:
    """Draw every chart, grouped by the name of its section."""
    of_models = {
        "contexts": _over_contexts,
        "nights": _over_nights,
        "variety": _trade_offs,
        "long_tail": _long_tail,
        "production": _imitation,
    }
    makers = {"experiment": night_by_night} | (of_models if found.shown else {})
    return {
        section: [Figure(title, caption, svg(spec)) for title, caption, spec in make(found)]
        for section, make in makers.items()
    }


def _over_contexts(found: Findings) -> Drafts:
    if len(found.contexts) > 1:
        where = "at each date" if found.headline.dated else "in each fold"
        yield from _traces(found, _by_context(found), [*found.contexts], where)


def _over_nights(found: Findings) -> Drafts:
    if len(found.nights):
        rows = pd.concat([found.nights, _by_context(found)])
        yield from _traces(found, rows, sorted(set(rows.context)), "across nights")


def _by_context(found: Findings) -> pd.DataFrame:
    rows = found.metrics
    return rows[(rows.context != POOLED) & (rows.layout == TOP) & (rows.segment == EVERYONE)]


def _traces(found: Findings, rows: pd.DataFrame, steps: list[str], where: str) -> Drafts:
    rows = rows[rows.model.isin([model.label for model in found.shown]) & rows.value.notna()]
    for name in followed(found.study.metric):
        own = rows[rows.metric == name]
        points = pd.DataFrame({"model": own.model, "x": own.context, "y": own.value})
        if len(points):
            spec = charts.lines(points, found.shown, steps, _axis_title(found, name))
            yield f"{metric_title(name, found.headline.subject)} {where}", "", spec


def _trade_offs(found: Findings) -> Drafts:
    metric, estimates = accuracy_metric(found.study.metric).name, found.estimates
    for name in [one for one in _TRADE_OFFS if one in estimates.names()][:_MOST_TRADE_OFFS]:
        rows = [
            (model.label, x.value, y.value)
            for model in found.shown
            if (x := estimates.get(model.label, name)) and (y := estimates.get(model.label, metric))
        ]
        if rows:
            points = pd.DataFrame(rows, columns=["model", "x", "y"])
            noun = metric_noun(name, found.headline.subject)
            spec = charts.scatter(points, found.shown, noun, _axis_title(found, metric))
            yield f"Accuracy and {noun}", f"{noun.capitalize()}: {found.metric(name).meaning}", spec


def _long_tail(found: Findings) -> Drafts:
    if not found.analysis.long_tail:
        return
    table = found.analysis.long_tail.long_tail.frame()
    bins = table.drop_duplicates("bin").set_index("bin")
    exposure = table.pivot(index="bin", columns="model", values="exposure_share")
    shown = exposure[[model.label for model in found.shown]]
    shares = pd.concat([bins.event_share.rename("(the log)"), shown], axis=1)
    yield (
        "Where each model looks",
        "Each bar is all that a model showed, from the most used items (dark) to the least used "
        "(light). The first bar is what users did by themselves.",
        charts.stacks(_in_bands(shares, bins.catalogue_share.cumsum()), found.shown),
    )


def _in_bands(shares: pd.DataFrame, ends: pd.Series) -> pd.DataFrame:
    """Sum the bins' rows into a few columns, named by the part of the catalogue in each."""
    band = np.searchsorted(np.ceil(_BANDS * len(ends)), np.arange(len(ends)) + 1)
    last = ends.groupby(band).max()
    edges = zip(last.shift(fill_value=0), last, strict=True)
    names = [f"{100 * low:.0f}–{high:.0%}" if low else f"top {high:.0%}" for low, high in edges]
    return shares.groupby(band).sum().set_axis(names).T


def _imitation(found: Findings) -> Drafts:
    if not found.analysis.imitation:
        return
    table = found.analysis.imitation.imitation.frame()
    rows = table[table.measure.isin([ALL_LIKES, UNSHOWN]) & table.value.notna()]
    if len(rows):
        steps = {one: in_own_words(one, found.headline.subject) for one in (ALL_LIKES, UNSHOWN)}
        points = pd.DataFrame({"model": rows.model, "x": rows.measure.map(steps), "y": rows.value})
        y_title = _axis_title(found, rows.metric.iloc[0])
        yield (
            "Accuracy without production's help",
            "On the right, what production showed no longer counts. That costs good models too, so "
            "a fall alone proves nothing. A model is flattered if its line crosses under another.",
            charts.lines(points, found.shown, [*steps.values()], y_title),
        )


def _axis_title(found: Findings, metric: str) -> str:
    noun = metric_noun(metric, found.headline.subject)
    return f"{noun} ({found.metric(metric).better} is better)"
