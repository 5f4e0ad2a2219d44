"""What the function of a study's own metric is given."""

from functools import cached_property

import numpy as np
import pandas as pd

from recsys.compute.sparse import entries_of
from recsys.metrics.shown import Shown


class MetricData:
    """One model's top lists in one context. The frames are the function's own to change."""

    def __init__(self, shown: Shown) -> None:
        self._shown, self._reference = shown, shown.reference
        self.k = shown.k
        """The places of a list."""

    @cached_property
    def requests(self) -> pd.DataFrame:
        """A row for each list, indexed by `request` from 0, with its `user_id`."""
        keys = self._reference.keys().drop(columns="request", errors="ignore")
        return keys.rename_axis("request")

    @cached_property
    def lists(self) -> pd.DataFrame:
        """`request`, `rank`, `item_id`, `hit` and, with values, `gain`, which is 0 for a miss."""
        request, place = np.nonzero(self._shown.items >= 0)
        item = self._shown.items[request, place]
        entry, hit = entries_of(self._reference.truth, request, item)
        table = pd.DataFrame({"request": request, "rank": place + 1, "item_id": self._ids(item)})
        table["hit"] = hit
        if (gains := self._reference.values) is not None:
            table["gain"] = np.r_[gains, 0][np.where(hit, entry, -1)]
        return table

    @cached_property
    def truth(self) -> pd.DataFrame:
        """`request`, `item_id` and, with values, `gain`."""
        reference = self._reference
        ids = self._ids(reference.truth.indices)
        table = pd.DataFrame({"request": reference.truth_users, "item_id": ids})
        return table if reference.values is None else table.assign(gain=reference.values.copy())

    @cached_property
    def items(self) -> pd.DataFrame:
        """All that is known of the items, indexed by `item_id`."""
        return self._reference.items.set_index("item_id")

    def _ids(self, items: np.ndarray) -> pd.api.extensions.ExtensionArray:
        return self._reference.items.item_id.array.take(items)
