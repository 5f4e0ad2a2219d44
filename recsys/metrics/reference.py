"""The reference is what lists are judged against. It is the same for every model of a context."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, vstack

from recsys.compute.grouping import owners
from recsys.compute.sparse import from_rows
from recsys.splits.context import Context
from recsys.surfaces.requests import Requests
from recsys.training.catalogue import contents_of, head_of, release_years
from recsys.training.user_history import UserHistory


class MissingInputError(Exception):
    """A metric's input is missing, so it is left out. The message is the reason, if one is due."""


@dataclass(frozen=True, eq=False)
class TrainingFacts:
    """The training events say this of the items, and of the users who are judged."""

    event_counts: np.ndarray
    """Each item has this many training events other than bookmarks."""
    user_share: np.ndarray
    """This share of the users have each item in their history. It is at least one user's."""
    requests: Requests
    repeats: bool
    """If this is true, the truth may hold what a request knows already."""
    old: np.ndarray | None
    """An item is old if it had an event before the `new_period`. With no times, this is None."""

    @classmethod
    def of(cls, requests: Requests, item_count: int) -> Self:
        """Items beyond those of the training data have no events."""
        past = requests.past

        def padded(counts: np.ndarray) -> np.ndarray:
            return np.pad(counts, (0, item_count - len(counts)))

        audience = padded(np.bincount(past.history.item))
        everyone = max(np.count_nonzero(np.diff(past.history.starts)), 1)
        counts = padded(past.event_counts)
        return cls(
            event_counts=counts,
            user_share=np.maximum(audience, 1) / everyone,
            requests=requests,
            repeats=past.repeats and requests.known.personal,
            old=counts > padded(past.within(past.new_period).event_counts) if past.timed else None,
        )


@dataclass(frozen=True, eq=False)
class Reference:
    """The reference has each request's truth, and all that metrics need to know of the items."""

    truth: csr_array
    """Requests × items. A request's entries are the items that would be right to show."""
    items: pd.DataFrame
    """The table is like a log's. Its first `catalogue_size` rows are the catalogue."""
    catalogue_size: int
    """This is 0 if the catalogue is unknown."""
    background: TrainingFacts | None = None
    values: np.ndarray | None = None
    """Each entry of the truth has this gain."""
    types: Mapping[str, np.ndarray] = field(default_factory=dict)
    """Each type of event marks the entries of the truth that it put there."""
    disliked: csr_array | None = None
    """Requests × items. The entries were scored in the window, and not liked."""
    user_ids: pd.Index | None = None
    """These are the requests' users, where there are no training events to name them."""

    @classmethod
    def of(cls, context: Context) -> Self:
        background = TrainingFacts.of(context.requests, len(context.items))
        size, details = context.past.catalogue_size, (context.gains, context.types)
        return cls(context.truth, context.items, size, background, *details, context.disliked)

    def keys(self) -> pd.DataFrame:
        """Give a row for each request, with the columns that tell it apart."""
        if self.user_ids is None:
            return self.past.requests.keys()
        return self.user_ids.to_frame(False, "user_id")

    @property
    def dislikes(self) -> csr_array:
        if self.disliked is None:
            raise MissingInputError
        return self.disliked

    @property
    def gains(self) -> np.ndarray:
        if self.values is None:
            raise MissingInputError
        return self.values

    @property
    def past(self) -> TrainingFacts:
        if self.background is None:
            raise MissingInputError("there are no training events")
        return self.background

    @property
    def catalogue(self) -> slice:
        if not self.catalogue_size:
            raise MissingInputError("the catalogue is unknown")
        return slice(self.catalogue_size)

    @cached_property
    def listable(self) -> slice | np.ndarray:
        """This selects the items that a list may hold: the catalogue's, within any pool."""
        if self.background is None or self.past.requests.past.pool is None:
            return self.catalogue
        return np.flatnonzero(self.past.requests.past.listable)

    @cached_property
    def truth_size(self) -> np.ndarray:
        return np.diff(self.truth.indptr)

    @cached_property
    def truth_users(self) -> np.ndarray:
        """Each entry of the truth has the number of its request."""
        return owners(self.truth.indptr)

    @cached_property
    def head(self) -> np.ndarray:
        return head_of(self.past.event_counts, self.catalogue.stop)

    @cached_property
    def categories(self) -> pd.Categorical:
        return pd.Categorical(self.items.category)

    @cached_property
    def contents(self) -> csr_array:
        flags, names = contents_of(self.items)
        if len(names) < 2 and not (self.items.genres != "").any():
            raise MissingInputError("the items have no genres, and only one category")
        return flags

    @cached_property
    def genre_shares(self) -> csr_array:
        """Items × genres, with each item's weight of 1 divided among its genres."""
        flags = self.contents
        sizes = np.diff(flags.indptr)
        return from_rows(flags.indptr, flags.indices, 1 / np.repeat(sizes, sizes), flags.shape[1])

    @cached_property
    def profiles(self) -> csr_array:
        """Requests × genres. Each genre has its share of the liked items, and rows add up to 1."""
        shares = self.genre_shares
        weights = self._of_each(
            self.past.requests,
            lambda known: known.liked.matrix,
            lambda liked, _: liked @ shares,
        ).sorted_indices()
        weights.data /= np.repeat(weights.sum(axis=1), np.diff(weights.indptr))
        return weights

    @cached_property
    def repeated(self) -> csr_array:
        """This part of the truth is in its request's history."""
        return self._truth_among(lambda known: known.had)

    @cached_property
    def seen_in_session(self) -> csr_array:
        """The request's session has had this part of the truth already."""
        return self._truth_among(lambda known: known.tally(known.in_session))

    def _truth_among(self, pairs: Callable[[UserHistory], csr_array]) -> csr_array:
        requests = self.past.requests.with_whole_histories
        return self._of_each(requests, pairs, lambda had, rows: had.multiply(self.truth[rows]))

    def _of_each(
        self,
        requests: Requests,
        pairs: Callable[[UserHistory], csr_array],
        reduce: Callable[[csr_array, np.ndarray], csr_array],
    ) -> csr_array:
        """Reduce each batch's pairs, since all the requests' together may not fit in memory."""
        parts = []
        for numbers in requests.batches():
            batch = requests[numbers]
            own = pairs(batch.known)[batch.rows]
            parts.append(
                reduce(from_rows(own.indptr, own.indices, own.data, len(self.items)), numbers)
            )
        return vstack(parts, format="csr")

    @cached_property
    def release_years(self) -> np.ndarray:
        years = release_years(self.items)
        if np.isnan(years).all():
            raise MissingInputError("the items have no release dates")
        return years
