"""Each user's events are reduced to one pair for each item that the user has had."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from recsys.compute.grouping import group
from recsys.compute.kernel import vector_kernel
from recsys.compute.sparse import from_rows
from recsys.compute.threads import in_blocks, take
from recsys.log import Events


@dataclass(frozen=True, eq=False)
class Pairs:
    """The (user, item) pairs are sorted by user and then by item, as in a CSR matrix."""

    starts: np.ndarray
    """A user's pairs run from their entry here to the next. There is one more entry than users."""
    item: np.ndarray
    """Each pair has the number of its item."""
    event: np.ndarray
    """Each pair has the row of the event that decides it: its latest score, else its latest
    interaction."""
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
    _, by_item = group(events.item, items, consumed_rows(events))
    return group(events.user, users, by_item)


def history_of(events: Events, users: int, items: int) -> Pairs:
    starts, rows = rows_by_pair(events, users, items)
    item, decides = take(events.item, rows), np.zeros(len(rows), np.bool_)
    columns = (starts, item, rows, events.time, events.score, events.like, decides)
    in_blocks(lambda start, stop: _mark_deciding(start, stop, *columns), users, 8192)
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
    decides: np.ndarray,
) -> None:
    for user in range(first_user, last_user):
        best = starts[user]
        for at in range(starts[user], starts[user + 1]):
            if item[at] != item[best] or at == best:
                best = at
            elif _overrules(rows[at], rows[best], time, score, like):
                decides[best], best = False, at
            decides[best] = True


@vector_kernel
def _overrules(new: int, old: int, time: np.ndarray, score: np.ndarray, like: np.ndarray) -> bool:
    if np.isnan(score[old]):
        return True
    return not np.isnan(score[new]) and (time[new] > time[old] or like[new] >= like[old])
