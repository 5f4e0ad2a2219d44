"""The places other than the home page where a list is asked for, and the requests that each makes.

| Surface | A request for each | It knows | Truth |
|---|---|---|---|
| next_item | user and time of a like | their earlier events | their likes at that time |
| similar_items | session and item in it | that item alone | the session's likes from then on |
| basket | liked item of a session | earlier events, and its other liked items | that item |
"""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Literal, Self

import numpy as np
from pydantic import BaseModel

from recsys.compute.sparse import entries_of
from recsys.training.catalogue import present
from recsys.training.pairs import history_of, standing_likes
from recsys.training.timeline import Timeline, changes

Surface = Literal["home", "next_item", "similar_items", "basket"]
HOME: Surface = "home"
USUAL_MOST_REQUESTS = 100_000
LARGEST_SESSION = 1000
"""A session with more distinct items is a bulk import or a robot, and its pairs would be many."""
LONGEST_RUN = 1000
"""After so many requests for the next item in one window, a user's know only so many events.
Each would otherwise read all those before it, and a robot would take hours."""


class RequestOptions(BaseModel, frozen=True):
    """Which requests a context makes."""

    surface: Surface = HOME
    max_requests: int | None = None
    """Empty: `USUAL_MOST_REQUESTS`, and no limit on the home page."""

    @property
    def most(self) -> float:
        return self.max_requests or (np.inf if self.surface == HOME else USUAL_MOST_REQUESTS)


AT_HOME = RequestOptions()


@dataclass(frozen=True, eq=False)
class RequestIndex:
    """An entry for each request, in order of user and time. Rows are those of a timeline."""

    row: np.ndarray
    """It is made at this event's time, by its user and in its session."""
    first: np.ndarray
    stop: np.ndarray
    """It knows this range of its user's rows."""
    step: np.ndarray
    """It also knows, as one last step, this range of the step rows, less any that is its truth."""
    truth: np.ndarray
    """A range of the truth rows, less any that it knows as its last step."""
    item: np.ndarray
    """The item that it is about: the given one, or the one taken out of the basket."""
    size: np.ndarray
    """Of its truth."""
    place: np.ndarray
    """In its session."""

    def __getitem__(self, chosen: np.ndarray) -> Self:
        return replace(self, **{one.name: getattr(self, one.name)[chosen] for one in fields(self)})


@dataclass(frozen=True, eq=False)
class RequestSet:
    moments: RequestIndex
    step_rows: np.ndarray
    truth_rows: np.ndarray
    large_sessions: int = 0


def find_requests(
    surface: Surface, line: Timeline, pivot: int, end: int, repeats: bool
) -> RequestSet:
    """Those of the window that have a truth."""
    events = line.events
    window = np.flatnonzero((events.time >= pivot) & (events.time < end) & ~events.undated)
    found = _SURFACES[surface](line, window, repeats)
    return replace(found, moments=found.moments[found.moments.size > 0])


def _next_item(line: Timeline, window: np.ndarray, repeats: bool) -> RequestSet:
    likes = window[line.events.like[window] & line.events.target[window]]
    likes = likes[changes(line.step_start[likes], line.events.item[likes])]
    if not repeats:
        likes = likes[line.first_had[likes] >= line.step_start[likes]]
    firsts = np.flatnonzero(changes(line.step_start[likes]))
    truth, row = np.c_[firsts, np.r_[firsts, len(likes)][1:]], likes[firsts]
    user, stop = line.events.user[row], line.step_start[row]
    late = np.arange(len(row)) - np.searchsorted(user, user) >= LONGEST_RUN
    moments = RequestIndex(
        row=row,
        first=np.where(late, stop - LONGEST_RUN, line.starts[user]),
        stop=stop,
        step=np.zeros_like(truth),
        truth=truth,
        item=np.full(len(row), -1),
        size=np.diff(truth)[:, 0],
        place=line.place[row],
    )
    return RequestSet(moments, likes[:0], likes)


