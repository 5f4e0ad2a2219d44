"""The model `watchlist` recommends a user's own bookmarks."""

from typing import Literal

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from recsys.compute.sparse import tally
from recsys.log import DAY, Events
from recsys.models.model import Model
from recsys.models.scorers import SparseScores
from recsys.periods import Period
from recsys.ranking.scorer import Scorer
from recsys.training.data import Training
from recsys.training.user_history import UserHistory


class Watchlist(Model):
    """Recommend what the user bookmarked and has not had since, newest first."""

    name: Literal["watchlist"] = "watchlist"
    period: Period = "all"
    """Use the bookmarks of this long before the pivot, such as 90d, or `all`."""

    def fit(self, past: Training) -> Scorer:
        note = "There are no bookmarks to learn from, so it gives the fallback order."
        none = past.within(self.period).events.consumed.all()
        return SparseScores(self._wishes, past, "on your watchlist").noting(note, none)

    def _wishes(self, known: UserHistory) -> csr_array:
        wishes = _open_bookmarks(known.within(self.period).events, known.item_count)
        days = np.maximum(known.pivot - wishes.time, 0) / DAY
        return tally(wishes.user, wishes.item, (known.user_count, known.item_count), 1 / (1 + days))


def _open_bookmarks(events: Events, items: int) -> Events:
    """Keep the bookmarks that are their pair's last event. At equal times, having the item wins."""
    pair, consumed = events.user.astype(np.int64) * items + events.item, events.consumed
    rows = np.flatnonzero(pd.Index(pair).isin(pair[~consumed]))
    rows = rows[np.lexsort((consumed[rows], events.time[rows]))]
    last = rows[~pd.Index(pair[rows]).duplicated(keep="last")]
    return events[last[~consumed[last]]]
