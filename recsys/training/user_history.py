"""A model scores from histories: those of the users at a pivot, or of a batch of requests.

A history reduces a user's events to one pair for each item that the user has had.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from recsys.compute.grouping import group
from recsys.compute.kernel import vector_kernel
from recsys.compute.sparse import entries_of, from_rows, tally
from recsys.compute.threads import in_blocks, in_pieces, take
from recsys.log import DAY, Events
from recsys.periods import Span


@dataclass(frozen=True, eq=False)
class Pairs:
    """The (user, item) pairs are sorted by user and then by item, as in a CSR matrix."""

    starts: np.ndarray
    """A user's pairs run from their entry here to the next. There is one more entry than users."""
    item: np.ndarray
    """Each pair has the number of its item."""
    event: np.ndarray
    """Each pair has the row of the event that decides it: its latest score, else its latest
    interaction. Among impressions, a like is overruled only by another."""
    item_count: int

    @cached_property
    def matrix(self) -> csr_array:
        """Users × items, with 1 for each pair. It is shared, so copy it before changing it."""
        return self.weighted(np.ones(len(self.item), np.float32))

    def weighted(self, values: np.ndarray) -> csr_array:
        return from_rows(self.starts, self.item, values, self.item_count)

    def where(self, keep: np.ndarray) -> "Pairs":
        kept = np.flatnonzero(keep)
        starts = np.searchsorted(kept, self.starts)
        return Pairs(starts, take(self.item, kept), take(self.event, kept), self.item_count)


def consumed_rows(events: Events) -> np.ndarray:
    rows, consumed = np.arange(len(events), dtype=np.int32), events.consumed
    return rows if consumed.all() else rows[consumed]


def rows_by_pair(events: Events, users: int, items: int) -> tuple[np.ndarray, np.ndarray]:
    """Give each user's start, and the rows other than bookmarks, by user, item and time."""
    rows = consumed_rows(events)
    if 32 * len(rows) < items:  # A few requests must not pay for a counter for every item.
        return group(events.user, users, rows[np.argsort(events.item[rows], kind="stable")])
    _, by_item = group(events.item, items, rows)
    return group(events.user, users, by_item)


def history_of(events: Events, users: int, items: int) -> Pairs:
    return _deciding(events, *rows_by_pair(events, users, items), items)


def _deciding(events: Events, starts: np.ndarray, rows: np.ndarray, items: int) -> Pairs:
    item, decides = take(events.item, rows), np.zeros(len(rows), np.bool_)
    lasting = events.has("impression")
    columns = (starts, item, rows, events.time, events.score, events.like, lasting, decides)
    in_blocks(lambda start, stop: _mark_deciding(start, stop, *columns), len(starts) - 1, 8192)
    every_event = Pairs(starts, item, rows, items)
    return every_event if decides.all() else every_event.where(decides)


def standing_likes(events: Events, users: int, items: int) -> np.ndarray:
    """Give a row for each pair that the events of a target type leave liked in the end."""
    deciding = history_of(events.targeted, users, items).event
    if events.has("target"):
        deciding = np.flatnonzero(events.target)[deciding]
    return deciding[events.like[deciding]]


def standing_dislikes(events: Events, users: int, items: int) -> np.ndarray:
    """Give a row for each pair whose latest score is not a like."""
    deciding = history_of(events, users, items).event
    return deciding[~events.like[deciding] & ~np.isnan(events.score[deciding])]


@vector_kernel
def _mark_deciding(
    first_user: int,
    last_user: int,
    starts: np.ndarray,
    item: np.ndarray,
    rows: np.ndarray,
    time: np.ndarray,
    score: np.ndarray,
    like: np.ndarray,
    lasting: bool,
    decides: np.ndarray,
) -> None:
    for user in range(first_user, last_user):
        best = starts[user]
        for at in range(starts[user], starts[user + 1]):
            if item[at] != item[best] or at == best:
                best = at
            elif lasting and like[rows[best]] and not like[rows[at]]:
                continue
            elif _overrules(rows[at], rows[best], time, score, like):
                decides[best], best = False, at
            decides[best] = True


@vector_kernel
def _add_by_pair(
    starts: np.ndarray,
    rows: np.ndarray,
    item: np.ndarray,
    weights: np.ndarray,
    first_pair: np.ndarray,
    pair_item: np.ndarray,
    totals: np.ndarray,
) -> None:
    for user in range(len(starts) - 1):
        pair = np.uint64(first_pair[user])
        for row in rows[starts[user] : starts[user + 1]]:
            pair += np.uint64(item[np.uint32(row)] != pair_item[pair])
            totals[pair] += weights[np.uint32(row)]


@vector_kernel
def _overrules(new: int, old: int, time: np.ndarray, score: np.ndarray, like: np.ndarray) -> bool:
    if np.isnan(score[old]):
        return True
    return not np.isnan(score[new]) and (time[new] > time[old] or like[new] >= like[old])


