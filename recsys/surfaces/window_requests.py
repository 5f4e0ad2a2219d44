"""Requests that are made during the window know what their own user has done since the pivot.

Such a request is a few ranges of the rows of a `Timeline`. Here one user has the rows 4 to 8, and
the request is for the basket {c, d, e} with d taken out:

    row        4  5  6  7  8
    item       a  b  c  d  e
    history   [4     6)           it knows a and b, and both are hidden
    step            [6        9)  it knows c and e as one last step, as `missing_item` is d
    truth              [7  8)     the right answer is d
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, vstack

from recsys.compute.grouping import ranges
from recsys.compute.hashing import hash_ids
from recsys.compute.kernel import kernel
from recsys.compute.sparse import entries_of, from_rows, tally
from recsys.log import ALWAYS, Events
from recsys.periods import Span
from recsys.surfaces.requests import JudgedRequests, pieces
from recsys.training.catalogue import present
from recsys.training.timeline import Timeline, changes
from recsys.training.user_history import UserHistory, history_of, latest_times, standing_likes

BATCH_REQUESTS, BATCH_EVENTS = 2048, 125_000
"""A batch has at most about so many requests and known events. A column then fits the cache."""
HIDDEN_PER_EVENT = 16
"""So many hidden items take the memory of one known event."""
LARGEST_SESSION = 1000
"""A session with more distinct items is a bulk import or a robot, and its pairs would be many."""
LONGEST_RUN = 1000
"""After so many requests for the next item in one window, a user's know only so many events.

Each would otherwise read all those before it, and a robot would take hours."""


@dataclass(frozen=True, eq=False)
class RequestIndex:
    """Each array has an entry for each request, in order of user and time."""

    row: np.ndarray
    """The request is made at the time of this row of the timeline, by its user, in its session."""
    history_start: np.ndarray
    """The request knows its user's events from this row of the timeline on."""
    history_stop: np.ndarray
    """The request knows its user's events before this row of the timeline."""
    hidden_stop: np.ndarray
    """The items that its user had before this row of the timeline are hidden from the list."""
    step: np.ndarray
    """Requests × 2. The request knows this range of `step_rows` as a last step, and hides it."""
    truth: np.ndarray
    """Requests × 2. The request's truth is this range of `truth_rows`."""
    given_item: np.ndarray
    """The request is for the page of this item, which is left out of its truth, or has -1."""
    missing_item: np.ndarray
    """This item is left out of the request's last step, because it is the truth, or it is -1."""
    truth_size: np.ndarray
    """The request has this many truth items."""
    place: np.ndarray
    """The request has this place in its session, from 1."""

    def __getitem__(self, chosen: np.ndarray) -> Self:
        return replace(self, **{name: column[chosen] for name, column in vars(self).items()})

    def warm(self, timeline: Timeline) -> np.ndarray:
        """Tell which requests know at least one item."""
        return timeline.had_any_before(self.row, self.history_stop) | (np.diff(self.step)[:, 0] > 0)


@dataclass(frozen=True, eq=False)
class RequestSet:
    """A surface finds these requests in one window of a timeline."""

    index: RequestIndex
    step_rows: np.ndarray
    """The ranges of `index.step` point into these rows of the timeline."""
    truth_rows: np.ndarray
    """The ranges of `index.truth` point into these rows of the timeline."""
    occasion: np.ndarray
    """Each row of the timeline has a number. An item's likes with one number make one gain."""
    large_sessions: int = 0
    """So many sessions have over `LARGEST_SESSION` items, and make no request."""
    slates: csr_array | None = None
    """These are the `Requests.slates` of all the requests that were found."""


