"""A context: training events on one side, and on the other the truth that judges the lists."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from recsys.compute.grouping import counts, owners
from recsys.compute.sparse import from_rows, tally
from recsys.compute.threads import take
from recsys.log import NEVER, NO_TYPE, Events, Log
from recsys.splits.truth import TruthEvents
from recsys.surfaces import surface as surfaces
from recsys.surfaces.requests import Requests, WindowRequests
from recsys.surfaces.surface import AT_HOME, HOME, RequestOptions, find_requests
from recsys.training.attributes import typed_by_first
from recsys.training.catalogue import (
    catalogue_at,
    known_availability,
    known_items,
    present,
    released_by,
)
from recsys.training.data import Training, recent
from recsys.training.pairs import standing_dislikes, standing_likes
from recsys.training.timeline import Timeline

FALLBACK_PERIOD = "30d"


@dataclass(frozen=True, eq=False)
class Context:
    past: Training
    test: Events
    """The window's dated events, in the numbering of `past.users` and `items`."""
    items: pd.DataFrame
    """`past.items`, then the items that first appear in the window."""
    all_items: pd.DataFrame
    """The whole log's, against which a study's names are checked."""
    attributes: pd.DataFrame
    """`past.users` in the whole log's types, which are the same in every context."""
    asking: RequestOptions = AT_HOME

    @property
    def name(self) -> str:
        return self.past.name

    @cached_property
    def requests(self) -> Requests:
        """Truth, lists and metrics have one row for each, in this order."""
        every = self._every_request
        if len(every) <= self.asking.most:
            return every
        return every[np.flatnonzero(_drawn(self.past, every.user, self.asking.most)[every.user])]

    @cached_property
    def truth(self) -> csr_array:
        requests = self.requests
        if not isinstance(requests, WindowRequests):
            return self._everyones_truth[requests.user].sorted_indices()
        request, rows = requests.truth_rows()
        return tally(request, requests.line.events.item[rows], (len(requests), len(self.items)))

    @cached_property
    def gains(self) -> np.ndarray | None:
        """What each entry of the truth is worth; None if the log has no values."""
        valued = self.past.graded or self.test.has("value")
        return self._likes.gains(self.past.graded) if valued else None

    @cached_property
    def types(self) -> dict[str, np.ndarray]:
        """If several types of event make the truth: which entries each one put there."""
        names = self.past.event_types
        if len(names) < 2 or len(codes := np.unique(self._likes.events.type)) < 2:
            return {}
        return {names[code]: self._likes.of_type(code) for code in codes if code != NO_TYPE}

    @cached_property
    def disliked(self) -> csr_array | None:
        """Like the truth, of what was scored and not liked. None unless on `home`, with scores."""
        unscored = (np.isnan(events.score).all() for events in (self.test, self.past.events))
        if self.asking.surface != HOME or all(unscored):
            return None
        shape = self.past.user_count, len(self.items)
        events = self.test[standing_dislikes(self.test, *shape)]
        return tally(events.user, events.item, shape)[self.users]

    @cached_property
    def _likes(self) -> TruthEvents:
        if isinstance(self.requests, WindowRequests):
            return TruthEvents.behind(self.truth, self.requests.truth_events())
        request = _codes(self.users, self.past.user_count)[self.test.user]
        return TruthEvents.behind(self.truth, replace(self.test, user=request))

    @property
    def users(self) -> np.ndarray:
        """Each request's user."""
        return self.requests.user

    @property
    def user_ids(self) -> pd.Series:
        return self.past.users.user_id.iloc[self.users].reset_index(drop=True)

    @property
    def warm(self) -> np.ndarray:
        return self.requests.warm

    @property
    def notes(self) -> list[str]:
        """What was left out of the requests."""
        every, notes = self._every_request, []
        if len(self.requests) < len(every):
            notes.append(
                f"At {self.name}, a sample of whole users makes {len(self.requests):,} of the "
                f"{len(every):,} requests. max_requests sets the limit."
            )
        if isinstance(every, WindowRequests) and (large := every.found.large_sessions):
            notes.append(
                f"At {self.name}, {large:,} sessions of over {surfaces.LARGEST_SESSION:,} distinct "
                "items make no request."
            )
        if isinstance(self.requests, WindowRequests) and (short := self.requests.shortened):
            notes.append(
                f"At {self.name}, {short:,} requests come after {surfaces.LONGEST_RUN:,} of their "
                f"user's, and know only the latest {surfaces.LONGEST_RUN:,} events. "
                "source.where can leave out a robot."
            )
        return notes

    @property
    def at_home(self) -> "Context":
        """The same window, with one request for each user who has a truth."""
        return self if self.asking.surface == HOME else replace(self, asking=AT_HOME)

    def widen(self, matrix: csr_array) -> csr_array:
        """A matrix over `past.items`, with empty columns for the rest of `items`."""
        return from_rows(matrix.indptr, matrix.indices, matrix.data, len(self.items))

    def truth_table(self) -> pd.DataFrame:
        keys, item = self.requests.keys().iloc[owners(self.truth.indptr)], self.truth.indices
        return keys.reset_index(drop=True).assign(
            item_id=self.items.item_id.array.take(item),
            in_catalogue=item < self.past.catalogue_size,
            **({} if self.gains is None else {"gain": self.gains}),
        )

    @cached_property
    def _every_request(self) -> Requests:
        past, surface = self.past, self.asking.surface
        if surface == HOME:
            users = np.flatnonzero(np.diff(self._everyones_truth.indptr))
            return Requests(past, users.astype(np.int32))
        theirs = past.events[present(self.test.user, past.user_count)[past.events.user]]
        events = Events.join([theirs, self.test])
        line = Timeline.of(events, past.user_count, len(self.items), past.session_gap)
        found = find_requests(surface, line, past.pivot, NEVER, past.repeats)
        user = line.events.user[found.moments.row]
        return WindowRequests(past, user, surface, line, found, self.items)

    @cached_property
    def _everyones_truth(self) -> csr_array:
        shape = self.past.user_count, len(self.items)
        likes = self.test[standing_likes(self.test, *shape)]
        liked = tally(likes.user, likes.item, shape)
        return liked - liked.multiply(self.widen(self.past.hidden))


