"""`Training` is the log as it stood at a pivot, which is all that a model may learn from."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from recsys.compute.grouping import counts, group, ranges
from recsys.compute.hashing import hash_ids
from recsys.frames import STRING
from recsys.ingest.columns.cells import MISSING_VALUES
from recsys.ingest.tables.side_tables import typed_attribute
from recsys.log import Events, Log
from recsys.periods import Span
from recsys.training.catalogue import Availability
from recsys.training.timeline import sessions_of
from recsys.training.user_history import UserHistory


@dataclass(frozen=True, eq=False, kw_only=True)
class Training(Log, UserHistory):
    """This is the log as it stood at the pivot, with users and items numbered afresh.

    The catalogue's items come first, in fallback order, so a tie goes to the lower number. After
    them come items that have events and cannot be shown. Users with events come first, and after
    them those who will only be served: nothing may be learnt from the number or rows of those.
    """

    name: str
    """The context has this name, such as 2021-07-15."""
    pivot: int
    catalogue_size: int
    """The first so many items are the catalogue."""
    known_users: int
    """The first so many users have training events."""
    repeats: bool
    split: str = "temporal"
    """This kind of split made it. A model that validates itself cuts its windows alike."""
    surface: str
    """Its lists will be shown on the surface of this name."""
    in_pool: np.ndarray | None = None
    """If the log has a pool, each item is true here if it is in it at the pivot."""
    gross: "Training | None" = None
    """The `events` are net of the returns before the pivot. If there are any, this is the same log
    with its purchases as they were made, from which a model's own earlier windows are cut."""

    @property
    def user_count(self) -> int:
        return len(self.users)

    @property
    def item_count(self) -> int:
        return len(self.items)

    @property
    def request_users(self) -> np.ndarray:
        return np.arange(self.user_count)

    @property
    def item_ids(self) -> pd.Series:
        return self.items.item_id

    def only(self, rows: np.ndarray) -> Self:
        starts, by_user = self._rows_by_user
        row, at = ranges(starts[rows], starts[rows + 1])
        events = replace(self.events[by_user[at]], user=row)
        return replace(self, events=events, users=self.users.iloc[rows, :1])

    @cached_property
    def _rows_by_user(self) -> tuple[np.ndarray, np.ndarray]:
        return group(self.events.user, self.user_count, np.arange(len(self.events), dtype=np.int32))

    @cached_property
    def titles(self) -> np.ndarray:
        """Each item has its title here, or else its id."""
        return self.items.title.mask(self.items.title == "", self.items.item_id).to_numpy(object)

    @cached_property
    def offer(self) -> Availability:
        """This says which of the catalogue's items each user may be shown."""
        offer = Availability.of(self.availability, self.users, self.pivot, self.catalogue_size)
        return (
            offer
            if self.in_pool is None
            else replace(offer, pool=self.listable[: self.catalogue_size])
        )

    @cached_property
    def listable(self) -> np.ndarray:
        """An item is true here if it is in the catalogue, and in the pool if there is one."""
        in_catalogue = np.arange(self.item_count) < self.catalogue_size
        return in_catalogue if self.in_pool is None else in_catalogue & self.in_pool

    @cached_property
    def sessions(self) -> np.ndarray:
        """Each event has the row of its session's first event."""
        return sessions_of(self.events, self.user_count, self.session_gap)

    @cached_property
    def in_session(self) -> np.ndarray:
        events, last = self.events, np.zeros(self.user_count, np.int64)
        np.maximum.at(last, events.user[events.consumed], np.flatnonzero(events.consumed))
        return self.sessions == self.sessions[last[events.user]]

    @cached_property
    def event_counts(self) -> np.ndarray:
        """Each item has this many events other than bookmarks."""
        return counts(self.events.item, self.events.consumed, self.item_count)

    @cached_property
    def busiest_categories(self) -> list[str]:
        """The categories of the pool, or of the catalogue and the items had, go busiest first."""
        real = (self.event_counts > 0) | (np.arange(self.item_count) < self.catalogue_size)
        real = real if self.in_pool is None else self.listable
        events = pd.Series(self.event_counts)[real].groupby(self.items.category[real]).sum()
        return list(events.sort_values(ascending=False, kind="stable").index)

    @cached_property
    def user_hashes(self) -> np.ndarray:
        return hash_ids(self.users.user_id)

    @cached_property
    def item_hashes(self) -> np.ndarray:
        return hash_ids(self.items.item_id)

    def within(self, period: str) -> Self:
        """Give the same users and items, with only the events of the period before the pivot."""
        events = recent(self.events, period, self.pivot, self.timezone)
        if len(events) == len(self.events):
            return self
        return replace(self, events=events, gross=self.gross and self.gross.within(period))


def recent(events: Events, period: str, pivot: int, zone: str) -> Events:
    if period == "all":
        return events
    return events[events.count_before(Span.parse(period).shift(pivot, zone, -1)) :]


def typed_by_first(users: pd.DataFrame, count: int) -> pd.DataFrame:
    """Give the users' attributes the types that they would have if nobody had joined since.

    The first `count` users decide. A later user's value that does not fit is unknown.
    """
    return users.assign(**{name: _typed(users[name], count) for name in users.columns[1:]})


def _typed(column: pd.Series, count: int) -> pd.Series:
    known, later = column[:count], column[count:]
    if not pd.api.types.is_numeric_dtype(column):
        if known.dropna().drop_duplicates().str.lower().isin(MISSING_VALUES).all():
            return column.where(column.index >= count)
        known = typed_attribute(known)
        if not pd.api.types.is_numeric_dtype(known):
            return column
        later = pd.to_numeric(later.str.replace(",", "."), errors="coerce")
    if known.isna().all():
        return column.astype(STRING)
    numbers = pd.concat([known.astype(float), later.astype(float)])
    whole = numbers.where((numbers % 1 == 0) & (numbers.abs() < 2**63))
    return whole.astype("Int64") if whole[:count].count() == known.count() else numbers
