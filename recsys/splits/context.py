"""A context has training events on one side, and on the other the truth that judges the lists."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from recsys.compute.grouping import counts, owners
from recsys.compute.sparse import entries_of, from_rows
from recsys.compute.threads import take
from recsys.log import NEVER, NO_TYPE, Events, Log
from recsys.surfaces import surface_named
from recsys.surfaces.requests import JudgedRequests, pieces
from recsys.surfaces.surface import AT_PIVOT, RequestOptions, Surface
from recsys.training.catalogue import (
    catalogue_at,
    known_availability,
    known_items,
    places,
    present,
    released_by,
)
from recsys.training.data import Training, recent, typed_by_first
from recsys.training.pool import launch_times, pool_at

BY_GAIN = ("value", "value_recall", "ndcg_graded")
"""These metrics need to know what each entry of the truth is worth."""


@dataclass(frozen=True, eq=False)
class TruthEvents:
    """These likes put the entries of a truth there."""

    events: Events
    """The likes of one entry are in order of time."""
    entry: np.ndarray
    """Each like has the number of its entry in the truth matrix."""
    count: int
    """The truth has this many entries."""

    @classmethod
    def behind(cls, truth: csr_array, events: Events) -> Self:
        """Keep the likes that have an entry in the truth, whose rows are the events' users."""
        entry, found = entries_of(truth, events.user, events.item)
        kept = found & events.like & events.target
        return cls(events[kept], entry[kept], truth.nnz)

    def gains(self, graded: bool) -> np.ndarray:
        """Give each entry's gain: its latest score, or the sum of its likes' values."""
        events = self.events
        if not graded:
            return np.bincount(self.entry, events.value, self.count)
        gains, scored = np.zeros(self.count), ~np.isnan(events.score)
        gains[self.entry[scored]] = np.maximum(events.score[scored], 0)
        return gains

    def of_type(self, code: int) -> np.ndarray:
        """Mark the entries that have a like of that type."""
        return np.bincount(self.entry[self.events.type == code], minlength=self.count) > 0


FALLBACK_PERIOD = "30d"


@dataclass(frozen=True, eq=False)
class Context:
    """A context is one test: what models learn from, the requests, and the truth of each."""

    past: Training
    test: Events
    """The window's dated events are numbered as `past.users` and `items` are."""
    items: pd.DataFrame
    """The items of `past` come first, and then the items that first appear in the window."""
    all_items: pd.DataFrame
    """A study's names are checked against these items of the whole log."""
    attributes: pd.DataFrame
    """The rows of `past.users` have the whole log's types here, the same in every context."""
    options: RequestOptions
    in_pool: np.ndarray | None = None
    """If the log has a pool, each of `items` is true here if it is in it."""
    gross: "Context | None" = None
    """`past` and `test` are net of returns. If there are any, this is the same context before they
    are applied, since each request that is made in the window knows those before its own time."""

    @property
    def name(self) -> str:
        return self.past.name

    @property
    def surface(self) -> Surface:
        return surface_named(self.options.surface)

    @cached_property
    def requests(self) -> JudgedRequests:
        """Truth, lists and metrics have one row for each request, in this order."""
        every, most = self._every_request, self.options.max_requests or self.surface.max_requests
        if len(every) <= most:
            return every
        return every[np.flatnonzero(_drawn(self.past, every.user, most)[every.user])]

    @cached_property
    def _every_request(self) -> JudgedRequests:
        found_in = self.gross if self.gross and self.surface.in_window else self
        requests = self.surface.requests(found_in.past, found_in.test, self.items, self.in_pool)
        return replace(requests, past=self.past)

    @cached_property
    def truth(self) -> csr_array:
        """Requests × `items`. A request's entries are the items that would be right to show."""
        return self.requests.truth()

    @cached_property
    def gains(self) -> np.ndarray | None:
        """Each entry of the truth is worth this much. It is None if the log has no values."""
        if not (self.past.graded or self.test.has("value")):
            return None
        return np.concatenate([part.gains(self.past.graded) for part in self._truth_events()])

    @cached_property
    def types(self) -> dict[str, np.ndarray]:
        """If several types of event make the truth, each marks the entries that it put there."""
        names = self.past.event_types
        if len(names) < 2:
            return {}
        codes = [NO_TYPE, *range(len(names))]
        marks = np.hstack([[*map(part.of_type, codes)] for part in self._truth_events()])
        found = {code: own for code, own in zip(codes, marks, strict=True) if own.any()}
        if len(found) < 2:
            return {}
        return {names[code]: own for code, own in found.items() if code != NO_TYPE}

    def _truth_events(self) -> Iterator[TruthEvents]:
        for numbers in pieces(np.diff(self.truth.indptr)):
            yield TruthEvents.behind(self.truth[numbers], self.requests[numbers].truth_events())

    @cached_property
    def disliked(self) -> csr_array | None:
        return self.requests.disliked()

    @property
    def users(self) -> np.ndarray:
        """Each request has the number of its user."""
        return self.requests.user

    @property
    def user_ids(self) -> pd.Series:
        return self.past.users.user_id.iloc[self.users].reset_index(drop=True)

    @property
    def warm(self) -> np.ndarray:
        return self.requests.warm

    @property
    def notes(self) -> list[str]:
        """These sentences say what was left out of the requests."""
        kept, every = len(self.requests), len(self._every_request)
        sample = f"a sample of whole users makes {kept:,} of the {every:,} requests"
        notes = [f"{sample}. max_requests sets the limit."] if kept < every else []
        return [f"At {self.name}, {note}" for note in [*notes, *self.requests.notes()]]

    @property
    def by_user(self) -> "Context":
        """The same window has one request here for each user who has a truth, at the pivot."""
        return replace(self, options=AT_PIVOT) if self.surface.in_window else self

    def widen(self, matrix: csr_array) -> csr_array:
        """Add empty columns to a matrix over `past.items`, so that it covers all of `items`."""
        return from_rows(matrix.indptr, matrix.indices, matrix.data, len(self.items))

    def truth_table(self) -> pd.DataFrame:
        """Give a row for each right item of each request."""
        return pd.concat(self.truth_in_pieces(), ignore_index=True).drop(columns="available")

    def truth_in_pieces(self) -> Iterator[pd.DataFrame]:
        """Yield the `truth_table` in pieces, which also say if the item was `available`."""
        keys, start = self.requests.keys(), 0
        for numbers in pieces(np.diff(self.truth.indptr)):
            truth = self.truth[numbers]
            request, item, stop = numbers[owners(truth.indptr)], truth.indices, start + truth.nnz
            yield keys.iloc[request].assign(
                item_id=self.items.item_id.array.take(item),
                in_catalogue=item < self.past.catalogue_size,
                **({} if self.gains is None else {"gain": self.gains[start:stop]}),
                available=self.past.offer.allows(self.users[request], item),
            )
            start = stop


