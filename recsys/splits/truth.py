"""The likes behind a truth say what each of its items is worth, and by what type of event."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from recsys.compute.sparse import entries_of
from recsys.log import Events

BY_GAIN = ("value", "value_recall", "ndcg_graded")
"""These metrics need to know what each entry of the truth is worth."""


@dataclass(frozen=True, eq=False)
class TruthEvents:
    """These likes put the entries of a truth there."""

    events: Events
    """The likes of one entry are in order of time."""
    entry: np.ndarray
    """Each like has the number of its entry in the truth matrix."""
    count: int
    """The truth has this many entries."""

    @classmethod
    def behind(cls, truth: csr_array, events: Events) -> Self:
        """Keep the likes that have an entry in the truth, whose rows are the events' users."""
        entry, found = entries_of(truth, events.user, events.item)
        kept = found & events.like & events.target
        return cls(events[kept], entry[kept], truth.nnz)

    def gains(self, graded: bool) -> np.ndarray:
        """Give each entry's gain: its latest score, or the sum of its likes' values."""
        events = self.events
        if not graded:
            return np.bincount(self.entry, events.value, self.count)
        gains, scored = np.zeros(self.count), ~np.isnan(events.score)
        gains[self.entry[scored]] = np.maximum(events.score[scored], 0)
        return gains

    def of_type(self, code: int) -> np.ndarray:
        """Mark the entries that have a like of that type."""
        return np.bincount(self.entry[self.events.type == code], minlength=self.count) > 0
