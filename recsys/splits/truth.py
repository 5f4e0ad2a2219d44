"""The likes behind a truth, which say what each of its items is worth and by what type of event."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from recsys.compute.sparse import entries_of
from recsys.log import Events

BY_GAIN = ("value", "value_recall", "ndcg_graded")
"""The metrics that need to know what each entry is worth."""


@dataclass(frozen=True, eq=False)
class TruthEvents:
    events: Events
    """Those of one entry are in order of time."""
    entry: np.ndarray
    """For each, the entry of the truth that it put there."""
    count: int

    @classmethod
    def behind(cls, truth: csr_array, events: Events) -> Self:
        """The `user` of an event is a row of the truth. One that is of no entry is dropped."""
        entry, found = entries_of(truth, events.user, events.item)
        kept = found & events.like & events.target
        return cls(events[kept], entry[kept], truth.nnz)

    def gains(self, graded: bool) -> np.ndarray:
        """Of each entry: its latest score, or the sum of its likes' values."""
        events = self.events
        if not graded:
            return np.bincount(self.entry, events.value, self.count)
        gains, scored = np.zeros(self.count), ~np.isnan(events.score)
        gains[self.entry[scored]] = np.maximum(events.score[scored], 0)
        return gains

    def of_type(self, code: int) -> np.ndarray:
        """Which entries have a like of that type."""
        return np.bincount(self.entry[self.events.type == code], minlength=self.count) > 0
