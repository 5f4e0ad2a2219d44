"""The requests that the user's class is asked about, with the log's own ids."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import pandas as pd
from scipy.sparse import csr_matrix

from recsys.models.python.child.matrices import unpacked

REQUEST = "request"


class Batch:
    """A request's id is its row in the batch, so it reveals nothing. All tables are copies."""

    def __init__(self, parts: dict[str, Any], item_ids: pd.Index) -> None:
        self._parts, self._item_ids = parts, item_ids
        self.ids = pd.RangeIndex(len(parts["asked_at"]), name=REQUEST)

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def user_ids(self) -> pd.Index | None:
        """None on a product page, where nothing may depend on who is looking."""
        users = self._parts["users"]
        return None if users is None else pd.Index(users, name="user_id")

    @cached_property
    def times(self) -> pd.DatetimeIndex | None:
        """When each is made. None if the log has no times."""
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
    def likes(self) -> csr_matrix:
        """Requests × `data.item_ids`, with 1 for each liked item."""
        return unpacked("likes", self._parts)

    @cached_property
    def history(self) -> csr_matrix:
        """The same for each item that was had, liked or not."""
        return unpacked("history", self._parts)

    @cached_property
    def last(self) -> csr_matrix:
        """The same for the last step: the latest items, the given one, or the basket's rest."""
        return unpacked("last", self._parts)
