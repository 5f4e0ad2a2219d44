"""This module makes the table of means, for every context, model, layout, segment and metric."""

from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd

from recsys.frames import STRING
from recsys.metrics.measure import ByLayout, Measures
from recsys.metrics.registry import Metric, OwnDeclarations, metric_named
from recsys.statistics.design import SampleDesign, SufficientStatistics
from recsys.statistics.intervals import MeanEstimate, metric_intervals, share_interval
from recsys.statistics.ratios import Ratio, ratio_mean
from recsys.statistics.segments import too_few
from recsys.statistics.tails import heavy_tailed_sums

POOLED = "all"
COLUMNS = ["context", "model", "layout", "segment", "metric", "value", "low", "high", "users"]
Column = tuple[str, str]
"""A column of values is named by its layout and its metric."""


class ModelColumns:
    """One model's `Measures` of every context are joined into columns of shape (rows,)."""

    def __init__(
        self, design: SampleDesign, model: str, measures: list[Measures], own: OwnDeclarations = ()
    ) -> None:
        self.design, self.model, self.measures, self.own = design, model, measures, own
        self.columns = _named(one.per_user for one in measures)
        self.counts = _named(one.counts for one in measures)
        self.ratios = [column for column in self.counts if metric_named(column[1]).per]

    def __getitem__(self, column: Column) -> np.ndarray:
        """Give a value for each row of the design, or NaN in a context that lacks the metric."""
        return self._joined([one.per_user for one in self.measures], column, np.nan)

    def count(self, column: Column) -> np.ndarray:
        return self._joined([one.counts for one in self.measures], column, 0)

    def ratio(self, column: Column) -> Ratio:
        whole = column[0], str(metric_named(column[1]).per)
        return Ratio(self.count(column), self.count(whole))

    def _joined(self, contexts: list[ByLayout], column: Column, otherwise: float) -> np.ndarray:
        layout, metric = column
        parts = zip((one.get(layout, {}) for one in contexts), self.design.sizes, strict=True)
        arrays = [
            table[metric] if metric in table else np.full(size, otherwise) for table, size in parts
        ]
        return np.concatenate(arrays, dtype=np.float64)


def _named(contexts: Iterable[ByLayout]) -> list[Column]:
    tables = (pair for layouts in contexts for pair in layouts.items())
    return list(dict.fromkeys((layout, metric) for layout, table in tables for metric in table))


def summarise(values: ModelColumns) -> pd.DataFrame:
    """Make one model's rows of `metrics.parquet`. Segments by attributes need enough people."""
    tables = [*_means(values), *_counts(values), _sets(values)]
    table = pd.concat(filter(len, tables), ignore_index=True)
    return table[table.users > 0].assign(model=values.model).reindex(columns=COLUMNS)


def rows_with(table: pd.DataFrame, **equal: str) -> pd.DataFrame:
    return table[np.logical_and.reduce([table[name] == value for name, value in equal.items()])]


def sums_for_mean(design: SampleDesign, values: np.ndarray, metric: Metric) -> SufficientStatistics:
    return heavy_tailed_sums(design, values, metric) if metric.heavy_tailed else design.sums(values)


def grid(columns: list[Column], segments: list[str], **arrays: np.ndarray) -> pd.DataFrame:
    """Make a long table from arrays whose last two axes are columns × segments."""
    flat = {name: array.ravel() for name, array in arrays.items()}
    column, segment = np.divmod(np.arange(len(next(iter(flat.values())))), len(segments))
    layouts, metrics = (pd.array(names, STRING) for names in zip(*columns, strict=True))
    keys = {
        "layout": layouts.take(column % len(columns)),
        "segment": pd.array(segments, STRING).take(segment),
        "metric": metrics.take(column % len(columns)),
    }
    return pd.DataFrame(keys | flat)


def _means(values: ModelColumns) -> Iterator[pd.DataFrame]:
    design, columns = values.design, values.columns
    metrics = [metric_named(name, values.own) for _, name in columns]
    pairs = zip(columns, metrics, strict=True)
    sums = SufficientStatistics.stack(
        [sums_for_mean(design, values[column], metric) for column, metric in pairs]
    )
    each = design.contexts, MeanEstimate.by_context(sums), sums.minimum, sums.maximum
    pooled = (
        [POOLED],
        MeanEstimate.pooled(sums),
        np.fmin.reduce(sums.minimum),
        np.fmax.reduce(sums.maximum),
    )
    for contexts, mean, least, most in (each, pooled):
        low, high = metric_intervals(metrics, mean, least, most)
        users = mean.count.astype(int)
        table = grid(columns, design.segments, value=mean.value, low=low, high=high, users=users)
        table["context"] = np.repeat(contexts, len(table) // len(contexts))
        yield table[~too_few(table.segment, mean.users)]


def _counts(values: ModelColumns) -> Iterator[pd.DataFrame]:
    """A total has no interval. `users` counts all the requests, whatever they added."""
    design = values.design
    if not values.counts:
        return
    for contexts, clusters in (
        (design.contexts, design.context_clusters),
        ([POOLED], design.user_clusters),
    ):
        users = clusters.total(np.ones(len(design.user))).astype(int)
        for column in values.counts:
            if column in values.ratios:
                mean = ratio_mean(clusters, values.ratio(column))
                low, high = share_interval(mean)
                people, found = mean.users, {"value": mean.value, "low": low, "high": high}
            else:
                people, found = clusters.users, {"value": clusters.total(values.count(column))}
            table = grid([column], design.segments, users=users, **found)
            table["context"] = np.repeat(contexts, len(design.segments))
            yield table[table.value.notna() & ~too_few(table.segment, people)]


def _sets(values: ModelColumns) -> pd.DataFrame:
    """Metrics of whole groups have no interval, and pool as the mean of the contexts' values."""
    measured = zip(values.design.contexts, values.measures, strict=True)
    each = pd.concat([one.sets.assign(context=context) for context, one in measured])
    each = each[each.value.notna()].astype({"value": float, "users": int})
    groups = each.groupby(["layout", "segment", "metric"], sort=False, as_index=False)
    pooled = groups.agg(value=("value", "mean"), users=("users", "sum"))
    return pd.concat([each, pooled.assign(context=POOLED)])
