"""What the user's class learns from: its own copy of the past, with the log's own ids."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix

from recsys.ids import rows_of
from recsys.models.python.child.matrices import unpacked


class Data:
    """Ids are text. Each table is fetched on first use, and may be changed freely."""

    def __init__(
        self, fetch: Callable[[str], dict], pivot: int | None, repeats: bool, surface: str
    ) -> None:
        self._fetch = fetch
        self.pivot = None if pivot is None else pd.Timestamp(pivot, tz="UTC")
        self.repeats, self.surface = repeats, surface

    @cached_property
    def user_ids(self) -> pd.Index:
        """The users with an event: the rows of the matrices."""
        return pd.Index(self._frame("user_ids").user_id)

    @cached_property
    def item_ids(self) -> pd.Index:
        """The columns of the matrices, and of an array of scores."""
        return pd.Index(self._frame("item_ids").item_id)

    @cached_property
    def events(self) -> pd.DataFrame:
        """`user_id`, `item_id`, `timestamp`, `kind`, `rating` and `like`, oldest first."""
        return self._frame("events")

    @cached_property
    def sessions(self) -> pd.Series:
        """For each row of `events`, the number of its session."""
        return self._frame("sessions").session

    @cached_property
    def items(self) -> pd.DataFrame:
        """The rows of `item_ids`; `in_catalogue` says which can be shown."""
        return self._frame("items")

    @cached_property
    def users(self) -> pd.DataFrame:
        """The rows of `user_ids`, with their attributes."""
        return self._frame("users")

    @cached_property
    def links(self) -> pd.DataFrame:
        """`user_id` follows `scout_id`."""
        return self._frame("links")

    @cached_property
    def likes(self) -> csr_matrix:
        """Users × items, with 1 for each liked pair."""
        return unpacked("likes", self._fetch("likes"))

    @cached_property
    def history(self) -> csr_matrix:
        """Users × items, with 1 for each item that the user has had, liked or not."""
        return unpacked("history", self._fetch("history"))

    def likes_of(self, user_ids: Iterable[str]) -> csr_matrix:
        """These users' rows of `likes`. A user with no event has an empty row."""
        rows = rows_of(user_ids, self.user_ids)
        known = np.flatnonzero(rows >= 0)
        entries = np.ones(len(known), np.float32), (known, rows[known])
        return csr_matrix(entries, (len(rows), len(self.user_ids))) @ self.likes

    def __getstate__(self) -> dict[str, Any]:
        """A copy in a worker process or in a file cannot fetch, so it takes every table along."""
        lazy = [name for name, value in vars(Data).items() if isinstance(value, cached_property)]
        return {name: getattr(self, name) for name in (*vars(self), *lazy) if name != "_fetch"}

    def _frame(self, name: str) -> pd.DataFrame:
        return self._fetch(name)["frame"].copy()
