"""All that a model may know."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from recsys.compute.hashing import hash_ids
from recsys.log import DAY, Events, Log
from recsys.splits.calendar import Span
from recsys.splits.pairs import Pairs, history_of


@dataclass(frozen=True, eq=False, kw_only=True)
class Training(Log):
    """The log as it stood at the pivot, with users and items numbered afresh.

    The catalogue's items come first, in fallback order, so a tie goes to the lower number. After
    them come items that have events and cannot be shown. Users with events come first, and after
    them those who will only be served: nothing may be learnt from the number or rows of those.
    """

    name: str
    """The context's."""
    pivot: int
    catalogue_size: int
    known_users: int
    repeats: bool
    split: str = "temporal"
    """The kind of split that made it, for models that rehearse the test on their own events."""

    @property
    def user_count(self) -> int:
        return len(self.users)

    @property
    def item_count(self) -> int:
        return len(self.items)

    @cached_property
    def history(self) -> Pairs:
        return history_of(self.events, self.user_count, self.item_count)

    @cached_property
    def liked(self) -> Pairs:
        return self.history.where(self.events.like[self.history.event])

    @cached_property
    def hidden(self) -> csr_array:
        """Users × items: what may not be shown again."""
        shape = (self.user_count, self.item_count)
        return csr_array(shape, dtype=np.float32) if self.repeats else self.history.matrix

    @cached_property
    def event_counts(self) -> np.ndarray:
        """Each item's non-bookmark events."""
        return np.bincount(self.events.item[self.events.consumed], minlength=self.item_count)

    @cached_property
    def user_hashes(self) -> np.ndarray:
        return hash_ids(self.users.user_id)

    @cached_property
    def item_hashes(self) -> np.ndarray:
        return hash_ids(self.items.item_id)

    def within(self, period: str) -> Self:
        """The same users and items, with only the events of the period before the pivot."""
        events = recent(self.events, period, self.pivot, self.timezone)
        return self if len(events) == len(self.events) else replace(self, events=events)

    def decay(self, times: np.ndarray, half_life: str) -> np.ndarray:
        """The weight of each time: 1 at the pivot, and half as much for each half-life before."""
        half_lives = (self.pivot - times) / (Span.parse(half_life).days * DAY)
        return np.exp2(-half_lives).astype(np.float32)


def recent(events: Events, period: str, pivot: int, zone: str) -> Events:
    if period == "all":
        return events
    return events[events.count_before(Span.parse(period).shift(pivot, zone, -1)) :]
