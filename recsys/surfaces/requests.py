"""A request is one list to make: who asks, what is known then, and which items would be right."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from recsys.compute.sparse import from_lists
from recsys.log import Events
from recsys.surfaces import surface_named
from recsys.training.data import Training
from recsys.training.user_history import UserHistory

KEYS = ("request", "user_id", "timestamp", "given_item_id")
"""These columns tell requests apart. A request at the pivot needs only its user."""
PIECE = 250_000


def pieces(sizes: np.ndarray) -> list[np.ndarray]:
    """Cut requests with truths of these `sizes` into runs that have about `PIECE` truth items.

    A basket's product pages have the square of its size, which is too many to spell out at once.
    """
    return np.split(np.arange(len(sizes)), np.flatnonzero(np.diff(np.cumsum(sizes) // PIECE)) + 1)


@dataclass(frozen=True, eq=False)
class Requests:
    """Each of some users asks for one list at the pivot, and knows their training events."""

    past: Training
    user: np.ndarray
    """Each request has the number of its user in `past`, as int32."""
    candidates: csr_array | None = field(default=None, kw_only=True)
    """Requests × items. A list holds only its request's entries. None allows the catalogue."""
    ranked: bool = field(default=False, kw_only=True)
    """If this is true, the entries of `candidates` are another model's ranks, which settle ties."""
    slates: csr_array | None = field(default=None, kw_only=True)
    """Requests × items. If the log says what each request was shown, every such item has an entry,
    even outside `past.items`. Its value is its position or NaN, which no scorer may read."""

    def __len__(self) -> int:
        return len(self.user)

    def __getitem__(self, numbers: np.ndarray) -> Self:
        candidates = None if self.candidates is None else self.candidates[numbers]
        slates = None if self.slates is None else self.slates[numbers]
        return replace(self, user=self.user[numbers], candidates=candidates, slates=slates)

    def limited_to(self, lists: np.ndarray) -> Self:
        """Give the same requests, with the items of these lists as their ranked candidates."""
        ranks = np.broadcast_to(np.arange(1, lists.shape[1] + 1, dtype=np.int32), lists.shape)
        width = len(self.known.item_ids)
        return replace(self, candidates=from_lists(lists, width, ranks), ranked=True)

    @property
    def known(self) -> UserHistory:
        """A model may know these histories when it answers the requests."""
        return self.past

    @property
    def rows(self) -> np.ndarray:
        """Each request is this row of `known`."""
        return self.user

    @property
    def warm(self) -> np.ndarray:
        """A request is warm if it knows at least one item."""
        return self.known.warm[self.rows]

    @property
    def with_whole_histories(self) -> Self:
        """The same requests know all their users' earlier events, however many those are."""
        return self

    def batches(
        self, isolated_batch_size: int | None = None, by_product: bool = False
    ) -> list[np.ndarray]:
        """Give the numbers of the requests, in groups for which `known` is of a bounded size.

        One request often knows another's truth. So with `isolated_batch_size`, a group has at most
        that many requests and at most one of a user, and each user's come in order of time.
        Otherwise `by_product` brings those for one product's page together, to be answered once.
        """
        return [np.arange(len(self))]

    def surface_segments(self) -> dict[str, pd.Categorical]:
        """Group the requests as only their surface does. Today's list for a user is in no group."""
        return {}

    def keys(self) -> pd.DataFrame:
        """Give a row for each request, with the `KEYS` that tell it apart."""
        return pd.DataFrame({"user_id": self.past.users.user_id.array.take(self.user)})


@dataclass(frozen=True, eq=False)
class JudgedRequests(Requests, ABC):
    """The requests of a context also have a truth, by which their lists are judged."""

    items: pd.DataFrame
    """The items of `past` come first, and then the items that first appear in the window."""

    @property
    def given_items(self) -> np.ndarray:
        """Each request is for the page of this item, or has -1."""
        return np.full(len(self), -1)

    @abstractmethod
    def truth(self) -> csr_array:
        """Give requests × `items`, with 1 for each item that would be right to show."""

    @abstractmethod
    def truth_events(self) -> Events:
        """Give at least the events behind each truth, with the request's number as their user."""

    def surface_segments(self) -> dict[str, pd.Categorical]:
        return surface_named(self.past.surface).segments(self)

    def disliked(self) -> csr_array | None:
        """Give requests × `items` for what was scored and not liked, where that is judged."""
        return None

    def known_events(self, number: int) -> tuple[Events, np.ndarray]:
        """Give the events that one request knows, and which of them are of its own session."""
        events = self.past.events[self.past.events.user == self.user[number]]
        return events, np.zeros(len(events), np.bool_)

    def notes(self) -> list[str]:
        """Say what was left out when these requests were made."""
        return []
