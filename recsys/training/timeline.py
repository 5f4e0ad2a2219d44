"""A timeline puts the events user by user, and finds their steps and sessions."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from recsys.compute.grouping import group, ranges
from recsys.compute.kernel import vector_kernel
from recsys.log import NEVER, Events

NO_ROW = np.iinfo(np.int32).max


def sessions_of(events: Events, users: int, gap: int) -> np.ndarray:
    """Give each event the row of its session's first event, which no later event can change.

    A session is the events of one user that share an id. An event with none starts a session if
    it comes `gap` or more after the user's last, and else continues that one's.
    """
    starts, rows = group(events.user, users, np.arange(len(events), dtype=np.int32))
    first_of_id = np.full(events.session.max(initial=0) + 1, -1, np.int32)
    sessions, ids = np.empty(len(events), np.int32), np.ascontiguousarray(events.session)
    _cut(starts, rows, events.user, events.time, ids, gap, first_of_id, sessions)
    return sessions


def firsts_of_pairs(events: Events, users: int, items: int, chosen: np.ndarray) -> np.ndarray:
    """Give each event the row of the first `chosen` event of its user and item, or `NO_ROW`."""
    starts, rows = group(events.user, users, np.arange(len(events), dtype=np.int32))
    firsts, earliest = np.empty(len(events), np.int32), np.full(items, NO_ROW, np.int32)
    _find_firsts(starts, rows, events.item[rows], chosen[rows], earliest, firsts)
    return firsts


@dataclass(frozen=True, eq=False)
class Timeline:
    """The events are sorted by user and then by time, so what a request knows is a run of rows.

    The events still have their returns. A purchase that comes back whole is never truth, but a
    request knows it, and has its item hidden, until then.
    """

    events: Events
    starts: np.ndarray
    """A user's rows run from their entry here to the next. There is one more entry than users."""
    item_count: int
    gap: int
    """A pause of so many nanoseconds starts a new session, where none is named."""

    @classmethod
    def of(cls, events: Events, users: int, items: int, gap: int) -> Self:
        starts, rows = group(events.user, users, np.arange(len(events), dtype=np.int32))
        return cls(events[rows], starts, items, gap)

    def rows_between(self, start: int, end: int) -> np.ndarray:
        """Give the rows of the dated events in [start, end)."""
        events = self.events
        return np.flatnonzero((events.time >= start) & (events.time < end) & ~events.undated)

    @cached_property
    def session(self) -> np.ndarray:
        """Each row has the first row of its session."""
        return sessions_of(self.events, len(self.starts) - 1, self.gap)

    @cached_property
    def returned_at(self) -> np.ndarray:
        return self.events.returned_at

    @cached_property
    def kept(self) -> np.ndarray:
        """A row is true if it is no bookmark, and no purchase that comes back whole."""
        return self.events.consumed & (self.returned_at == NEVER)

    @cached_property
    def first_had(self) -> np.ndarray:
        """Each row has the row from which its user keeps its item, by a type that hides it."""
        events, users = self.events, len(self.starts) - 1
        return firsts_of_pairs(events, users, self.item_count, self.kept & events.target)

    @cached_property
    def had_rows(self) -> np.ndarray:
        """Each of these rows hides an item from its user, for good or until it is returned."""
        returned = (self.returned_at < NEVER) & self.events.target
        return np.flatnonzero((self.first_had == np.arange(len(self.events))) | returned)

    def had_before(self, rows: np.ndarray, stop: np.ndarray) -> np.ndarray:
        """Tell if each row's item is hidden from its user at the step that starts at `stop`."""
        had = self.first_had[rows] < stop
        if self.events.returns:
            pair = self.events.user * np.int64(self.item_count) + self.events.item
            had |= self._still_to_return(pair, self.events.target, rows, stop)
        return had

    def had_any_before(self, rows: np.ndarray, stop: np.ndarray) -> np.ndarray:
        """Tell if each row's user has any item at the step that starts at `stop`."""
        user = self.events.user
        had = self._first_had_of_user[user[rows]] < stop
        if self.events.returns:
            had[~had] = self._still_to_return(user, np.True_, rows[~had], stop[~had])
        return had

    def _still_to_return(
        self, key: np.ndarray, chosen: np.ndarray | np.bool_, rows: np.ndarray, stop: np.ndarray
    ) -> np.ndarray:
        """Tell if a chosen purchase with each row's key is before `stop`, and comes back later."""
        bought = np.flatnonzero((self.returned_at < NEVER) & chosen)
        bought = bought[np.argsort(key[bought])]
        asking, at = ranges(
            *(np.searchsorted(key[bought], key[rows], s) for s in ("left", "right"))
        )
        stop, bought = stop[asking], bought[at]
        held = (bought < stop) & (self.returned_at[bought] >= self.events.time[stop])
        return np.bincount(asking[held], minlength=len(rows)) > 0

    @cached_property
    def had_items(self) -> np.ndarray:
        return self.events.item[self.had_rows]

    @cached_property
    def _first_had_of_user(self) -> np.ndarray:
        first, rows = np.full(len(self.starts) - 1, NO_ROW), np.flatnonzero(self.kept)
        np.minimum.at(first, self.events.user[rows], rows)
        return first

    @cached_property
    def step_start(self) -> np.ndarray:
        """A step is a user's events at one time. Each row has the first row of its step."""
        begins = changes(self.events.user, self.events.time)
        return np.flatnonzero(begins)[np.cumsum(begins) - 1]

    @cached_property
    def last_step_before(self) -> np.ndarray:
        """Each row has the start of the last step before it that has a `kept` row."""
        return np.maximum.accumulate(np.r_[0, np.where(self.kept, self.step_start, 0)])

    @cached_property
    def place(self) -> np.ndarray:
        """Each row has the number of steps of its session so far, its own included."""
        _, rows = group(self.session, len(self.events), np.flatnonzero(self.events.consumed))
        begins = changes(self.session[rows])
        steps = np.cumsum(begins | changes(self.events.time[rows]))
        place = np.ones(len(self.events), np.int32)
        place[rows] = steps - steps[begins][np.cumsum(begins) - 1] + 1
        return place


