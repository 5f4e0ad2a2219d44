"""A user's events form a sequence of steps. Events at one time are one step, and have no order.

If user 0 has item a and then both b and c, and user 1 has only a, there are three steps:

    first_step = [0, 2, 3]
    items      = [[a], [b, c], [a]]
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self, TypeVar

import numpy as np
from scipy.sparse import csr_array

from recsys.compute.grouping import group
from recsys.compute.sparse import from_rows
from recsys.compute.threads import in_blocks
from recsys.models.model import LEAST_WEIGHT, Decaying
from recsys.training.data import Training
from recsys.training.timeline import changes
from recsys.training.user_history import UserHistory, consumed_rows

Result = TypeVar("Result")
EVENTS_AT_ONCE = 1_000_000
NO_ORDER = "The log has no times, so nothing follows anything: it gives the fallback order."


@dataclass(frozen=True, eq=False)
class Steps:
    """The steps of all users are numbered by user, and then in order of time."""

    first_step: np.ndarray
    """Each user's steps begin at this number. One more entry ends those of the last user."""
    items: csr_array
    """This matrix of steps × items has 1 for each event other than a bookmark."""
    like: np.ndarray
    """Each entry of `items` has a flag, which is true for a like."""
    times: np.ndarray
    """Each step has its time, in nanoseconds since 1970."""

    @classmethod
    def of(cls, past: Training) -> Self:
        return cls._of_rows(past, *_by_user(past))

    @classmethod
    def in_parts(cls, past: Training, work: Callable[[Self, int], Result]) -> list[Result]:
        """Call `work` on the steps of consecutive groups of users, and the number of groups."""
        starts, rows = _by_user(past)
        firsts = np.flatnonzero(np.diff(starts[:-1] // EVENTS_AT_ONCE, prepend=-1))
        edges = [*firsts, past.user_count]

        def part(number: int, _: int) -> Result:
            own = starts[edges[number] : edges[number + 1] + 1]
            return work(cls._of_rows(past, own - own[0], rows[own[0] : own[-1]]), len(firsts))

        return in_blocks(part, len(firsts), 1)

    @classmethod
    def _of_rows(cls, past: Training, user_starts: np.ndarray, rows: np.ndarray) -> Self:
        events = past.events
        begins = np.ones(len(rows) + 1, np.bool_)
        time = events.time.take(rows)
        np.not_equal(time[1:], time[:-1], out=begins[1:-1])
        begins[user_starts] = True
        starts = np.flatnonzero(begins)
        ones = np.ones(len(rows), np.float32)
        items = from_rows(starts, events.item.take(rows), ones, past.item_count)
        like, times = events.like.take(rows), time.take(starts[:-1])
        return cls(np.searchsorted(starts, user_starts), items, like, times)

    @property
    def sizes(self) -> np.ndarray:
        return np.diff(self.items.indptr)

    def followed(self) -> np.ndarray:
        """Mark the steps that are not their user's last."""
        followed = np.ones(self.items.shape[0], np.bool_)
        followed[self.first_step[self.first_step > 0] - 1] = False
        return followed

    def leading(self, steps: np.ndarray) -> csr_array:
        """Give items × these steps, with a weight of 1 shared among the items of each."""
        items, sizes = self.items[steps], self.sizes[steps]
        shares = np.repeat(1 / sizes, sizes)
        return from_rows(items.indptr, items.indices, shares, items.shape[1]).T.tocsr()

    def liked(self, weights: np.ndarray) -> csr_array:
        """Give steps × items, with the step's weight for each like."""
        likes = np.flatnonzero(self.like)
        starts = np.r_[0, np.cumsum(self.like)][self.items.indptr]
        values = np.repeat(weights, np.diff(starts))
        return from_rows(starts, self.items.indices[likes], values, self.items.shape[1])


class Sequential(Decaying):
    """A sequential model goes by the last step that a request knows."""

    def last_step(self, known: UserHistory) -> csr_array:
        return known.within(self.period).latest.last_step()


def steps_back(
    owner: np.ndarray, item: np.ndarray, time: np.ndarray, shape: tuple[int, int]
) -> csr_array:
    """Give owners × items: how many steps before its owner's last an item last came, 0 included.

    Each owner's events must be in order of time.
    """
    starts, rows = group(owner, shape[0], np.arange(len(owner), dtype=np.int32))
    steps, back = np.cumsum(changes(owner[rows], time[rows])), np.empty(len(rows), np.int32)
    back[rows] = steps[starts[owner[rows] + 1] - 1] - steps
    starts, rows = group(owner, shape[0], group(item, shape[1], rows[::-1].copy())[1])
    latest = np.flatnonzero(changes(owner[rows], item[rows]))
    rows = rows[latest]
    return from_rows(np.searchsorted(latest, starts), item[rows], back[rows], shape[1])


def session_weights(known: UserHistory, decay: float) -> csr_array:
    """Weigh the items of each request's session by exp(-d / `decay`), d steps before its last."""
    events, own = known.events, np.flatnonzero(known.in_session & known.events.consumed)
    shape = known.user_count, known.item_count
    back = steps_back(events.user[own], events.item[own], events.time[own], shape)
    weights = np.maximum(np.exp(-back.data / decay).astype(np.float32), LEAST_WEIGHT)
    return from_rows(back.indptr, back.indices, weights, known.item_count)


def _by_user(past: Training) -> tuple[np.ndarray, np.ndarray]:
    return group(past.events.user, past.user_count, consumed_rows(past.events))
