"""Every metric of one model in one context."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from recsys.metrics.exposure import Exposure
from recsys.metrics.reference import MissingInputError, Reference
from recsys.metrics.registry import METRICS, Metric, Over
from recsys.metrics.shown import Shown
from recsys.serving.layouts import PAGE, TOP, Page
from recsys.serving.lists import Lists

EVERYONE = "all"
SET_COLUMNS = ["layout", "segment", "metric", "value", "users"]


@dataclass(frozen=True, eq=False)
class Measures:
    per_user: dict[str, pd.DataFrame]
    """For each layout, a row for each test user and a column for each metric. NaN: no value."""
    sets: pd.DataFrame
    """Metrics of whole groups of lists, in `SET_COLUMNS`."""
    left_out: dict[str, str]
    """The reason for each metric that could not be computed."""


def measure(
    lists: Lists,
    reference: Reference,
    page: Page,
    segments: pd.DataFrame,
    seconds: dict[str, float],
) -> Measures:
    """`segments` has a row for each test user, and a column for each way of grouping them."""
    per_user, sets, left_out = {}, [], {}
    groups = groups_of(segments)
    for layout, shown in _layouts(lists, reference, page).items():
        values = {}
        for name, metric in _declared(layout, "user").items():
            try:
                values[name] = _compute(metric, shown)
            except MissingInputError as reason:
                left_out[name] = str(reason)
        per_user[layout] = pd.DataFrame(values)
        for segment, users in groups.items():
            exposure = Exposure(shown, users)
            for name, metric in _declared(layout, "set").items():
                sets.append((layout, segment, name, _compute(metric, exposure), len(users)))
        sets += [(layout, EVERYONE, *entry, len(segments)) for entry in seconds.items()]
    return Measures(per_user, pd.DataFrame(sets, columns=SET_COLUMNS), left_out)


def groups_of(segments: pd.DataFrame) -> dict[str, np.ndarray]:
    """The rows of `all`, and of each segment such as `history=warm`."""
    groups = {EVERYONE: np.arange(len(segments))}
    for name in segments:
        members = segments.groupby(name, observed=True).indices
        groups |= {f"{name}={value}": rows for value, rows in members.items()}
    return groups


def _layouts(lists: Lists, reference: Reference, page: Page) -> dict[str, Shown]:
    layouts = {TOP: Shown(reference, lists.top, lists.top.shape[1])}
    if page.shelves:
        places, shelf_of = lists.page.reshape(len(lists.page), -1), page.shelf_of(reference.items)
        layouts[PAGE] = Shown(reference, places, page.width, shelf_of, lists.clicks)
    return layouts


def _declared(layout: str, over: Over) -> dict[str, Metric]:
    return {
        name: one for name, one in METRICS.items() if one.over == over and layout in one.layouts
    }


def _compute(metric: Metric, subject: Shown | Exposure) -> np.ndarray | float:
    assert metric.compute is not None
    return metric.compute(subject)
