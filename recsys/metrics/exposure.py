"""How do the lists of a group of users spread over the catalogue?"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from recsys.metrics.registry import metric
from recsys.metrics.shown import Shown


@dataclass(frozen=True, eq=False)
class Exposure:
    shown: Shown
    users: np.ndarray
    """The group's rows."""

    @cached_property
    def items(self) -> np.ndarray:
        return self.shown.items[self.users]

    @cached_property
    def counts(self) -> np.ndarray:
        """How many of the group's lists hold each item."""
        return np.bincount(self.items.ravel() + 1, minlength=len(self.shown.reference.items) + 1)[
            1:
        ]


@metric(better="higher", over="set")
def coverage(exposure: Exposure) -> float:
    """Share of the catalogue that was shown to anyone."""
    size = exposure.shown.reference.catalogue_size
    return np.count_nonzero(exposure.counts[:size]) / max(size, 1)


@metric(better="higher", over="set")
def entropy(exposure: Exposure) -> float:
    """Distinct ordered lists over the number of users. Despite the name, not Shannon's."""
    weights = np.random.default_rng(0).integers(-(2**63), 2**63, exposure.shown.k) | 1
    return len(pd.unique(exposure.items @ weights)) / len(exposure.users)