def _drawn(past: Training, users: np.ndarray, most: float) -> np.ndarray:
    """Mark the users who are kept, in an order that follows from their ids. At least one is."""
    asked = np.bincount(users, minlength=past.user_count)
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
    options: RequestOptions = AT_PIVOT,
) -> Context:
    """Make a context whose training knows the returns before the pivot, and whose truth all."""
    made = _numbered(log, name, train.standing(pivot), test, pivot, repeats, also_serve, options)
    if train.returns is None:
        return made
    past, known = replace(made.past, events=made.past.events.net(pivot)), train.known_before(pivot)
    if known.returns:
        gross = _numbered(log, name, known, known[:0], pivot, repeats, None, options).past
        past = replace(past, gross=gross)
    return replace(made, past=past, test=made.test.net(), gross=made)


def _numbered(
    log: Log,
    name: str,
    train: Events,
    test: Events,
    pivot: int,
    repeats: bool,
    also_serve: np.ndarray | None,
    options: RequestOptions,
) -> Context:
    """Number users and items as `Training` describes; `also_serve` adds users with no event."""
    seen_as = surface_named(options.surface).seen_as
    train, test = seen_as(train).without("position"), seen_as(test[~test.undated])
    train, test = _past_sessions_first(train, test)
    known = present(train.user, len(log.users))
    served = present(test.user if also_serve is None else np.r_[test.user, also_serve], len(known))
    user_order = np.r_[np.flatnonzero(known), np.flatnonzero(served & ~known)]
    catalogue, unshown, unseen = _item_order(log, train, test, pivot)
    item_order = np.r_[catalogue, unshown, unseen]
    user_code, item_code = places(user_order, len(known)), places(item_order, len(log.items))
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
    in_pool = pool_at(log, train, pivot)[item_order] if log.pool else None
    launches = launch_times(log)[item_order[:item_count]]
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
        surface=options.surface,
        session_gap=log.session_gap,
        event_types=log.event_types,
        graded=log.graded,
        releases=releases[releases.item.between(0, item_count - 1)].sort_values(
            "item", ignore_index=True
        ),
        lists_released=log.lists_released,
        extras=log.extras,
        vectors=None if log.vectors is None else log.vectors[item_order[:item_count]],
        new_period=log.new_period,
        pool=log.pool,
        in_pool=None if in_pool is None else in_pool[:item_count],
        launches=np.where(launches > pivot, NEVER, launches),
    )
    return Context(past, renumber(test), items, log.items, users, options, in_pool)


def context_between(
    log: Log, name: str, pivot: int, end: int, repeats: bool, options: RequestOptions = AT_PIVOT
) -> Context:
    events = log.events.known_before(end)
    train, test = events[: events.count_before(pivot)], events.between(pivot, end)
    return build_context(log, name, train, test, pivot, repeats, None, options)


def _item_order(log: Log, train: Events, test: Events, pivot: int) -> list[np.ndarray]:
    """Give the catalogue in fallback order, other items with events, and the window's own."""
    count = len(log.items)
    touched, on_offer = present(train.item, count), catalogue_at(log, train, pivot)
    lately = recent(train, FALLBACK_PERIOD, pivot, log.timezone)
    likes = [counts(events.item, events.like, count) for events in (train, lately)]
    by_id = log.items.item_id.argsort().to_numpy()
    order = by_id[np.lexsort([-one[by_id] for one in likes])]
    groups = (on_offer, touched & ~on_offer, present(test.item, count) & ~touched & ~on_offer)
    return [order[members[order]] for members in groups]


def _past_sessions_first(train: Events, test: Events) -> tuple[Events, Events]:
    """Number the sessions afresh, since gaps in their numbers would tell of those to come."""
    if not train.has("session"):
        return train, test
    # The last place is for NO_SESSION, which is -1.
    count = max(train.session.max(initial=0), test.session.max(initial=0)) + 2
    past = present(train.session, count)[:-1]
    code = places(np.argsort(~past, kind="stable"), count)
    return train.assign(session=code[train.session]), test.assign(session=code[test.session])
