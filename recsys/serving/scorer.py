"""What a fitted model gives the ranker."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Self

import numpy as np

from recsys.splits.training import Training


class Scorer(ABC):
    notes: Sequence[str] = ()
    """What the run should say about this fit, such as a catalogue that was capped."""
    reason: str = "ranked here by the model"
    """Why an item is shown, where the scorer can say nothing more particular."""

    @abstractmethod
    def scores(self, users: np.ndarray) -> np.ndarray:
        """Users × items, float32 or float64, with at least the catalogue's columns.

        A single row stands for every user. Several threads call this at once, and a user's scores
        must not depend on who else is in the block.
        """

    def reasons(self, past: Training, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """Text for each place of `items`, a list for each user; "" if the model gave it nothing."""
        scores = np.take_along_axis(self.scores(users), items, axis=1)
        return np.where((scores != 0) & (scores > -np.inf), np.array(self.reason, object), "")

    def noting(self, note: str, when: bool = True) -> Self:
        if when:
            self.notes = [*self.notes, note]
        return self
