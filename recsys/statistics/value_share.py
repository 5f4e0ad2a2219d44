"""Where each request has one truth item, `value_recall` is the share of all the requests' value.

A mean of each request's own share would hold no price. The share is the mean `value` over the mean
gain, which is the same for every model. So its rows are those of `value`, divided by that gain.
"""

import re
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from recsys.metrics.measure import Measures
from recsys.statistics.design import SampleDesign
from recsys.statistics.results import ComparisonSpec, ResultTables, compare_models
from recsys.statistics.summary import POOLED

Read = Callable[[str, str], Measures]


def as_value(metric: str) -> str:
    """Name `value` in place of `value_recall`, at the same cut-off."""
    return re.sub(r"^value_recall(?=@|$)", "value", metric)


class ValueShares:
    """This turns `value_recall` into `value` before the statistics, and back after them."""

    def __init__(self, design: SampleDesign, gains: np.ndarray) -> None:
        """`gains` has the gain of each row's one truth item."""
        sums = design.sums(gains)
        total, count = (np.vstack([one, one.sum(0)]) for one in (sums.total, sums.count))
        contexts = [*design.contexts, POOLED]
        self._mean_gains = pd.DataFrame(total / np.maximum(count, 1), contexts, design.segments)

    def in_money(self, read: Read) -> Read:
        """Read a request's `value_recall`, which is in its context's mean gains, as `value`."""

        def converted(context: str, model: str) -> Measures:
            measures, gain = read(context, model), self._mean_gains.loc[context].iloc[0]
            per_user = {layout: dict(table) for layout, table in measures.per_user.items()}
            for table in per_user.values():
                for name in [name for name in table if as_value(name) != name]:
                    table.setdefault(as_value(name), np.nan_to_num(table.pop(name)) * gain)
            return replace(measures, per_user=per_user)

        return converted

    def of(self, table: pd.DataFrame) -> pd.DataFrame:
        """Make a row of `value_recall` from each row of `value` in a table of means or of tests."""
        rows, gains = table[table.metric.str.fullmatch(r"value(@\d+)?")], self._mean_gains
        contexts = gains.index.get_indexer(rows.get("context", [POOLED] * len(rows)))
        gain = gains.to_numpy()[contexts, gains.columns.get_indexer(rows.segment)]
        rows, gain = rows[gain > 0], gain[gain > 0, None]
        shares = (rows.filter(["value", "difference", "low", "high"]) / gain).clip(-1, 1)
        names = rows.filter(["metric", "family"]).replace("^value", "value_recall", regex=True)
        return rows.assign(**shares, **names)

    def added_to(self, table: pd.DataFrame) -> pd.DataFrame:
        return pd.concat([table, self.of(table)], ignore_index=True) if len(table) else table


def compare_with_shares(
    design: SampleDesign, gains: np.ndarray, read: Read, spec: ComparisonSpec
) -> ResultTables:
    """Compare the models as `compare_models` does, where each request has one truth item."""
    shares, by_value = ValueShares(design, gains), replace(spec, metric=as_value(spec.metric))
    found = compare_models(design, shares.in_money(read), by_value)
    metrics, comparisons = map(shares.added_to, (found.metrics, found.comparisons))
    found = replace(found, metrics=metrics, comparisons=comparisons)
    if by_value == spec or found.rivals.empty:
        return found
    tests = shares.added_to(found.weak_point_tests)
    tests = tests[tests.metric != by_value.metric]
    return replace(found, rivals=shares.of(found.rivals), weak_point_tests=tests)