def changes(*columns: np.ndarray) -> np.ndarray:
    """Mark the rows that differ from the row before in any column, and the first row."""
    differs = np.zeros(len(columns[0]), np.bool_)
    differs[:1] = True
    for column in columns:
        differs[1:] |= column[1:] != column[:-1]
    return differs


@vector_kernel
def _cut(
    starts: np.ndarray,
    rows: np.ndarray,
    user: np.ndarray,
    time: np.ndarray,
    ids: np.ndarray,
    gap: int,
    first_of_id: np.ndarray,
    sessions: np.ndarray,
) -> None:
    for owner in range(len(starts) - 1):
        for at in range(starts[owner], starts[owner + 1]):
            row, before = rows[at], rows[max(at - 1, 0)]
            if ids[row] >= 0:
                if first_of_id[ids[row]] < 0 or user[first_of_id[ids[row]]] != owner:
                    first_of_id[ids[row]] = row
                sessions[row] = first_of_id[ids[row]]
            elif at > starts[owner] and time[row] - time[before] < gap:
                sessions[row] = sessions[before]
            else:
                sessions[row] = row


@vector_kernel
def _find_firsts(
    starts: np.ndarray,
    rows: np.ndarray,
    item: np.ndarray,
    chosen: np.ndarray,
    earliest: np.ndarray,
    first: np.ndarray,
) -> None:
    for user in range(len(starts) - 1):
        for at in range(starts[user], starts[user + 1]):
            if chosen[at]:
                earliest[item[at]] = min(earliest[item[at]], rows[at])
            first[rows[at]] = earliest[item[at]]
        for at in range(starts[user], starts[user + 1]):
            earliest[item[at]] = NO_ROW
