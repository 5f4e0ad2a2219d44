"""The user's class gets its own copies of the past and of the requests, with the log's ids."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix

from recsys.ids import rows_of
from recsys.models.python.child.wire import Message

_PARTS = ("data", "indices", "indptr", "shape")


def packed(name: str, matrix: Any) -> Message:
    """Return the entries of a message that carry a CSR matrix under that name."""
    return {f"{name}_{part}": getattr(matrix, part) for part in _PARTS}


def unpacked(name: str, message: Message) -> csr_matrix:
    """Return a copy of the matrix that `packed` put in the message. The model may change it."""
    data, indices, indptr, shape = (message[f"{name}_{part}"] for part in _PARTS)
    return csr_matrix((data, indices, indptr), tuple(shape), copy=True)


def _sequences(owners: np.ndarray, items: np.ndarray, count: int) -> list[np.ndarray]:
    """Give each of `count` owners an array of its items. `owners` is sorted."""
    starts, items = np.searchsorted(owners, np.arange(count + 1)).tolist(), items.astype(np.int64)
    return [items[start:stop] for start, stop in zip(starts, starts[1:])]


class Data:
    """`fit` is given this view of what was known before the pivot.

    Ids are text. Each table is fetched on first use, and may be changed freely.
    """

    def __init__(
        self, fetch: Callable[[str], dict], pivot: int | None, repeats: bool, surface: str
    ) -> None:
        self._fetch = fetch
        self.pivot = None if pivot is None else pd.Timestamp(pivot, tz="UTC")
        self.repeats, self.surface = repeats, surface

    @cached_property
    def user_ids(self) -> pd.Index:
        """The ids of the users with an event label the rows of the matrices."""
        return pd.Index(self._frame("user_ids").user_id)

    @cached_property
    def item_ids(self) -> pd.Index:
        """The ids of the items label the columns of the matrices, and of an array of scores."""
        return pd.Index(self._frame("item_ids").item_id)

    @cached_property
    def events(self) -> pd.DataFrame:
        """Each row has `user_id`, `item_id`, `timestamp`, `kind`, `rating` and `like`, by time."""
        return self._frame("events")

    @cached_property
    def sessions(self) -> pd.Series:
        """For each row of `events`, the number of its session."""
        return self._frame("sessions").session

    @cached_property
    def items(self) -> pd.DataFrame:
        """Each of `item_ids` has a row, and `in_catalogue` says which can be shown."""
        return self._frame("items")

    @cached_property
    def users(self) -> pd.DataFrame:
        """Each of `user_ids` has a row, with the user's attributes."""
        return self._frame("users")

    @cached_property
    def links(self) -> pd.DataFrame:
        """In each row, `user_id` follows `scout_id`."""
        return self._frame("links")

    @cached_property
    def likes(self) -> csr_matrix:
        """This users × items matrix has 1 for each liked pair."""
        return unpacked("likes", self._fetch("likes"))

    @cached_property
    def history(self) -> csr_matrix:
        """This users × items matrix has 1 for each item that the user has had, liked or not."""
        return unpacked("history", self._fetch("history"))

    @cached_property
    def sequences(self) -> list[np.ndarray]:
        """Each of `user_ids` has an array of the items had, oldest first, as places in `item_ids`.

        Bookmarks, and impressions with no click, are left out.
        """
        return _sequences(self._steps["user"], self._steps["item"], len(self.user_ids))

    @cached_property
    def _steps(self) -> Message:
        return self._fetch("sequences")

    def likes_of(self, user_ids: Iterable[str]) -> csr_matrix:
        """Return these users' rows of `likes`. A user with no event has an empty row."""
        rows = rows_of(user_ids, self.user_ids)
        known = np.flatnonzero(rows >= 0)
        entries = np.ones(len(known), np.float32), (known, rows[known])
        return csr_matrix(entries, (len(rows), len(self.user_ids))) @ self.likes

    def __getstate__(self) -> dict[str, Any]:
        """A copy in a worker process or in a file cannot fetch, so it takes every table along."""
        lazy = [name for name, value in vars(Data).items() if isinstance(value, cached_property)]
        lazy.remove("sequences")  # A copy can make these many small arrays from `_steps`.
        return {name: getattr(self, name) for name in (*vars(self), *lazy) if name != "_fetch"}

    def _frame(self, name: str) -> pd.DataFrame:
        return self._fetch(name)["frame"].copy()