def _drawn(past: Training, asking: np.ndarray, most: float) -> np.ndarray:
    """Which users are kept, in an order that follows from their ids. At least one is."""
    asked = np.bincount(asking, minlength=past.user_count)
    order = np.lexsort((past.user_hashes, asked > most, asked == 0))
    kept = max(np.searchsorted(np.cumsum(asked[order]), most, "right"), 1)
    return present(order[:kept], past.user_count)


def build_context(
    log: Log,
    name: str,
    train: Events,
    test: Events,
    pivot: int,
    repeats: bool,
    also_serve: np.ndarray | None = None,
    asking: RequestOptions = AT_HOME,
) -> Context:
    """Number users and items as `Training` describes; `also_serve` adds users with no event."""
    train, test = _past_sessions_first(train, test[~test.undated])
    known = present(train.user, len(log.users))
    served = present(test.user if also_serve is None else np.r_[test.user, also_serve], len(known))
    user_order = np.r_[np.flatnonzero(known), np.flatnonzero(served & ~known)]
    catalogue, unshown, unseen = _item_order(log, train, test, pivot)
    item_order = np.r_[catalogue, unshown, unseen]
    user_code, item_code = _codes(user_order, len(known)), _codes(item_order, len(log.items))
    items = known_items(log, train).iloc[item_order].reset_index(drop=True)
    users, item_count = (
        log.users.iloc[user_order].reset_index(drop=True),
        len(catalogue) + len(unshown),
    )

    def renumber(events: Events) -> Events:
        return replace(events, user=take(user_code, events.user), item=take(item_code, events.item))

    links = log.links[(log.links.time < pivot) & known[log.links.scout]]
    links = links.assign(user=user_code[links.user], scout=user_code[links.scout])
    dates = log.availability.assign(item=item_code[log.availability.item])
    releases = released_by(log, pivot)
    releases = releases.assign(item=item_code[releases.item])
    past = Training(
        events=renumber(train),
        users=typed_by_first(users, int(known.sum())),
        items=items.iloc[:item_count],
        links=links[links.user >= 0].sort_values(["user", "scout"], ignore_index=True),
        availability=known_availability(dates[dates.item.between(0, item_count - 1)], pivot),
        timezone=log.timezone,
        timed=log.timed,
        name=name,
        pivot=pivot,
        catalogue_size=len(catalogue),
        known_users=int(known.sum()),
        repeats=repeats,
        surface=asking.surface,
        session_gap=log.session_gap,
        event_types=log.event_types,
        graded=log.graded,
        releases=releases[releases.item.between(0, item_count - 1)].sort_values(
            "item", ignore_index=True
        ),
        lists_released=log.lists_released,
        extras=log.extras,
    )
    return Context(past, renumber(test), items, log.items, users, asking)


def context_between(
    log: Log, name: str, pivot: int, end: int, repeats: bool, asking: RequestOptions = AT_HOME
) -> Context:
    train = log.events[: log.events.count_before(pivot)]
    return build_context(
        log, name, train, log.events.between(pivot, end), pivot, repeats, None, asking
    )


def _item_order(log: Log, train: Events, test: Events, pivot: int) -> list[np.ndarray]:
    """The catalogue in fallback order, other items with events, and those of the window alone."""
    count = len(log.items)
    touched, on_offer = present(train.item, count), catalogue_at(log, train, pivot)
    lately = recent(train, FALLBACK_PERIOD, pivot, log.timezone)
    likes = [counts(events.item, events.like, count) for events in (train, lately)]
    by_id = log.items.item_id.argsort().to_numpy()
    order = by_id[np.lexsort([-one[by_id] for one in likes])]
    groups = (on_offer, touched & ~on_offer, present(test.item, count) & ~touched & ~on_offer)
    return [order[members[order]] for members in groups]


def _past_sessions_first(train: Events, test: Events) -> tuple[Events, Events]:
    """Gaps in the sessions' numbers would tell of those to come."""
    if not train.has("session"):
        return train, test
    # The last place is for NO_SESSION, which is -1.
    count = max(train.session.max(initial=0), test.session.max(initial=0)) + 2
    past = present(train.session, count)[:-1]
    code = _codes(np.argsort(~past, kind="stable"), count)
    return train.assign(session=code[train.session]), test.assign(session=code[test.session])


def _codes(order: np.ndarray, count: int) -> np.ndarray:
    codes = np.full(count, -1, np.int32)
    codes[order] = np.arange(len(order))
    return codes
