"""People like what they were shown, so offline tests flatter a model that imitates production."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import permutations

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from recsys.compute.sparse import from_lists, tally
from recsys.ids import rows_of
from recsys.ingest.lists.rankings import Rankings
from recsys.metrics import accuracy
from recsys.metrics.reference import Reference
from recsys.metrics.registry import Metric, is_built_in, metric_named
from recsys.metrics.shown import Shown, ratio
from recsys.splits.context import Context
from recsys.splits.split import SplitPoint
from recsys.statistics.design import SampleDesign, SufficientStatistics
from recsys.statistics.intervals import ALPHA, MeanEstimate, share_interval
from recsys.statistics.paired import paired_test

MOST_REVERSALS = 3
OVERLAP, ALL_LIKES, UNSHOWN = "overlap", "all likes", "likes never shown"
COLUMNS = ["model", "measure", "metric", "value", "low", "high", "users"]


@dataclass(frozen=True, eq=False)
class ImitationValues:
    """One context gives these values, from which production's bias is judged."""

    users: pd.Series
    values: dict[tuple[str, str], np.ndarray]
    """Each model and measure has a value from 0 to 1, or NaN, in the shape (requests,)."""
    likes: int
    unshown_likes: int


@dataclass(frozen=True, eq=False)
class Bias:
    """The result says how far each model imitates production, and whose place depends on that."""

    table: pd.DataFrame
    """The table has the `COLUMNS`, and a row for each model and measure."""
    sentences: list[str]
    flattered: list[str]
    """These models, best first, fall behind another on the likes that were never shown."""
    notes: list[str]
    """The terminal also gives this sentence, if there is one."""


def accuracy_metric(name: str) -> Metric:
    """Give the study's metric if it measures accuracy on plain likes, and else NDCG."""
    name = name if is_built_in(name) and not name.startswith("recall_type") else "ndcg"
    whole = metric_named(name.partition("@")[0] if "[" not in name else name)
    return metric_named(name if whole.partial or whole.name in vars(accuracy) else "ndcg")


def served_in(listed: Rankings, cut: SplitPoint) -> np.ndarray:
    """Mark the lists that were served in the context's window, or all if it has no window."""
    time = listed.lists.time.to_numpy()
    return np.ones(len(time), bool) if cut.pivot is None else (time >= cut.pivot) & (time < cut.end)


def imitation(
    context: Context, cut: SplitPoint, listed: Rankings, tops: dict[str, np.ndarray], metric: Metric
) -> ImitationValues:
    """Measure each model's top lists, `tops`, against what production showed in one context."""
    now = served_in(listed, cut)
    so_far = now | (listed.lists.time.to_numpy() < (cut.pivot or 0))
    showing, showed = (_shown_to(context, listed.where(lists)) for lists in (now, so_far))
    whole = Reference.of(context)
    unshown = replace(whole, truth=whole.truth - whole.truth.multiply(showed))
    values = {}
    for model, top in tops.items():
        items, k = from_lists(top, len(context.items)), top.shape[1]
        shared = ratio(items.multiply(showing).sum(axis=1), np.diff(items.indptr))
        values[model, OVERLAP] = np.where(np.diff(showing.indptr), shared, np.nan)
        for measure, reference in ((ALL_LIKES, whole), (UNSHOWN, unshown)):
            found = metric(Shown(reference, top, k))
            values[model, measure] = np.where(reference.truth_size, found, np.nan)
    return ImitationValues(context.user_ids, values, whole.truth.nnz, unshown.truth.nnz)


def _shown_to(context: Context, listed: Rankings) -> csr_array:
    """Make a matrix of requests × items, with 1 for each item that one of the lists showed."""
    request_users, people = pd.factorize(context.user_ids)
    user = rows_of(listed.lists.user_id, people)[listed.places.list]
    item = rows_of(listed.places.item_id, context.items.item_id)
    known = (user >= 0) & (item >= 0)
    return tally(user[known], item[known], (len(people), len(context.items))).sign()[request_users]