def _similar_items(line: Timeline, window: np.ndarray, repeats: bool) -> RequestSet:
    had = _SessionItems.of(line, window)
    liked = np.flatnonzero(had.wanted)
    liked = liked[np.lexsort((had.last_like[liked], had.session[liked]))]
    # With each session's likes in order of time, those from an item on are the end of its list.
    moment = had.session * len(line.events) + line.step_start[had.first]
    likes = had.session[liked] * len(line.events) + had.last_like[liked]
    ends = np.searchsorted(had.session[liked], had.session, "right")
    truth, pairs = np.c_[np.searchsorted(likes, moment), ends], np.arange(len(had.first))
    nothing = line.starts[line.events.user[had.first]]
    moments = RequestIndex(
        row=had.first,
        first=nothing,
        stop=nothing,
        step=np.c_[pairs, pairs + 1],
        truth=truth,
        item=line.events.item[had.first],
        size=np.diff(truth)[:, 0] - had.wanted,
        place=line.place[had.first],
    )
    return RequestSet(moments[np.argsort(had.first)], had.first, had.deciding[liked], had.large)


def _basket(line: Timeline, window: np.ndarray, repeats: bool) -> RequestSet:
    had = _SessionItems.of(line, window)
    chosen = had.liked | had.wanted
    session, rows = had.session[chosen], had.deciding[chosen]
    step = np.c_[np.searchsorted(session, session), np.searchsorted(session, session, "right")]
    row, items, pairs = had.session_start[session], np.diff(step)[:, 0], np.arange(len(rows))
    new = repeats | (line.first_had[rows] >= line.step_start[row])
    moments = RequestIndex(
        row=row,
        first=line.starts[line.events.user[row]],
        stop=line.step_start[row],
        step=step,
        truth=np.c_[pairs, pairs + 1],
        item=line.events.item[rows],
        size=((items > 1) & new & had.wanted[chosen]).astype(int),
        place=items,
    )
    return RequestSet(moments[np.lexsort((rows, row))], rows, rows, had.large)


@dataclass(frozen=True, eq=False)
class _SessionItems:
    """An entry for each session and item that it has in the window, in order of session."""

    session: np.ndarray
    first: np.ndarray
    deciding: np.ndarray
    """As in training, the latest score decides whether the item is liked."""
    liked: np.ndarray
    wanted: np.ndarray
    """Liked by the events of a target type."""
    last_like: np.ndarray
    """Of those."""
    session_start: np.ndarray
    """For each session, its first row in the window."""
    large: int

    @classmethod
    def of(cls, line: Timeline, window: np.ndarray) -> Self:
        _, starts, session = np.unique(line.session[window], return_index=True, return_inverse=True)
        events = replace(line.events[window], user=session.astype(np.int32))
        pairs = history_of(events, len(starts), line.item_count)
        sizes = np.diff(pairs.starts)
        owner = np.repeat(np.arange(len(sizes)), sizes)
        pair, _ = entries_of(pairs.matrix, session, events.item)
        first, last_like = np.full(len(owner), len(line.events)), np.zeros(len(owner), int)
        np.minimum.at(first, pair[events.consumed], window[events.consumed])
        likes, liked = events.like & events.target, events.like[pairs.event]
        np.maximum.at(last_like, pair[likes], window[likes])
        wanted = present(pair[standing_likes(events, len(starts), line.item_count)], len(owner))
        small = sizes[owner] <= LARGEST_SESSION
        columns = owner, first, window[pairs.event], liked, wanted, last_like
        large = int(np.count_nonzero(sizes > LARGEST_SESSION))
        return cls(*(column[small] for column in columns), window[starts], large)  # type: ignore[call-arg, arg-type]


_SURFACES: dict[Surface, Callable[[Timeline, np.ndarray, bool], RequestSet]] = {
    "next_item": _next_item,
    "similar_items": _similar_items,
    "basket": _basket,
}
