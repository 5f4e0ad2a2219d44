"""A segment is a group of requests, such as `history=warm`, that training data alone defines."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Self

import numpy as np
import pandas as pd
from pydantic import BaseModel, Field

from recsys.config.options import Options, nearest
from recsys.errors import InputError
from recsys.log import DAY
from recsys.models.combined.switch import Switch
from recsys.models.model import Model
from recsys.splits.context import Context
from recsys.surfaces import all_surfaces, surface_named
from recsys.surfaces.requests import Requests
from recsys.surfaces.surface import levels
from recsys.training.data import Training

WARM, COLD = "history=warm", "history=cold"
OTHER, UNKNOWN = "(other)", "(unknown)"
MOST_ATTRIBUTES = 8
BUILT_IN_GROUPINGS = (
    "history",
    "tenure",
    "activity",
    *{name for one in all_surfaces() for name in one.segment_names},
)

FEWEST_PEOPLE = 10
"""The results of fewer people who share an attribute could point to one of them."""


class Segments(Options):
    """The groups of users for which every metric is also given."""

    attributes: list[str] | None = Field(None, max_length=50)
    """Columns of the users table to group by. Empty: the first 8 that are not like ids."""
    most_values: int = Field(6, ge=2, le=50)
    """The most groups for one column. Numbers are cut into ranges, and rare values are joined."""
    regular_days: int = Field(30, ge=1)
    """Days after their first event at which a newcomer becomes a regular."""
    veteran_days: int = Field(180, ge=1)
    """Days after their first event at which a user becomes a veteran."""
    activity: list[int] = Field([5, 20, 100], max_length=20)
    """The sizes of history at which each next level of activity starts."""


def attribute_groups(
    users: pd.DataFrame, options: Segments, event_users: np.ndarray | None = None
) -> dict[str, list]:
    """For each column to group by, give its commonest values or the starts of its ranges.

    A column of few values needs neither. `event_users` is the user of each event, in order of time.
    The groups come from the earliest events' users, and that span moves only when the log
    doubles, so a label means the same in every context and from one night to the next.
    """
    columns = [name for name in users if name != "user_id"]
    for name in options.attributes or ():
        if name not in columns:
            cure = nearest(name, columns) if columns else "Name a table in source.users."
            raise InputError(f'segments.attributes: the users have no column "{name}". {cure}')
    chosen = options.attributes
    if chosen is None:
        chosen = [name for name in columns if _tells_groups(users[name])][:MOST_ATTRIBUTES]
    early = users
    if chosen and event_users is not None:
        span = 1 << max(len(event_users) // 3, 1).bit_length() - 1
        early = users.iloc[np.flatnonzero(np.bincount(event_users[:span]))]
    return {name: _groups(users[name], early[name], options.most_values) for name in chosen}


def segments_of(
    context: Context,
    options: Segments | None = None,
    attributes: dict[str, list] | None = None,
    dated: bool = True,
) -> pd.DataFrame:
    """Make a table with a row for each request, and a column for each grouping."""
    groupings, users = _built_in(context.requests, options or Segments(), dated), context.users
    for name, grouped in _by_attribute(context.attributes, users, attributes or {}).items():
        groupings[name] = _without_rare(grouped, users)
    return pd.DataFrame(groupings)


def _built_in(requests: Requests, options: Segments, dated: bool) -> dict[str, pd.Categorical]:
    past, users = requests.past, requests.user
    groupings = {"history": pd.Categorical.from_codes(requests.warm.astype(int), ["cold", "warm"])}
    if dated and past.timed:
        groupings["tenure"] = _tenure(past, users, options)
    # Users with no history are the segment `history=cold`, and have no level of activity.
    starts = sorted({1, *(max(start, 1) for start in options.activity)})
    groupings["activity"] = levels(np.diff(past.history.starts)[users], starts)
    return groupings | requests.surface_segments()


def _by_attribute(
    table: pd.DataFrame, users: np.ndarray | slice, attributes: dict[str, list]
) -> dict[str, pd.Categorical]:
    return {
        f"users.{name}" if name in BUILT_IN_GROUPINGS else name: _grouped(
            table[name].iloc[users], groups
        )
        for name, groups in attributes.items()
    }


class SegmentRules(BaseModel, frozen=True):
    """A switch finds the segments of its cases by these rules, which are those of the report."""

    options: Segments
    groups: dict[str, list]
    """This says how each of the users' attributes is cut into segments."""

    @classmethod
    def of(cls, users: pd.DataFrame, options: Segments, event_users: np.ndarray) -> Self:
        return cls(options=options, groups=attribute_groups(users, options, event_users))

    def holding(self, switch: Switch, requests: Requests) -> list[np.ndarray]:
        """Mark the requests of each case. Rare values count too, as the window decides on those."""
        groupings = _built_in(requests, self.options, dated=True)
        for case in switch.cases:
            if (name := case.partition("=")[0]) in groupings:
                _expect_segment(switch, case, groupings[name].categories)
        groupings |= _by_attribute(requests.past.users, requests.user, self.groups)
        cases = (case.split("=", 1) for case in switch.cases)
        none = np.zeros(len(requests), np.bool_)
        return [groupings[name] == label if name in groupings else none for name, label in cases]

    def check(
        self, models: Sequence[Model], users: pd.DataFrame, surface: str, dated: bool
    ) -> None:
        """Refuse a case that names no grouping of the study, or no segment of an attribute."""
        cases = [(one, case) for one in models if isinstance(one, Switch) for case in one.cases]
        attributes = _by_attribute(users, slice(None), self.groups) if cases else {}
        own = surface_named(surface).segment_names
        known = ["history", *["tenure"] * dated, "activity", *own, *attributes]
        for switch, case in cases:
            if (name := case.partition("=")[0]) not in known:
                cure = "Add it to segments.attributes." if name in users else nearest(name, known)
                raise InputError(
                    f'Model "{switch.title}": in the case "{case}", "{name}" is no grouping of '
                    f"this study that is known when a request is made. {cure}"
                )
            if name in attributes:
                _expect_segment(switch, case, attributes[name].categories)


