"""Every metric of one model in one context."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from recsys.metrics.exposure import Exposure
from recsys.metrics.item_groups import group_recalls
from recsys.metrics.rating import RATING, rating_errors
from recsys.metrics.reference import MissingInputError, Reference
from recsys.metrics.registry import METRICS, Metric, metric_named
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
    asked: Iterable[str] = (),
    ratings: pd.DataFrame | None = None,
) -> Measures:
    """`segments` has a row for each test user, and a column for each way of grouping them.

    `asked` names metrics beyond the usual ones, such as `ndcg@10`, and `ratings` are the
    predictions of a model that predicts scores.
    """
    measures = measure_shown(layouts_of(lists, reference, page), groups_of(segments), asked)
    rows = [*measures.sets.itertuples(index=False)]
    for layout in measures.per_user:
        rows += [(layout, EVERYONE, *timing, len(segments)) for timing in seconds.items()]
    if ratings is not None:
        rows += [(RATING, EVERYONE, *error) for error in rating_errors(ratings)]
    return replace(measures, sets=pd.DataFrame(rows, columns=SET_COLUMNS))


def measure_shown(
    layouts: dict[str, Shown], groups: dict[str, np.ndarray], asked: Iterable[str] = ()
) -> Measures:
    usual = [*METRICS.values(), *group_recalls(layouts[TOP].reference)]
    metrics = {one.name: one for one in [*usual, *map(metric_named, asked)]}.values()
    per_user, sets, left_out = {}, [], dict[str, str]()
    for layout, shown in layouts.items():
        of_users, of_sets = (
            [one for one in metrics if one.over == over and layout in one.layouts]
            for over in ("user", "set")
        )
        per_user[layout] = pd.DataFrame(_values(of_users, shown, left_out), copy=False)
        for segment, users in groups.items():
            values = _values(of_sets, Exposure(shown, users), left_out).items()
            sets += [(layout, segment, *one, len(users)) for one in values if not np.isnan(one[1])]
    return Measures(per_user, pd.DataFrame(sets, columns=SET_COLUMNS), left_out)


def left_out_notes(left_out: dict[str, str]) -> list[str]:
    """One sentence for each reason."""
    names: dict[str, list[str]] = {}
    for name, reason in left_out.items():
        names.setdefault(reason, []).append(name)
    return [f"Left out, because {reason}: {', '.join(some)}." for reason, some in names.items()]


def groups_of(segments: pd.DataFrame) -> dict[str, np.ndarray]:
    """The rows of `all`, and of each segment such as `history=warm`."""
    groups = {EVERYONE: np.arange(len(segments))}
    for name in segments:
        members = segments.groupby(name, observed=True).indices
        groups |= {f"{name}={value}": rows for value, rows in members.items()}
    return groups


def layouts_of(lists: Lists, reference: Reference, page: Page) -> dict[str, Shown]:
    layouts = {TOP: Shown(reference, lists.top, lists.top.shape[1])}
    if page.shelves:
        places, shelf_of = lists.page.reshape(len(lists.page), -1), page.shelf_of(reference.items)
        layouts[PAGE] = Shown(reference, places, page.width, shelf_of, lists.clicks)
    return layouts


def _values(
    metrics: list[Metric], subject: Shown | Exposure, left_out: dict[str, str]
) -> dict[str, Any]:
    values = {}
    for metric in metrics:
        try:
            values[metric.name] = metric(subject)
        except MissingInputError as error:
            if reason := str(error):
                left_out[metric.name.partition("@")[0]] = reason
    return values
