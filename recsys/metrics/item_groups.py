"""Which of the liked items does the list find? Recall on parts of the truth."""

import numpy as np
import pandas as pd

from recsys.metrics.reference import MissingInputError, Reference
from recsys.metrics.registry import BY_CATEGORY, Metric, PerUser, metric
from recsys.metrics.shown import Shown, holds, ratio
from recsys.serving.layouts import TOP

MOST_CATEGORIES = 12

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
    """Recall on items whose first event came in the 30 days before the pivot, or later."""
    return _recall_on(shown, ~_old(shown.reference))


@_of_part
def recall_old(shown: Shown) -> PerUser:
    """Recall on items that had an event more than 30 days before the pivot."""
    return _recall_on(shown, _old(shown.reference))


@_of_part
def recall_repeat(shown: Shown) -> PerUser:
    """Recall on items that the user already had. Only with repeats."""
    return _recall(shown, *_had(shown))


@_of_part
def recall_explore(shown: Shown) -> PerUser:
    """Recall on items that are new to the user. Only with repeats."""
    hits, truth = _had(shown)
    return _recall(shown, ~hits, ~truth)


def recall_in(category: str) -> Metric:
    def compute(shown: Shown) -> PerUser:
        return _recall_on(shown, shown.reference.categories == category)

    meaning = f'Recall on items of the category "{category}".'
    return Metric(f"recall[{category}]", meaning, "higher", "user", (TOP,), compute, partial=True)


BY_CATEGORY["recall"] = recall_in


def category_recalls(reference: Reference) -> list[Metric]:
    """For the categories with the most training events, or else with the most truth."""
    if reference.background:
        weights = reference.background.event_counts
    else:
        weights = reference.truth.sum(axis=0)
    sizes = pd.Series(weights).groupby(reference.categories).sum()
    busiest = sizes.sort_values(ascending=False, kind="stable").index[:MOST_CATEGORIES]
    return [recall_in(category) for category in busiest] if len(busiest) > 1 else []


def _old(reference: Reference) -> np.ndarray:
    if reference.past.old is None:
        raise MissingInputError("the log has no times")
    return reference.past.old


def _had(shown: Shown) -> tuple[np.ndarray, np.ndarray]:
    """Which hits, and which entries of the truth, are in the user's history."""
    reference, hits = shown.reference, shown.hits
    if not reference.past.repeats:
        raise MissingInputError
    entries = (hits.user, hits.item), (reference.truth_users, reference.truth.indices)
    in_hits, in_truth = (holds(reference.repeated, *entry) for entry in entries)
    return in_hits, in_truth


def _recall_on(shown: Shown, members: np.ndarray) -> PerUser:
    return _recall(shown, members[shown.hits.item], members[shown.reference.truth.indices])


def _recall(shown: Shown, hits: np.ndarray, truth: np.ndarray) -> PerUser:
    sizes = np.bincount(shown.reference.truth_users, truth, len(shown.items))
    return ratio(shown.hits.total(hits), sizes, np.nan)