@dataclass(frozen=True, eq=False)
class WindowRequests(JudgedRequests):
    """These requests are made during the window, at the rows of a timeline that a surface found."""

    timeline: Timeline
    found: RequestSet
    personal: bool
    """If this is false, a request knows its given item and nothing of who asks."""

    @property
    def index(self) -> RequestIndex:
        return self.found.index

    def __getitem__(self, numbers: np.ndarray) -> Self:
        found = replace(self.found, index=self.index[numbers])
        return replace(super().__getitem__(numbers), found=found)

    @cached_property
    def known(self) -> "RequestHistory":
        past = self.past
        # With `self` it would be a cycle, and each batch's events would wait for the collector.
        return RequestHistory(replace(self), past.pivot, past.timed, past.repeats)

    @property
    def rows(self) -> np.ndarray:
        return np.arange(len(self), dtype=np.int32)

    @property
    def time(self) -> np.ndarray:
        return self.timeline.events.time[self.index.row]

    @property
    def given_items(self) -> np.ndarray:
        return self.index.given_item

    @property
    def with_whole_histories(self) -> Self:
        index = replace(self.index, history_start=self.timeline.starts[self.user])
        return replace(self, found=replace(self.found, index=index))

    def truth(self) -> csr_array:
        def of_piece(numbers: np.ndarray) -> csr_array:
            request, rows = self[numbers]._truth_rows()
            return tally(request, self.timeline.events.item[rows], (len(numbers), len(self.items)))

        return vstack([*map(of_piece, pieces(self.index.truth_size))], format="csr")

    def truth_events(self) -> Events:
        timeline, (request, rows) = self.timeline, self._truth_rows()
        start = timeline.starts[self.user.min(initial=len(timeline.starts) - 1)]
        own = slice(start, timeline.starts[self.user.max(initial=0) + 1])
        keys = self.found.occasion[own] * np.int64(timeline.item_count) + timeline.events.item[own]
        order = np.argsort(keys, kind="stable")
        ends = (np.searchsorted(keys[order], keys, side) for side in ("left", "right"))
        entry, at = ranges(*(one[rows - start] for one in ends))
        events = replace(timeline.events[own][order[at]], user=request[entry])
        return events[(events.time >= self.time[events.user]) & ~events.undated].net()

    def known_events(self, number: int) -> tuple[Events, np.ndarray]:
        return self[np.array([number])].known.every_event

    def notes(self) -> list[str]:
        notes, groups = [], "sessions" if self.slates is None else "slates"
        if large := self.found.large_sessions:
            notes.append(
                f"{large:,} {groups} of over {LARGEST_SESSION:,} distinct items make no request."
            )
        if late := np.count_nonzero(self.index.history_start > self.timeline.starts[self.user]):
            notes.append(
                f"{late:,} requests come after {LONGEST_RUN:,} of their user's, and know only the "
                f"latest {LONGEST_RUN:,} events. source.where can leave out a robot."
            )
        return notes

    def step_rows(self) -> tuple[np.ndarray, np.ndarray]:
        """Give the request and the timeline's row of each item of a last step."""
        return self._rows_in(self.index.step, self.found.step_rows, self.index.missing_item)

    def _truth_rows(self) -> tuple[np.ndarray, np.ndarray]:
        return self._rows_in(self.index.truth, self.found.truth_rows, self.index.given_item)

    def _rows_in(
        self, bounds: np.ndarray, rows: np.ndarray, left_out: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        request, at = ranges(*bounds.T)
        kept = self.timeline.events.item[rows[at]] != left_out[request]
        return request[kept], rows[at[kept]]

    def batches(
        self, isolated_batch_size: int | None = None, by_product: bool = False
    ) -> list[np.ndarray]:
        order, turn = np.arange(len(self)), np.zeros(len(self), int)
        if isolated_batch_size:
            firsts = changes(self.user)
            turn = order - order[firsts][np.cumsum(firsts) - 1]
            order = np.lexsort((self.time, turn))
        elif by_product:
            order = np.argsort(self.given_items, kind="stable")
        index = self.index
        only_hidden = (index.history_start - self.timeline.starts[self.user]) // HIDDEN_PER_EVENT
        known = index.history_stop - index.history_start + np.diff(index.step)[:, 0]
        cost = np.maximum(
            (known + only_hidden)[order],
            -(-BATCH_EVENTS // (isolated_batch_size or BATCH_REQUESTS)),
        )
        begins = changes((np.cumsum(cost) - cost) // BATCH_EVENTS, turn[order])
        return np.split(order, np.flatnonzero(begins)[1:])

    def keys(self) -> pd.DataFrame:
        keys = super().keys().assign(timestamp=pd.to_datetime(self.time, unit="ns", utc=True))
        keys.insert(0, "request", self.rows)
        return keys if self.personal else keys.assign(given_item_id=self.known.given_ids)


@dataclass(frozen=True, eq=False)
class RequestHistory(UserHistory):
    """Each request is a row. Its events are moved in time, so that it is made at the pivot."""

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
    def item_ids(self) -> pd.Series:
        return self.requests.items.item_id

    @property
    def request_users(self) -> np.ndarray:
        return self.requests.user

    @property
    def request_times(self) -> np.ndarray:
        return self.requests.time if self.personal else super().request_times

    @property
    def personal(self) -> bool:
        return self.requests.personal

    @property
    def given_ids(self) -> pd.api.extensions.ExtensionArray:
        return self.item_ids.array.take(self.requests.given_items)

    @property
    def warm(self) -> np.ndarray:
        return self.requests.index.warm(self.requests.timeline)

    @property
    def user_hashes(self) -> np.ndarray:
        if self.personal:
            return self.requests.past.user_hashes[self.request_users]
        return hash_ids(pd.Series(self.given_ids))

    def only(self, rows: np.ndarray) -> Self:
        return replace(self, requests=self.requests[rows])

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
        timeline, index = self.requests.timeline, self.requests.index
        if not self.only_latest:
            return index.history_start
        last_step = timeline.last_step_before[index.history_stop]
        return np.maximum(index.history_start, np.minimum(timeline.session[index.row], last_step))

    @cached_property
    def every_event(self) -> tuple[Events, np.ndarray]:
        return self._events_of(len(self.item_ids))

    @cached_property
    def _seen_in_training(self) -> tuple[Events, np.ndarray]:
        return self._events_of(self.item_count)

    def _events_of(self, item_count: int) -> tuple[Events, np.ndarray]:
        """Give the known events of the first so many items, and which are of the own session."""
        requests, timeline = self.requests, self.requests.timeline
        request, earlier = ranges(self._first_rows, requests.index.history_stop)
        shift, kept = self.pivot - requests.time, timeline.events.item.take(earlier) < item_count
        if timeline.events.returns:
            kept &= timeline.returned_at[earlier] >= requests.time[request]
        if self.since != ALWAYS:
            kept &= timeline.events.time.take(earlier) + shift.take(request) >= self.since
        request_of_step, step = requests.step_rows()
        seen = timeline.events.item[step] < item_count
        request = np.r_[request[kept], request_of_step[seen]]
        rows = np.r_[earlier[kept], step[seen]]
        events = replace(timeline.events[rows], user=request)
        events = events.net(requests.time[request]) if events.returns else events
        events.time[:] += shift.take(request)
        events.time[np.count_nonzero(kept) :] = self.pivot
        if not self.personal:  # A product page is the same whatever its viewer thinks of it.
            events = events.plain_likes()
        own_session = timeline.session[requests.index.row]
        return events, timeline.session.take(rows) == own_session.take(request)

    @property
    def events(self) -> Events:  # type: ignore[override]
        return self._seen_in_training[0]

    @property
    def in_session(self) -> np.ndarray:
        return self._seen_in_training[1]

    @cached_property
    def last_time(self) -> np.ndarray:
        return latest_times(self.every_event[0], self.user_count)

    @cached_property
    def hidden(self) -> csr_array:
        """The hidden items are listed without the events, which `popular` never needs."""
        requests, timeline = self.requests, self.requests.timeline
        request, step = requests.step_rows()
        steps = timeline.events.item[step], np.searchsorted(request, np.arange(self.user_count + 1))
        first = np.searchsorted(timeline.had_rows, timeline.starts[requests.user])
        stop = np.searchsorted(timeline.had_rows, requests.index.hidden_stop)
        had, items = timeline.had_items, np.empty((stop - first).sum() + len(step), np.int32)
        if timeline.events.returns:
            owner, at = ranges(first, stop)
            standing = timeline.returned_at[timeline.had_rows[at]] >= requests.time[owner]
            bounds = np.searchsorted(owner[standing], np.arange(self.user_count + 1))
            had, first, stop = had[at[standing]], bounds[:-1], bounds[1:]
        starts = _list_hidden(had, first, stop, *steps, self.item_count, items)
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
    """Fill `items` with each request's ranges of `had` and `step`, and give each one's start."""
    starts, count = np.zeros(len(first) + 1, np.int64), 0
    for request in range(len(first)):
        for some in (
            had[first[request] : stop[request]],
            step[step_starts[request] : step_starts[request + 1]],
        ):
            for item in some:
                items[np.uint64(count)] = item
                count += item < item_count
        starts[request + 1] = count
    return starts


@dataclass(frozen=True, eq=False)
class SessionItems:
    """The product page and the basket both start from the distinct items of each session.

    There is an entry for each session and item that it has in the window, in order of session.
    """

    session: np.ndarray
    """Each entry has the number of its session among the window's."""
    first: np.ndarray
    """The session first has the item at this row of the timeline."""
    deciding: np.ndarray
    """This row of the timeline decides whether the item is liked: the latest score does."""
    liked: np.ndarray
    """An entry is true if all its events, or those of a target type, leave the item liked."""
    targeted: np.ndarray
    """An entry is true if the events of a target type leave the item liked, net of returns."""
    last_like: np.ndarray
    """The item's last like of a target type is at this row of the timeline."""
    session_start: np.ndarray
    """Each session, and not each entry, has its first row of the window here."""
    large: int
    """So many sessions have over `LARGEST_SESSION` items, and no entry."""

    @classmethod
    def of(cls, timeline: Timeline, window: np.ndarray) -> Self:
        _, starts, session = np.unique(
            timeline.session[window], return_index=True, return_inverse=True
        )
        events = replace(timeline.events[window], user=session.astype(np.int32))
        pairs = history_of(events, len(starts), timeline.item_count)
        sizes = np.diff(pairs.starts)
        owner = np.repeat(np.arange(len(sizes)), sizes)
        pair, _ = entries_of(pairs.matrix, session, events.item)
        first, last_like = np.full(len(owner), len(timeline.events)), np.zeros(len(owner), int)
        np.minimum.at(first, pair[events.consumed], window[events.consumed])
        kept, shape = timeline.kept[window], (len(starts), timeline.item_count)
        likes = events.like & events.target & kept
        np.maximum.at(last_like, pair[likes], window[likes])
        targeted = present(pair[standing_likes(events, *shape)], len(owner))
        liked = events.like[pairs.event] | targeted
        if events.returns:
            targeted &= present(pair[kept][standing_likes(events[kept], *shape)], len(owner))
        small = sizes[owner] <= LARGEST_SESSION
        columns = owner, first, window[pairs.event], liked, targeted, last_like
        large = int(np.count_nonzero(sizes > LARGEST_SESSION))
        return cls(*(column[small] for column in columns), window[starts], large)  # type: ignore[call-arg, arg-type]
