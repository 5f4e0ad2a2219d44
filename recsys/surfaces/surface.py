"""Every surface gives the same answers: its requests, default models, segments and wording."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import ClassVar, Generic, TypeVar

import numpy as np
import pandas as pd
from pydantic import BaseModel

from recsys.compute.sparse import from_rows
from recsys.errors import InputError
from recsys.frames import STRING
from recsys.log import NEVER, NO_SESSION, Events, Log
from recsys.surfaces import DEFAULT_SURFACE, SurfaceName
from recsys.surfaces.requests import JudgedRequests
from recsys.surfaces.window_requests import (
    LARGEST_SESSION,
    RequestIndex,
    RequestSet,
    WindowRequests,
)
from recsys.training.catalogue import present
from recsys.training.data import Training
from recsys.training.timeline import Timeline

RequestsT = TypeVar("RequestsT", bound=JudgedRequests)

PLACES = [1, 2, 3, 6, 11]
"""The segments of `place_in_session` start at these places."""


class RequestOptions(BaseModel, frozen=True):
    """A study's options say which requests a context makes."""

    surface: SurfaceName = DEFAULT_SURFACE
    max_requests: int | None = None
    """Past this many requests, a sample of users is taken. Empty: the surface's own limit."""


AT_PIVOT = RequestOptions()
"""These options make the requests of the default surface: one for each user, at the pivot."""


@dataclass(frozen=True, kw_only=True)
class Wording:
    """The verdict, the report and the messages speak of a surface in these words."""

    place: str
    """This follows "This tests"."""
    how: str
    """These sentences say how a list is asked for and judged."""
    truth: str
    """This heads the truth of a request."""
    knows: str
    """This sentence says what a model is given beside the training events."""
    hit: str = "an item that the user went on to like"
    """This phrase says what a hit is."""
    given: str = "Earlier in this session"
    """This heads the items of its own session that a request knows."""
    hidden: tuple[str, str] = (
        "Items in a user's history are never recommended, and never count.",
        "Items in a user's history may be recommended again.",
    )
    """These sentences say what a list may not show, without and with `repeats`."""
    ranks: str = (
        "Every model ranks the whole catalogue, not a sample of it, and an empty place in a list "
        "counts as a miss."
    )
    outside: str = "which no list can show. They count as misses"
    """This follows "items outside the catalogue"."""
    no_page: str = "it takes more than one category"
    """This is the reason why there is no page of shelves."""
    unit: str = "request"
    """This noun is what gets one list."""
    tested: str = "request"
    """This noun is what a mean is taken over."""
    warm: str = ""
    """This phrase names the warm requests. It is empty if no request is cold."""
    cold: str = "users of whom nothing is known yet"
    warm_user: str = "a request that knows an item"
    """This follows "test users with"."""
    no_request: str = "its window has no test user"
    """This is the reason why a context is skipped."""
    unpersonalised: str = "non-personalised model"
    is_blind: str = "is not personalised"
    personalising: str = "personalising"


@dataclass(frozen=True)
class WindowCount:
    """A window is counted without making its context. Each pair is indexed by `repeats`."""

    liked_pairs: int
    repeated_pairs: int
    users: tuple[int, int]
    warm_users: tuple[int, int]


class Surface(ABC, Generic[RequestsT]):
    """A surface is a place where lists are shown, such as the home page."""

    name: ClassVar[SurfaceName]
    wording: ClassVar[Wording]
    default_models: ClassVar[tuple[str, ...]]
    """A study that lists no model gets these, beside the models that every surface has."""
    baseline: ClassVar[str] = "popular"
    """The other models must beat the model of this name, unless the study says otherwise."""
    max_requests: ClassVar[float] = np.inf
    """Past this many requests in a context, a sample of users is taken."""
    in_window: ClassVar[bool] = False
    """Requests are made in the window's sessions, and not once for each user at the pivot."""
    sequential: ClassVar[bool] = False
    """A user's requests follow one another, and each knows the truth of those before it."""
    personal: ClassVar[bool] = True
    """If this is false, a list follows from the given item alone, whoever asks for it."""
    takes_items: ClassVar[bool] = False
    """A request is given some items, for which it wants companions."""
    single_truth: ClassVar[bool] = False
    """Every request has one truth item, so prices count only between requests."""
    has_slates: ClassVar[bool] = False
    """A request orders the items that were shown. Nothing is hidden, and there is no page."""
    segment_names: ClassVar[tuple[str, ...]] = ()
    """The method `segments` has these keys."""

    @abstractmethod
    def requests(
        self, past: Training, test: Events, items: pd.DataFrame, pool: np.ndarray | None = None
    ) -> RequestsT:
        """Make every request that has a truth among the window's events, `test`.

        If a `pool` marks some of the `items`, only those can be truth.
        """

    def seen_as(self, events: Events) -> Events:
        """Give the events with the meaning, and the columns, that they have on this surface."""
        return events.without("position")

    def within(self, events: Events, pool: np.ndarray) -> Events:
        """Change the rows so that only the items of the pool can be truth. No model sees this."""
        return events.assign(target=events.target & pool[events.item])

    @abstractmethod
    def counter(self, log: Log) -> Callable[[int, int], WindowCount]:
        """Give a function that counts who would be tested from a pivot to a window's end."""

    def segments(self, requests: RequestsT) -> dict[str, pd.Categorical]:
        """Group the requests in the ways that only this surface has."""
        return {}

    def segment_text(self, name: str, label: str) -> str:
        """Describe one of `segments` in words that follow "among"."""
        return f"requests whose {name} is {label}"

    def requests_with(
        self, past: Training, users: np.ndarray, given: np.ndarray, unseen: Iterable[str] = ()
    ) -> RequestsT:
        """Make today's request for each user who has just chosen the `given` items.

        `given` is one row of items for all users, or a row for each. Its numbers go on after
        `past.items` with the `unseen` ids, of which training knows nothing.

        This is for a surface that `takes_items`. Each user gets a made-up session of those items
        and one unknown item. The surface finds its requests there as in any window, and the one to
        answer has the unknown item as its truth. The requests are in order of the users' numbers.
        """
        ids = pd.concat([past.items.item_id, pd.Series(unseen, dtype=STRING)], ignore_index=True)
        unknown, session = len(ids), past.events.session.max(initial=NO_SESSION) + 1
        item = np.insert(given, given.shape[-1], unknown, axis=-1)
        user, item = np.broadcast_arrays(users[:, None], item)
        test = past.events.made_up_likes(user.ravel(), item.ravel(), past.pivot)
        test = test.assign(session=np.full(len(test), session, np.int32))
        requests = self.requests(past, test, ids.to_frame("item_id").reindex(range(unknown + 1)))
        if not len(requests):
            raise InputError(f"A basket can have at most {LARGEST_SESSION - 1:,} items.")
        return requests[requests.truth()[:, [unknown]].nonzero()[0]]


