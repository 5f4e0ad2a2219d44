"""Which of the liked items does the list find? These metrics are recall on parts of the truth."""

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from recsys.compute.grouping import counts
from recsys.compute.sparse import has_entries
from recsys.metrics.reference import MissingInputError, Reference
from recsys.metrics.registry import BY_GROUP, Metric, PerUser, metric
from recsys.metrics.shown import Shown, ratio
from recsys.ranking.lists import TOP
from recsys.surfaces import surface_named

MOST_GROUPS = 12

_of_part = metric(better="higher", layouts=(TOP,), partial=True)


@_of_part
def recall_head(shown: Shown) -> PerUser:
    """Recall on the fifth of the catalogue that has the most training events."""
    return _recall_on(shown, shown.reference.head)


@_of_part
def recall_tail(shown: Shown) -> PerUser:
    """Recall on items outside the fifth of the catalogue that has the most training events."""
    return _recall_on(shown, ~shown.reference.head)


@_of_part
def recall_new(shown: Shown) -> PerUser:
    """Recall on items that nobody had until `new_period` (30 days unless set) before the pivot."""
    return _recall_on(shown, ~_old(shown.reference))


@_of_part
def recall_old(shown: Shown) -> PerUser:
    """Recall on items that had an event more than `new_period` before the pivot."""
    return _recall_on(shown, _old(shown.reference))


@_of_part
def recall_repeat(shown: Shown) -> PerUser:
    """Recall on items that the user already had. Only with repeats."""
    return _recall(shown, _had(shown.reference))


@_of_part
def recall_explore(shown: Shown) -> PerUser:
    """Recall on items that are new to the user. Only with repeats."""
    return _recall(shown, ~_had(shown.reference))


@_of_part
def recall_new_to_session(shown: Shown) -> PerUser:
    """Recall on items that the session has not had yet. Only for the next item, with a target."""
    past = shown.reference.past.requests.past
    if not (surface_named(past.surface).sequential and past.events.has("target")):
        raise MissingInputError
    return _recall(shown, ~_among(shown.reference, shown.reference.seen_in_session))


def recall_in(category: str) -> Metric:
    def compute(shown: Shown) -> PerUser:
        return _recall_on(shown, shown.reference.categories == category)

    meaning = f'Recall on items of the category "{category}".'
    return Metric(f"recall[{category}]", meaning, "higher", "user", (TOP,), compute, partial=True)


def recall_of_type(name: str) -> Metric:
    def compute(shown: Shown) -> PerUser:
        reference = shown.reference
        return _recall(shown, reference.types.get(name, np.zeros(reference.truth.nnz, np.bool_)))

    meaning = f'Recall on items that the user liked by an event of the type "{name}".'
    return Metric(f"recall_type[{name}]", meaning, "higher", "user", (TOP,), compute, partial=True)


BY_GROUP.update(recall=recall_in, recall_type=recall_of_type)


def group_recalls(reference: Reference) -> list[Metric]:
    """Give a recall for the busiest categories, and for each type of event in the truth."""
    if reference.background:
        weights = reference.background.event_counts
    else:
        weights = reference.truth.sum(axis=0)
    sizes = pd.Series(weights).groupby(reference.categories, observed=True).sum()
    busiest = sizes.sort_values(ascending=False, kind="stable").index[:MOST_GROUPS]
    types = sorted(reference.types, key=lambda name: -reference.types[name].sum())[:MOST_GROUPS]
    by_category = [*map(recall_in, busiest)] if len(busiest) > 1 else []
    return [*by_category, *map(recall_of_type, types)]


def _old(reference: Reference) -> np.ndarray:
    if reference.past.old is None:
        raise MissingInputError("the log has no times")
    return reference.past.old


def _had(reference: Reference) -> np.ndarray:
    if not reference.past.repeats:
        raise MissingInputError
    return _among(reference, reference.repeated)


def _among(reference: Reference, part: csr_array) -> np.ndarray:
    return has_entries(part, reference.truth_users, reference.truth.indices)


def _recall_on(shown: Shown, members: np.ndarray) -> PerUser:
    return _recall(shown, members[shown.reference.truth.indices])


def _recall(shown: Shown, entries: np.ndarray) -> PerUser:
    """Give each request's recall on the chosen entries of the truth."""
    sizes = counts(shown.reference.truth_users, entries, len(shown.items))
    return ratio(shown.hits.total(entries[shown.hits.entry]), sizes, np.nan)
