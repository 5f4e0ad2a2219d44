"""A request is one list to make: who asks, when, and what is known then."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from recsys.compute.grouping import ranges
from recsys.compute.hashing import hash_ids
from recsys.compute.kernel import kernel
from recsys.compute.sparse import from_rows
from recsys.log import ALWAYS, Events
from recsys.periods import Span
from recsys.surfaces.surface import RequestIndex, RequestSet, Surface
from recsys.training.data import Training
from recsys.training.timeline import Timeline, changes
from recsys.training.user_history import UserHistory, latest_times

KEYS = ("request", "user_id", "timestamp", "given_item_id")
"""The columns that tell requests apart. The home page needs only the user."""
BATCH_REQUESTS, BATCH_EVENTS = 2048, 500_000
HIDDEN_PER_EVENT = 16
"""So many hidden items take the memory of one known event."""


@dataclass(frozen=True, eq=False)
class Requests:
    """The simplest are those of the home page: each user asks once, at the pivot."""

    past: Training
    user: np.ndarray

    def __len__(self) -> int:
        return len(self.user)

    def __getitem__(self, numbers: np.ndarray) -> Self:
        return replace(self, user=self.user[numbers])

    @property
    def known(self) -> UserHistory:
        return self.past

    @property
    def rows(self) -> np.ndarray:
        """Each request's row of `known`."""
        return self.user

    @property
    def warm(self) -> np.ndarray:
        """Which requests know at least one item."""
        return np.diff(self.past.history.starts)[self.user] > 0

    @property
    def unshortened(self) -> Self:
        """The same requests, each knowing all its user's earlier events, however many."""
        return self

    def batches(self, apart: int | None = None) -> list[np.ndarray]:
        """The numbers of the requests, in groups for which `known` is of a bounded size.

        One request often knows another's truth. So with `apart`, a group has at most that many
        requests and at most one of a user, and each user's come in order of time.
        """
        return [np.arange(len(self))]

    def keys(self) -> pd.DataFrame:
        """What tells the requests apart, as people read it."""
        return pd.DataFrame({"user_id": self.past.users.user_id.array.take(self.user)})