class WindowSurface(Surface[WindowRequests]):
    """On this kind of surface, requests are made during the window. A subclass finds them."""

    max_requests = 100_000
    in_window = True
    segment_names: ClassVar[tuple[str, ...]] = ("place_in_session",)

    @abstractmethod
    def find(self, timeline: Timeline, window: np.ndarray, repeats: bool) -> RequestSet:
        """Find the requests among the timeline's rows `window`. Some may have an empty truth."""

    def requests(
        self, past: Training, test: Events, items: pd.DataFrame, pool: np.ndarray | None = None
    ) -> WindowRequests:
        earlier = past.events[present(test.user, past.user_count)[past.events.user]]
        events = Events.join([earlier, test])
        timeline = Timeline.of(events, past.user_count, len(items), past.session_gap)
        judged = (
            timeline
            if pool is None
            else replace(timeline, events=self.within(timeline.events, pool))
        )
        found = self.find(judged, timeline.rows_between(past.pivot, NEVER), past.repeats)
        if events.has("position"):
            timeline = replace(timeline, events=timeline.events.without("position"))
        user = timeline.events.user[found.index.row]
        requests = WindowRequests(past, user, items, timeline, found, self.personal)
        if (slates := found.slates) is not None:
            shown = from_rows(
                slates.indptr, slates.indices, np.ones(slates.nnz, np.int32), len(items)
            )
            requests = replace(requests, candidates=shown, slates=slates)
        return requests[np.flatnonzero(found.index.truth_size)]

    def counter(self, log: Log) -> Callable[[int, int], WindowCount]:
        timeline = Timeline.of(log.events, len(log.users), len(log.items), log.session_gap)

        def users(index: RequestIndex, chosen: np.ndarray | bool = True) -> int:
            return len(np.unique(timeline.events.user[index.row[chosen & (index.truth_size > 0)]]))

        def count(pivot: int, end: int) -> WindowCount:
            window = timeline.rows_between(pivot, end)
            new, every = (self.find(timeline, window, repeats).index for repeats in (False, True))
            liked, tested = int(every.truth_size.sum()), (users(new), users(every))
            warm = users(new, new.warm(timeline)), users(every, every.warm(timeline))
            return WindowCount(liked, liked - int(new.truth_size.sum()), tested, warm)

        return count

    def segments(self, requests: WindowRequests) -> dict[str, pd.Categorical]:
        return {"place_in_session": levels(requests.index.place, PLACES)}

    def segment_text(self, name: str, label: str) -> str:
        return f"lists at step {level_text(label)} of a session"


def levels(sizes: np.ndarray, starts: list[int]) -> pd.Categorical:
    """Put whole numbers into ranges, labelled as 1, 2-4 and 5+. A lower number is in none."""
    labels = [f"{a}-{b - 1}" if b > a + 1 else f"{a}" for a, b in pairwise(starts)]
    level = np.searchsorted(starts, sizes, side="right") - 1
    return pd.Categorical.from_codes(level, [*labels, f"{starts[-1]}+"])


def level_text(label: str, noun: str = "") -> str:
    """Write a label of `levels` in words, as in "2 to 4 items"."""
    amount = label.replace("-", " to ").replace("+", " or more")
    return f"{amount} {noun}{'s' * (label != '1')}" if noun else amount