def judge_bias(contexts: dict[str, ImitationValues], metric: str, dated: bool) -> Bias:
    """Pool the contexts, and say which models owe their place to what production showed."""
    keys = list(dict.fromkeys(key for one in contexts.values() for key in one.values))
    if not keys:
        nothing = "Production served no list in any test window, so no model is compared with it."
        return Bias(pd.DataFrame(columns=COLUMNS), [nothing], [], [nothing])
    design = SampleDesign.without_segments({name: one.users for name, one in contexts.items()})
    values = {key: np.concatenate([one.values[key] for one in contexts.values()]) for key in keys}
    mean = MeanEstimate.pooled(
        SufficientStatistics.stack([design.sums(column) for column in values.values()])
    )
    low, high = share_interval(mean)
    table = pd.DataFrame(keys, columns=["model", "measure"]).assign(
        value=mean.value[:, 0], low=low[:, 0], high=high[:, 0], users=mean.count[:, 0].astype(int)
    )
    table["metric"] = table.measure.where(table.measure == OVERLAP, metric)
    wide = table.pivot(index="model", columns="measure", values="value")
    pairs = _reversed(wide)
    flattered = list(dict.fromkeys(model for model, _ in pairs))
    reversals = []
    for model, other in pairs[:MOST_REVERSALS]:
        gaps = design.sums(values[other, UNSHOWN] - values[model, UNSHOWN], signs=True)
        p_value = paired_test(gaps, np.ones(1), dated)["p_uncorrected"][0]
        reversals.append(_reversal(wide.loc[model], wide.loc[other], p_value))
    order = _order(wide, metric, reversals)
    said, notes = [*_extent([*contexts.values()], wide), *order], order[:1] if reversals else []
    return Bias(table.loc[table.users > 0, COLUMNS], said, flattered, notes)


def _extent(contexts: list[ImitationValues], wide: pd.DataFrame) -> Iterator[str]:
    unshown, likes = np.sum([(one.unshown_likes, one.likes) for one in contexts], axis=0)
    yield f"{1 - unshown / likes:.0%} of the test likes are of items that production had shown."
    if (most := wide[OVERLAP].max()) > 0:
        yield f'"{wide[OVERLAP].idxmax()}" overlaps most with production: {most:.0%} of its items.'


def _order(wide: pd.DataFrame, metric: str, reversals: list[str]) -> list[str]:
    if len(wide) < 2 or wide[UNSHOWN].isna().any():
        return []
    start = f"On the likes that production never showed, the order by {metric}"
    if not reversals:
        return [f"{start} holds."]
    best = wide[UNSHOWN].idxmax()
    same = best == wide[ALL_LIKES].idxmax()
    leads = f', though "{best}" still leads' if same else f': "{best}" takes the lead'
    return [f"{start} changes{leads}.", *reversals]


def _reversed(wide: pd.DataFrame) -> list[tuple[str, str]]:
    """List the pairs whose first leads on all likes and trails on the unshown, the best first."""
    before, after = wide[ALL_LIKES], wide[UNSHOWN]
    pairs = [
        (one, other)
        for one, other in permutations(wide.index, 2)
        if before[one] > before[other] and after[one] < after[other]
    ]
    return sorted(pairs, key=lambda pair: (-before[pair[0]], -after[pair[1]]))


def _reversal(one: pd.Series, other: pd.Series, p_value: float) -> str:
    clear = p_value < ALPHA / MOST_REVERSALS
    return (
        f'"{one.name}" leads "{other.name}" on all likes, {one[ALL_LIKES]:.4f} against '
        f"{other[ALL_LIKES]:.4f}, but trails it on those never shown, {one[UNSHOWN]:.4f} "
        f"against {other[UNSHOWN]:.4f}{'' if clear else ': a gap that could be chance'}."
    )