@dataclass(frozen=True, eq=False)
class WindowRequests(Requests):
    """Requests that are made during the window, and know what their own user has done since."""

    surface: Surface
    line: Timeline
    found: RequestSet
    items: pd.DataFrame
    """Those of `past`, then the ones that first appear in the window."""

    @property
    def moments(self) -> RequestIndex:
        return self.found.moments

    def __getitem__(self, numbers: np.ndarray) -> Self:
        found = replace(self.found, moments=self.moments[numbers])
        return replace(self, user=self.user[numbers], found=found)

    @cached_property
    def known(self) -> "RequestHistory":
        # With `self` it would be a cycle, and each batch's events would wait for the collector.
        return RequestHistory(replace(self), self.past.pivot, self.past.timed, self.past.repeats)

    @property
    def rows(self) -> np.ndarray:
        return np.arange(len(self), dtype=np.int32)

    @property
    def time(self) -> np.ndarray:
        return self.line.events.time[self.moments.row]

    @property
    def warm(self) -> np.ndarray:
        return is_warm(self.line, self.moments)

    @property
    def shortened(self) -> int:
        """How many know only the latest of their user's events."""
        return int(np.count_nonzero(self.moments.first > self.line.starts[self.user]))

    @property
    def unshortened(self) -> Self:
        moments = replace(self.moments, first=self.line.starts[self.user])
        return replace(self, found=replace(self.found, moments=moments))

    @property
    def given_ids(self) -> pd.api.extensions.ExtensionArray:
        """On `similar_items`, each request's product."""
        return self.items.item_id.array.take(self.moments.item)

    def truth_rows(self) -> tuple[np.ndarray, np.ndarray]:
        """The request and the timeline's row of each entry of the truth."""
        request, at = ranges(*self.moments.truth.T)
        rows = self.found.truth_rows[at]
        given = self.line.events.item[rows] == self.moments.item[request]
        kept = ~given if self.surface == "similar_items" else slice(None)
        return request[kept], rows[kept]

    def truth_events(self) -> Events:
        """The events that put each item in a truth, and others, with the request for their user."""
        line, (request, rows) = self.line, self.truth_rows()
        part = line.step_start if self.surface == "next_item" else line.session
        keys = part * np.int64(line.item_count) + line.events.item
        order = np.argsort(keys, kind="stable")
        ends = (np.searchsorted(keys[order], keys[rows], side) for side in ("left", "right"))
        entry, at = ranges(*ends)
        events = replace(line.events[order[at]], user=request[entry])
        return events[(events.time >= self.time[events.user]) & ~events.undated]

    def step_rows(self) -> tuple[np.ndarray, np.ndarray]:
        """The same for each last step that a request is given."""
        request, at = ranges(*self.moments.step.T)
        rows = self.found.step_rows[at]
        wanted = self.line.events.item[rows] == self.moments.item[request]
        kept = ~wanted if self.surface == "basket" else slice(None)
        return request[kept], rows[kept]

    def batches(self, apart: int | None = None) -> list[np.ndarray]:
        order, turn = np.arange(len(self)), np.zeros(len(self), int)
        if apart:
            firsts = changes(self.user)
            turn = order - order[firsts][np.cumsum(firsts) - 1]
            order = np.lexsort((self.time, turn))
        moments = self.moments
        only_hidden = (moments.first - self.line.starts[self.user]) // HIDDEN_PER_EVENT
        sizes = moments.stop - moments.first + np.diff(moments.step)[:, 0] + only_hidden
        cost = np.maximum(sizes[order], -(-BATCH_EVENTS // (apart or BATCH_REQUESTS)))
        begins = changes((np.cumsum(cost) - cost) // BATCH_EVENTS, turn[order])
        return np.split(order, np.flatnonzero(begins)[1:])

    def keys(self) -> pd.DataFrame:
        keys = super().keys().assign(timestamp=pd.to_datetime(self.time, unit="ns", utc=True))
        keys.insert(0, "request", self.rows)
        if self.surface == "similar_items":
            keys["given_item_id"] = self.given_ids
        return keys


def is_warm(line: Timeline, moments: RequestIndex) -> np.ndarray:
    first_had = line.first_had_of_user[line.events.user[moments.row]]
    return (first_had < moments.stop) | (np.diff(moments.step)[:, 0] > 0)


@dataclass(frozen=True, eq=False)
class RequestHistory(UserHistory):
    """Each request is an asker. Its events are moved in time, so that it is made at the pivot."""

    requests: WindowRequests
    pivot: int
    timed: bool
    repeats: bool
    since: int = ALWAYS
    only_latest: bool = False

    @property
    def user_count(self) -> int:
        return len(self.requests)

    @property
    def item_count(self) -> int:
        return self.requests.past.item_count

    @property
    def request_users(self) -> np.ndarray:
        return self.requests.user

    @property
    def personal(self) -> bool:
        return self.requests.surface != "similar_items"

    @property
    def user_hashes(self) -> np.ndarray:
        requests = self.requests
        if self.personal:
            return requests.past.user_hashes[requests.user]
        return hash_ids(requests.items.item_id.iloc[requests.moments.item])

    def within(self, period: str) -> Self:
        if period == "all":
            return self
        since = Span.parse(period).shift(self.pivot, self.requests.past.timezone, -1)
        return replace(self, since=max(since, self.since))

    @cached_property
    def latest(self) -> Self:
        return replace(self, only_latest=True)

    @property
    def _first_rows(self) -> np.ndarray:
        line, moments = self.requests.line, self.requests.moments
        if not self.only_latest:
            return moments.first
        needed = np.minimum(line.session[moments.row], line.last_step_before[moments.stop])
        return np.maximum(moments.first, needed)

    @cached_property
    def every_event(self) -> tuple[Events, np.ndarray]:
        """With the items that training never saw; and which are of their request's session."""
        requests, line = self.requests, self.requests.line
        asker, earlier = ranges(self._first_rows, requests.moments.stop)
        stepper, step = requests.step_rows()
        asker, rows = np.r_[asker, stepper], np.r_[earlier, step]
        events = replace(line.events[rows], user=asker)
        events.time[:] += (self.pivot - requests.time)[asker]
        events.time[len(earlier) :] = self.pivot
        if not self.personal:  # A product page is the same whatever its viewer thinks of it.
            events = events.plain_likes()
        in_session = line.session[rows] == line.session[requests.moments.row][asker]
        if self.since == ALWAYS:
            return events, in_session
        return events[events.time >= self.since], in_session[events.time >= self.since]

    @cached_property
    def _seen(self) -> np.ndarray | slice:
        seen = self.every_event[0].item < self.item_count
        return slice(None) if seen.all() else seen

    @cached_property
    def events(self) -> Events:  # type: ignore[override]
        return self.every_event[0][self._seen]

    @property
    def in_session(self) -> np.ndarray:
        return self.every_event[1][self._seen]

    @cached_property
    def last_time(self) -> np.ndarray:
        return latest_times(self.every_event[0], self.user_count)

    @cached_property
    def hidden(self) -> csr_array:
        """Made without the events, which a model such as `popular` never needs."""
        requests, line = self.requests, self.requests.line
        asker, step = requests.step_rows()
        steps = line.events.item[step], np.searchsorted(asker, np.arange(self.user_count + 1))
        first = np.searchsorted(line.had_rows, line.starts[requests.user])
        stop = first if self.repeats else np.searchsorted(line.had_rows, requests.moments.stop)
        items = np.empty((stop - first).sum() + len(step), np.int32)
        starts = _list_hidden(line.had_items, first, stop, *steps, self.item_count, items)
        return from_rows(
            starts, items[: starts[-1]], np.ones(starts[-1], np.float32), self.item_count
        )


@kernel
def _list_hidden(
    had: np.ndarray,
    first: np.ndarray,
    stop: np.ndarray,
    step: np.ndarray,
    step_starts: np.ndarray,
    item_count: int,
    items: np.ndarray,
) -> np.ndarray:
    """Each asker's range of `had` and of `step`, less what training never saw. Gives the starts."""
    starts, count = np.zeros(len(first) + 1, np.int64), 0
    for asker in range(len(first)):
        for some in (
            had[first[asker] : stop[asker]],
            step[step_starts[asker] : step_starts[asker + 1]],
        ):
            for item in some:
                items[np.uint64(count)] = item
                count += item < item_count
        starts[asker + 1] = count
    return starts