def _expect_segment(switch: Switch, case: str, labels: Iterable[str]) -> None:
    segments = [f"{case.partition('=')[0]}={label}" for label in labels]
    if case not in segments:
        raise InputError(
            f'Model "{switch.title}": there is no segment "{case}". '
            f"Choose from: {', '.join(segments)}."
        )


def too_few(segments: pd.Series, people: np.ndarray) -> np.ndarray:
    """Mark the rows of attributes' segments in which too few people have a value."""
    own = segments.str.startswith(tuple(f"{grouping}=" for grouping in BUILT_IN_GROUPINGS))
    of_attribute = segments.str.contains("=", regex=False) & ~own
    return np.asarray(of_attribute) & (np.ravel(people) < FEWEST_PEOPLE)


def _without_rare(grouped: pd.Categorical, users: np.ndarray) -> pd.Categorical:
    """Take the users who have a rare value out of every segment, and remove its label."""
    people = pd.Series(users).groupby(grouped, observed=False).nunique()
    return grouped.remove_categories(people.index[people < FEWEST_PEOPLE])


def _tenure(past: Training, users: np.ndarray, options: Segments) -> pd.Categorical:
    first = np.full(past.user_count, past.pivot)
    np.minimum.at(first, past.events.user, past.events.time)
    days = (past.pivot - first[users]) // DAY
    level = np.where(days >= options.veteran_days, 2, days >= options.regular_days)
    return pd.Categorical.from_codes(level, ["newcomer", "regular", "veteran"])


def _tells_groups(column: pd.Series) -> bool:
    """Reject a constant, and an id, name or postcode, whose commonest values cover few users."""
    counts = column.value_counts()
    if len(counts) < 2:
        return len(counts) == 1 and 1 < counts.iloc[0] < len(column)
    if pd.api.types.is_numeric_dtype(column):
        words = pd.Series([column.name]).str.findall("[A-Z]?[a-z]+|[A-Z]+").explode().str.lower()
        coded = words.isin(["id", "zip", "zipcode", "postcode", "postal", "phone"]).any()
        return not coded and (len(counts) < 0.9 * counts.sum() or bool((counts.index % 1).any()))
    return bool(counts.iloc[:20].sum() > counts.sum() / 2 and len(counts) <= counts.sum() / 2)


def _groups(column: pd.Series, early: pd.Series, most: int) -> list:
    if column.nunique() <= most:
        return []
    known = (early if early.nunique() >= most else column).dropna()
    counts = known.value_counts().sort_index()
    if not pd.api.types.is_numeric_dtype(known):
        commonest = counts.sort_values(ascending=False, kind="stable").index[: most - 1]
        return [_label(value) for value in commonest.sort_values()]
    ranges, values = min(most, 4), known.to_numpy(float)
    quantiles = np.quantile(values, np.arange(1, ranges) / ranges, method="higher")
    edges = np.unique([float(f"{edge:.2g}") for edge in quantiles])
    if len(edges) < len(np.unique(quantiles)):
        edges = np.unique(quantiles)
    return edges[edges > values.min()].tolist() or [float(counts.index[1])]


def _grouped(column: pd.Series, groups: list) -> pd.Categorical:
    if groups and isinstance(groups[0], float):
        edges = [_label(edge) for edge in groups]
        between = [f"{low} to under {high}" for low, high in pairwise(edges)]
        labels = [f"under {edges[0]}", *between, f"{edges[-1]} and over"]
        codes = np.searchsorted(groups, column.to_numpy(float, na_value=np.nan), side="right")
    else:
        own = map(_label, column.dropna().drop_duplicates().sort_values())
        labels = list(dict.fromkeys([*(groups or own), OTHER]))
        rows, values = pd.factorize(column, use_na_sentinel=False)
        found = pd.Index(labels).get_indexer([_label(value) for value in values])
        codes = np.where(found < 0, labels.index(OTHER), found)[rows]
    labels = list(dict.fromkeys([*labels, UNKNOWN]))
    return pd.Categorical.from_codes(np.where(column.isna(), labels.index(UNKNOWN), codes), labels)


def _label(value: object) -> str:
    return np.format_float_positional(value, trim="-") if isinstance(value, float) else str(value)
