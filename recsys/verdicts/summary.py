"""The table of means: every context, model, layout, segment and metric."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from recsys.metrics.measure import Measures
from recsys.metrics.registry import metric_named
from recsys.verdicts.intervals import Mean, interval
from recsys.verdicts.panel import Panel, Sums
from recsys.verdicts.segments import too_few

POOLED = "all"
COLUMNS = ["context", "model", "layout", "segment", "metric", "value", "low", "high", "users"]
Column = tuple[str, str]
"""A layout and a metric."""


class Values:
    """One model's measures in every context of a panel."""

    def __init__(self, panel: Panel, model: str, measures: list[Measures]) -> None:
        self.panel, self.model, self.measures = panel, model, measures
        self.columns = list(dict.fromkeys(self._named()))

    def __getitem__(self, column: Column) -> np.ndarray:
        """A value for each row of the panel: NaN in a context that lacks the metric."""
        layout, metric = column
        tables = (measured.per_user.get(layout, {}) for measured in self.measures)
        parts = zip(tables, self.panel.sizes, strict=True)
        return np.concatenate(
            [
                table[metric].array if metric in table else np.full(size, np.nan)
                for table, size in parts
            ],
            dtype=np.float64,
        )

    def _named(self) -> Iterator[Column]:
        for measured in self.measures:
            for layout, table in measured.per_user.items():
                yield from ((layout, metric) for metric in table)


def summarise(values: Values, attributes: bool = True) -> pd.DataFrame:
    """One model's rows of `metrics.parquet`. Segments by `attributes` need enough people."""
    table = pd.concat([*_means(values, attributes), _sets(values)], ignore_index=True)
    return table[table.users > 0].assign(model=values.model).reindex(columns=COLUMNS)


def grid(columns: list[Column], segments: list[str], **arrays: np.ndarray) -> pd.DataFrame:
    """A long table from arrays whose last two axes are columns × segments."""
    flat = {name: array.ravel() for name, array in arrays.items()}
    column, segment = np.divmod(np.arange(len(next(iter(flat.values())))), len(segments))
    layouts, metrics = (pd.array(names, "str") for names in zip(*columns, strict=True))
    keys = {
        "layout": layouts.take(column % len(columns)),
        "segment": pd.array(segments, "str").take(segment),
        "metric": metrics.take(column % len(columns)),
    }
    return pd.DataFrame(keys | flat)


def _means(values: Values, attributes: bool) -> Iterator[pd.DataFrame]:
    panel, columns = values.panel, values.columns
    sums = Sums.stack([panel.sums(values[column]) for column in columns])
    costs = np.array([[metric_named(metric).better == "lower"] for _, metric in columns])
    each = panel.contexts, Mean.by_context(sums), sums.least, sums.most
    pooled = [POOLED], Mean.pooled(sums), np.fmin.reduce(sums.least), np.fmax.reduce(sums.most)
    for contexts, mean, least, most in (each, pooled):
        low, high = interval(mean, least, most, costs)
        users = mean.count.astype(int)
        table = grid(columns, panel.segments, value=mean.value, low=low, high=high, users=users)
        table["context"] = np.repeat(contexts, len(table) // len(contexts))
        yield table[~too_few(table.segment, mean.users)] if attributes else table


def _sets(values: Values) -> pd.DataFrame:
    """Metrics of whole groups have no interval, and pool as the mean of the contexts' values."""
    measured = zip(values.panel.contexts, values.measures, strict=True)
    each = pd.concat([one.sets.assign(context=context) for context, one in measured])
    each = each[each.value.notna()].astype({"value": float, "users": int})
    groups = each.groupby(["layout", "segment", "metric"], sort=False, as_index=False)
    pooled = groups.agg(value=("value", "mean"), users=("users", "sum"))
    return pd.concat([each, pooled.assign(context=POOLED)])
