"""What a like would be worth, for a ranker that aims at value."""

from copy import copy
from typing import Self

import numpy as np

from recsys.compute.sparse import tally
from recsys.errors import ModelError
from recsys.log import Events
from recsys.training.data import Training
from recsys.training.user_history import UserHistory

USUAL_LIKES = 3
"""An item's mean starts from this many usual likes, so that one odd order does not decide it."""


class ExpectedGain:
    """The item's mean gain, moved towards what the asker's own likes of it were worth."""

    def __init__(self, past: Training) -> None:
        if not (past.graded or past.events.has("value")):
            raise ModelError("its aim needs source.value.")
        self._graded = past.graded
        likes, gains = self._gains(past.events)
        self._usual = float(gains.mean()) if gains.any() else 1.0
        totals, counts = (np.bincount(likes.item, one, past.item_count) for one in (gains, None))
        self.of_items = (totals / self._usual + USUAL_LIKES) / (counts + USUAL_LIKES)
        """As a multiple of the usual like."""
        self._know(past)

    def for_requests(self, known: UserHistory) -> Self:
        other = copy(self)
        other._know(known)
        return other

    def of(self, request_users: np.ndarray, items: np.ndarray) -> np.ndarray:
        totals, counts = self._totals[request_users, items], self._counts[request_users, items]
        return (self.of_items[items] + totals) / (1 + counts)

    def _know(self, known: UserHistory) -> None:
        likes, gains = self._gains(known.events)
        shape = known.user_count, known.item_count
        self._counts = tally(likes.user, likes.item, shape)
        self._totals = tally(likes.user, likes.item, shape, gains / self._usual)

    def _gains(self, events: Events) -> tuple[Events, np.ndarray]:
        gains = events.score if self._graded else events.value
        counted = events.like & events.target & ~np.isnan(gains)
        return events[counted], gains[counted].clip(0)
