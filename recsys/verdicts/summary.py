"""The table of means: every context, model, layout, segment and metric."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from recsys.metrics.measure import SET_COLUMNS, Measures, groups_of

POOLED = "all"
COLUMNS = ["context", "model", "layout", "segment", "metric", "value", "low", "high", "users"]


def summarise(
    measures: dict[tuple[str, str], Measures], segments: dict[str, pd.DataFrame]
) -> pd.DataFrame:
    """`measures` is keyed by context and model, and `segments` by context."""
    tables = []
    for (context, model), measured in measures.items():
        means = pd.DataFrame(_means(measured, segments[context]), columns=SET_COLUMNS)
        both = [means.assign(weight=means.users), measured.sets.assign(weight=1)]
        tables.append(pd.concat(both).assign(context=context, model=model))
    each = pd.concat(tables).query("users > 0")
    keys = ["model", "layout", "segment", "metric"]
    sums = each.assign(value=each.value * each.weight).groupby(keys, sort=False, as_index=False)
    pooled = sums[["value", "weight", "users"]].sum().eval("value = value / weight")
    return pd.concat([each, pooled.assign(context=POOLED)], ignore_index=True).reindex(
        columns=COLUMNS
    )


def _means(measured: Measures, segments: pd.DataFrame) -> Iterator[tuple]:
    for segment, rows in groups_of(segments).items():
        for layout, table in measured.per_user.items():
            values = table.iloc[rows]
            for name, mean in values.mean().items():
                yield layout, segment, name, mean, np.count_nonzero(values[name].notna())
