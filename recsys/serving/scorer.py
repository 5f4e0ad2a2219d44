"""What a fitted model gives the ranker."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np


class Scorer(ABC):
    notes: Sequence[str] = ()
    """What the run should say about this fit, such as a catalogue that was capped."""

    @abstractmethod
    def scores(self, users: np.ndarray) -> np.ndarray:
        """Users × items, float32 or float64, with at least the catalogue's columns.

        A single row stands for every user. Several threads call this at once, and a user's scores
        must not depend on who else is in the block.
        """
