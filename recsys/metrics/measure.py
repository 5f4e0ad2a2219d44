"""One model's lists in one context are measured here, by every metric."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from recsys.metrics.exposure import Exposure
from recsys.metrics.item_groups import group_recalls
from recsys.metrics.rating import RATING, rating_errors
from recsys.metrics.reference import MissingInputError, Reference
from recsys.metrics.registry import FEWEST_COUNTED, Metric, OwnDeclarations, declared, metric_named
from recsys.metrics.shown import Shown
from recsys.ranking.lists import PAGE, TOP, Lists, Page

EVERYONE = "all"
SET_COLUMNS = ["layout", "segment", "metric", "value", "users"]
ByLayout = dict[str, dict[str, np.ndarray]]
"""Values go by layout and then by metric. Data frames would take longer to make than the values."""


@dataclass(frozen=True, eq=False)
class Measures:
    """These are the values of every metric for one model in one context."""

    per_user: ByLayout
    """Each metric has a value for each request. NaN means that the request has none."""
    sets: pd.DataFrame
    """The metrics of whole groups of lists are rows of this table, with `SET_COLUMNS`."""
    left_out: dict[str, str]
    """Each metric that could not be computed has its reason here."""
    counts: ByLayout = field(default_factory=dict)
    """These metrics are added up and not averaged. A ratio's column is its numerator."""

    def totals(self, layout: str) -> dict[str, float]:
        """Give the value of each count and each ratio of counts, over all the requests."""
        sums = pd.DataFrame(self.counts.get(layout)).sum().to_dict()
        wholes = {name: sums.get(metric_named(name).per) for name in sums}
        return {
            name: sums[name] / (whole or 1)
            for name, whole in wholes.items()
            if whole is None or whole >= FEWEST_COUNTED
        }


def measure(
    lists: Lists,
    reference: Reference,
    page: Page,
    segments: pd.DataFrame,
    seconds: dict[str, float],
    asked: Iterable[str] = (),
    ratings: pd.DataFrame | None = None,
    own: OwnDeclarations = (),
) -> Measures:
    """Measure a model's lists in every layout, and add its times and its errors of rating.

    `segments` has a row for each request, and a column for each way of grouping them.
    `asked` names metrics beyond the usual ones, such as `ndcg@10`, and `ratings` are the
    predictions of a model that predicts scores.
    """
    measures = measure_shown(layouts_of(lists, reference, page), groups_of(segments), asked, own)
    rows = [*measures.sets.itertuples(index=False)]
    for layout in measures.per_user:
        rows += [(layout, EVERYONE, *timing, len(segments)) for timing in seconds.items()]
    if ratings is not None:
        rows += [(RATING, EVERYONE, *error) for error in rating_errors(ratings)]
    return replace(measures, sets=pd.DataFrame(rows, columns=SET_COLUMNS))


def measure_shown(
    layouts: dict[str, Shown],
    groups: dict[str, np.ndarray],
    asked: Iterable[str] = (),
    own: OwnDeclarations = (),
) -> Measures:
    usual = [*declared(own).values(), *group_recalls(layouts[TOP].reference)]
    more = [metric_named(name, own) for name in asked]
    wholes = [metric_named(one.per) for one in more if one.per]
    metrics = {one.name: one for one in [*usual, *more, *wholes]}.values()
    per_user, counts, sets, left_out = {}, {}, [], dict[str, str]()
    for layout, shown in layouts.items():
        of_users, counted, of_sets = (
            [one for one in metrics if one.over == over and layout in one.layouts]
            for over in ("user", "count", "set")
        )
        per_user[layout] = _values(of_users, shown, left_out)
        if found := _values(counted, shown, left_out):
            counts[layout] = found
        for segment, users in groups.items():
            values = _values(of_sets, Exposure(shown, users), left_out).items()
            sets += [(layout, segment, *one, len(users)) for one in values if not np.isnan(one[1])]
    return Measures(per_user, pd.DataFrame(sets, columns=SET_COLUMNS), left_out, counts)


def left_out_notes(left_out: dict[str, str]) -> list[str]:
    """Say which metrics are left out, in one sentence for each reason."""
    names: dict[str, list[str]] = {}
    for name, reason in left_out.items():
        names.setdefault(reason, []).append(name)
    return [f"Left out, because {reason}: {', '.join(some)}." for reason, some in names.items()]


def groups_of(segments: pd.DataFrame) -> dict[str, np.ndarray]:
    """Give the rows of `all`, and of each segment such as `history=warm`."""
    groups = {EVERYONE: np.arange(len(segments))}
    for name in segments:
        members = segments.groupby(name, observed=True).indices
        groups |= {f"{name}={value}": rows for value, rows in members.items()}
    return groups


def layouts_of(lists: Lists, reference: Reference, page: Page) -> dict[str, Shown]:
    top = Shown(reference, lists.top, lists.top.shape[1], retrieved=lists.retrieved, auc=lists.auc)
    layouts = {TOP: top}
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