class UserHistory(ABC):
    """Each row is what is known of one user or one request, so the same model code serves both.

    The `user` of an event is its row here, and each row's events are in order of time. Every
    request is made at the `pivot`, so periods and ages count back from there.
    """

    events: Events
    pivot: int
    timed: bool
    repeats: bool

    @property
    @abstractmethod
    def user_count(self) -> int: ...

    @property
    @abstractmethod
    def item_count(self) -> int: ...

    @property
    @abstractmethod
    def request_users(self) -> np.ndarray:
        """Each row is of the user who has this number in the training data."""

    @property
    def request_times(self) -> np.ndarray:
        """Each row's request is really at this time, though its events are moved to the pivot."""
        return np.full(self.user_count, self.pivot)

    @property
    @abstractmethod
    def item_ids(self) -> pd.Series:
        """The items of `every_event` have these ids."""

    @property
    def every_event(self) -> tuple[Events, np.ndarray]:
        """These are `events` and `in_session`, with the items that training never saw."""
        return self.events, self.in_session

    @property
    def warm(self) -> np.ndarray:
        """A row is warm if it knows at least one item."""
        return np.diff(self.history.starts) > 0

    @abstractmethod
    def only(self, rows: np.ndarray) -> Self:
        """Give what is known of these rows alone, numbered from 0."""

    @property
    def given_ids(self) -> pd.api.extensions.ExtensionArray:
        """Unless it is `personal`, each row is for the page of the item with this id."""
        raise NotImplementedError

    @property
    def personal(self) -> bool:
        """This is false on a product page, where nothing may depend on who is looking."""
        return True

    @property
    @abstractmethod
    def user_hashes(self) -> np.ndarray:
        """Each row has a seed that follows from an id."""

    @property
    @abstractmethod
    def in_session(self) -> np.ndarray:
        """An event is true here if it is of its request's session, or of its user's last."""

    @abstractmethod
    def within(self, period: str) -> Self:
        """Give the same rows and items, with only the events of the period before the pivot."""

    @property
    def latest(self) -> Self:
        """The same rows know at least their own session and last step here, and often far less."""
        return self

    @cached_property
    def history(self) -> Pairs:
        return _deciding(self.events, *self._rows_by_pair, self.item_count)

    @cached_property
    def _rows_by_pair(self) -> tuple[np.ndarray, np.ndarray]:
        return rows_by_pair(self.events, self.user_count, self.item_count)

    def totals(self, weights: np.ndarray) -> csr_array:
        """Give each pair of the `history` the sum of its events' weights."""
        history, totals = self.history, np.zeros(len(self.history.item))
        pairs = history.starts, history.item
        _add_by_pair(*self._rows_by_pair, self.events.item, weights, *pairs, totals)
        return history.weighted(totals)

    @cached_property
    def liked(self) -> Pairs:
        return self.history.where(take(self.events.like, self.history.event))

    @cached_property
    def liked_weights(self) -> np.ndarray:
        """Each liked pair has the weight of the heaviest type among its likes."""
        events, liked = self.events, self.liked
        weights = events.weight[liked.event]
        if events.has("weight"):
            likes = events[events.like]
            entry, found = entries_of(liked.matrix, likes.user, likes.item)
            np.maximum.at(weights, entry[found], likes.weight[found])
        return weights

    @property
    def mean_weight(self) -> float:
        """A model that depends on the size of the `liked_weights` takes this as their unit."""
        weighted = self.events.has("weight") and len(self.liked_weights)
        return float(self.liked_weights.mean(dtype=np.float64)) if weighted else 1.0

    @cached_property
    def had(self) -> csr_array:
        """Rows × items. The entries are the history, as far as its types can be truth."""
        if not self.events.has("target"):
            return self.history.matrix
        return self.tally(self.events.consumed & self.events.target).sign()

    @property
    def shows_again(self) -> bool:
        """An item of the history may be listed with `repeats`, or if its type is no target."""
        return self.repeats or self.events.has("target")

    @cached_property
    def hidden(self) -> csr_array:
        """Rows × items. The entries may not be shown."""
        shape = (self.user_count, self.item_count)
        return csr_array(shape, dtype=np.float32) if self.repeats else self.had

    @cached_property
    def last_time(self) -> np.ndarray:
        """Each row's last step was at this time."""
        return latest_times(self.events, self.user_count)

    def last_step(self) -> csr_array:
        """Give rows × items for the events, other than bookmarks, at each row's last time."""
        events = self.events
        return self.tally(events.consumed & (events.time == take(self.last_time, events.user)))

    def tally(self, chosen: np.ndarray) -> csr_array:
        """Give rows × items, with the number of the chosen events."""
        user, item = self.events.user[chosen], self.events.item[chosen]
        return tally(user, item, (self.user_count, self.item_count))

    def decay(self, times: np.ndarray, half_life: str) -> np.ndarray:
        """Weigh each time: 1 at the pivot, and half as much for each half-life before it."""
        length = Span.parse(half_life).days * DAY
        return in_pieces(lambda some: np.exp2((some - self.pivot) / length), times)


def latest_times(events: Events, users: int) -> np.ndarray:
    """Give the time of each user's latest event that is not a bookmark."""
    latest, consumed = np.full(users, np.iinfo(np.int64).min), events.consumed
    rows = slice(None) if consumed.all() else consumed
    np.maximum.at(latest, events.user[rows], events.time[rows])
    return latest