REQUEST = "request"


class Batch:
    """A batch holds the requests that the user's class is asked about at once.

    A request's id is its row in the batch, so it reveals nothing. All tables are copies.
    """

    def __init__(self, parts: dict[str, Any], item_ids: pd.Index) -> None:
        self._parts, self._item_ids = parts, item_ids
        self.ids = pd.RangeIndex(len(parts["asked_at"]), name=REQUEST)

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def user_ids(self) -> pd.Index | None:
        """The user of each request. It is None on a product page, which is the same for all."""
        users = self._parts["users"]
        return None if users is None else pd.Index(users, name="user_id")

    @cached_property
    def times(self) -> pd.DatetimeIndex | None:
        """The time of each request, in UTC. It is None if the log has no times."""
        times = pd.to_datetime(self._parts["asked_at"], unit="ns", utc=True)
        return times if self._parts["timed"] else None

    @cached_property
    def events(self) -> pd.DataFrame:
        """What each request knows, oldest first, with the items that training never saw."""
        parts = self._parts
        new = parts["new_items"]
        item_ids = self._item_ids.append(pd.Index(new)) if new else self._item_ids
        columns = {
            REQUEST: parts["request"],
            "item_id": item_ids.take(parts["item"]),
            "timestamp": pd.to_datetime(parts["time"], unit="ns", utc=True),
            "kind": pd.Categorical.from_codes(parts["kind"], parts["kinds"]),
            "rating": parts["rating"],
            "like": parts["like"],
            "in_session": parts["in_session"],
        }
        if "type" in parts:
            columns["type"] = pd.Index([*parts["types"], None]).take(parts["type"])
        if "value" in parts:
            columns["value"] = parts["value"]
        for name, column in parts.get("extras", {}).items():
            columns[f"extra:{name}" if name in columns else name] = column
        frame = pd.DataFrame(columns)
        return frame if parts["timed"] else frame.drop(columns="timestamp")

    @cached_property
    def sequences(self) -> list[np.ndarray]:
        """Each request has an array like those of `data.sequences`, of the items that it knows.

        Items that training never saw have no number, and are left out.
        """
        parts = self._parts
        kept = parts["in_sequence"] & (parts["item"] < len(self._item_ids))
        return _sequences(parts["request"][kept], parts["item"][kept], len(self))

    @cached_property
    def candidates(self) -> pd.DataFrame | None:
        """If only some items may be shown, each has a row with its `request` and `item_id`.

        Candidates from another model also have its `rank`. With no such limit, this is None.
        """
        items = self._parts["candidates"]
        if items is None:
            return None
        request, place = np.nonzero(items >= 0)
        columns = {REQUEST: request, "item_id": self._item_ids.take(items[request, place])}
        return pd.DataFrame(columns | ({"rank": place + 1} if self._parts["ranked"] else {}))

    @cached_property
    def likes(self) -> csr_matrix:
        """This requests × `data.item_ids` matrix has 1 for each liked item."""
        return unpacked("likes", self._parts)

    @cached_property
    def history(self) -> csr_matrix:
        """This requests × `data.item_ids` matrix has 1 for each item had, liked or not."""
        return unpacked("history", self._parts)

    @cached_property
    def last(self) -> csr_matrix:
        """This requests × `data.item_ids` matrix has 1 for each item of the last step.

        That step is the latest items, the given item, or the rest of the basket.
        """
        return unpacked("last", self._parts)
