"""This module splits the difference between two models into parts, by segment and by item."""

from collections.abc import Callable, Iterator
from contextlib import suppress

import numpy as np
import pandas as pd

from recsys.compute.grouping import sums
from recsys.compute.sparse import has_entries
from recsys.frames import STRING
from recsys.metrics.reference import MissingInputError, Reference
from recsys.metrics.shown import Shown, ratio
from recsys.training.catalogue import present

MOST_GROUPS, REST, DATE = 6, "all others", "context"
COLUMNS = ["by", "group", "size", "ours", "theirs"]
"""`ours` and `theirs` are sums of the metric, and `size` is how many requests the group has or,
for items, how much of their truth."""

_CREDIT: dict[str, Callable[[Shown], np.ndarray]] = {
    **dict.fromkeys(["precision", "recall"], lambda shown: np.ones(len(shown.hits.rank))),
    **dict.fromkeys(["hit_ratio", "mrr"], lambda shown: 1.0 * (shown.hits.nth == 1)),
    **dict.fromkeys(["map", "map_trec"], lambda shown: shown.hits.nth / shown.hits.rank),
    **dict.fromkeys(["value", "value_recall"], lambda shown: shown.hit_gains),
    "ndcg": lambda shown: 1 / np.log2(shown.hits.rank + 1),
    "ndcg_graded": lambda shown: shown.hit_gains / np.log2(shown.hits.rank + 1),
    "mar": lambda shown: shown.k + 1.0 - shown.hits.rank,
}
"""These metrics are sums over hits. A function gives a hit's term, up to its request's factor."""


def by_segment(context: str, segments: pd.DataFrame, values: pd.DataFrame) -> pd.DataFrame:
    """Sum `ours` and `theirs` by segment. `values` has them for the requests that have both."""
    groupings = segments.loc[values.index].astype(STRING).fillna("none").assign(**{DATE: context})
    counted = values.assign(size=1.0)
    parts = {
        grouping: counted.groupby(groupings[grouping].rename("group")).sum()
        for grouping in [DATE, *segments]
    }
    return pd.concat(parts, names=["by"]).reset_index()[COLUMNS]


def by_item(metric: str, ours: Shown, theirs: Shown, values: pd.DataFrame) -> pd.DataFrame:
    """Share each request's value among its hits. A metric that is not of hits gives no row."""
    if metric not in _CREDIT:
        return pd.DataFrame(columns=COLUMNS).astype(dict.fromkeys(COLUMNS[2:], float))
    reference, every = ours.reference, values.reindex(range(len(ours.items)))
    size = every.ours.notna().to_numpy() / reference.truth_size
    # The truth can be far larger than the catalogue, so it is first added up by item and `had`.
    users, items, count = reference.truth_users, reference.truth.indices, 2 * len(reference.items)
    keys = 2 * items + (reference.past.repeats and has_entries(reference.repeated, users, items))
    totals = {"size": sums(keys, size[users], count)}
    for name, shown in (("ours", ours), ("theirs", theirs)):
        terms = _CREDIT[metric](shown)
        factor = ratio(every[name].fillna(0).to_numpy(), shown.hits.total(terms))
        totals[name] = sums(keys[shown.hits.entry], terms * factor[shown.hits.user], count)
    met = np.flatnonzero(present(keys, count))
    parts = {
        grouping: pd.DataFrame(totals).iloc[met].groupby(pd.Index(of, name="group")).sum()
        for grouping, of in _groups(reference, *np.divmod(met, 2))
    }
    return pd.concat(parts, names=["by"]).reset_index()[COLUMNS]


def shares(sums: pd.DataFrame) -> pd.DataFrame:
    """Pool the sums of all contexts into each grouping's largest parts, and the rest as one."""
    sums = sums.astype(dict.fromkeys(COLUMNS[2:], float))
    whole = sums[sums.by == DATE][COLUMNS[2:]].sum()
    table = sums.groupby(["by", "group"], sort=False, as_index=False).sum()
    sizes = (table.ours - table.theirs).abs()
    place = sizes.groupby(table.by).rank(method="first", ascending=False)
    crowded = table.groupby("by").group.transform("size") > MOST_GROUPS + 1
    table = table.assign(group=table.group.mask(crowded & (place > MOST_GROUPS), REST))
    order = np.lexsort((place, pd.factorize(table.by)[0]))
    table = table.iloc[order].groupby(["by", "group"], sort=False, as_index=False).sum()
    table = table[table.groupby("by").group.transform("size") > 1]
    table = table.reset_index(drop=True)
    parts, gap = table.ours - table.theirs, whole.ours - whole.theirs
    return table[["by", "group"]].assign(
        weight=table["size"] / whole["size"],
        part=parts / whole["size"],
        share=parts / gap if gap else np.nan,
    )


def _groups(
    reference: Reference, item: np.ndarray, had: np.ndarray
) -> Iterator[tuple[str, np.ndarray]]:
    """Give each grouping of some items, which their users `had` or not, with its name."""
    past = reference.past
    yield "item category", np.asarray(reference.categories[item])
    with suppress(MissingInputError):
        yield "item popularity", np.where(reference.head[item], "head", "tail")
    if past.old is not None:
        yield "item age", np.where(past.old[item], "old", "new")
    if past.repeats:
        yield "item had before", np.where(had, "yes", "no")
