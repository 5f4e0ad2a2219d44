"""What the user's class learns from: its own copy of the past, with the log's own ids."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix

from recsys.ids import rows_of
from recsys.splits.training import Training, without_availability


class Data:
    """Ids are text. Each table is made on first use, and may be changed freely."""

    def __init__(self, past: Training) -> None:
        self._past = past
        # Who else is in `past.users` depends on the window, so only those with events are shown.
        self.user_ids = pd.Index(past.users.user_id[: past.known_users], copy=True)
        """The users with an event: the rows of the matrices."""
        self.item_ids = pd.Index(past.items.item_id, copy=True)
        """The columns of the matrices, and of an array of scores."""
        self.pivot = pd.Timestamp(past.pivot, tz="UTC") if past.timed else None
        self.repeats = past.repeats

    @cached_property
    def events(self) -> pd.DataFrame:
        """`user_id`, `item_id`, `timestamp`, `kind`, `rating` and `like`, oldest first."""
        return self._past.frame(self._past.events).copy()

    @cached_property
    def items(self) -> pd.DataFrame:
        """The rows of `item_ids`; `in_catalogue` says which can be shown."""
        items = without_availability(self._past.items)
        return items.assign(in_catalogue=np.arange(len(items)) < self._past.catalogue_size).copy()

    @cached_property
    def users(self) -> pd.DataFrame:
        """The rows of `user_ids`, with their attributes."""
        return self._past.users[: self._past.known_users].copy()

    @cached_property
    def links(self) -> pd.DataFrame:
        """`user_id` follows `scout_id`."""
        links, ids = self._past.links, self._past.users.user_id.array
        links = links[links.user < self._past.known_users]
        return pd.DataFrame({"user_id": ids.take(links.user), "scout_id": ids.take(links.scout)})

    @cached_property
    def likes(self) -> csr_matrix:
        """Users × items, with 1 for each liked pair."""
        return csr_matrix(self._past.liked.matrix[: self._past.known_users], copy=True)

    @cached_property
    def history(self) -> csr_matrix:
        """Users × items, with 1 for each item that the user has had, liked or not."""
        return csr_matrix(self._past.history.matrix[: self._past.known_users], copy=True)

    def likes_of(self, user_ids: Iterable[str]) -> csr_matrix:
        """These users' rows of `likes`. A user with no event has an empty row."""
        rows = rows_of(user_ids, self.user_ids)
        known = np.flatnonzero(rows >= 0)
        entries = np.ones(len(known), np.float32), (known, rows[known])
        return csr_matrix(entries, (len(rows), len(self.user_ids))) @ self.likes
