"""A Pareto law is fitted to the largest amounts, to say how large an unseen one may be."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

_MOST_INDEX, _TIES_AT_A_CEILING = 0.9, 5


@dataclass(frozen=True)
class Tail:
    """A Pareto law describes the largest amounts: one in n exceeds `scale` × n ** `index`."""

    index: float = 0
    """This is 1 over the law's shape. At 0 there is no tail, and at 1 no finite mean."""
    scale: float = 0
    ceiling: float = np.inf
    """Where several amounts are the largest, as with a list of prices, none is larger."""

    @classmethod
    def of(cls, parts: Iterable[np.ndarray]) -> "Tail":
        """Take Hill's estimate plus its standard error, since too light a tail is the worse fault.

        Each amount counts once in the index, so that one common price cannot hide the tail.
        The amounts come in parts, since all of them together may not fit in memory.
        """
        found = [np.unique(one, return_counts=True) for one in parts]
        amounts, times = map(np.concatenate, zip(*found, strict=True))
        nonzero = np.abs(amounts) > 0
        sizes, which = np.unique(np.abs(amounts[nonzero]), return_inverse=True)
        counts = np.bincount(which, times[nonzero])
        if not (top := min(int(2 * np.sqrt(len(sizes))), len(sizes) // 4)):
            return cls()
        threshold, share = sizes[-top - 1], counts[-top:].sum() / counts.sum()
        index = min(np.log(sizes[-top:] / threshold).mean() * (1 + top**-0.5), _MOST_INDEX)
        ceiling = sizes[-1] if counts[-1] >= _TIES_AT_A_CEILING else np.inf
        return cls(index, threshold * share**index, ceiling)

    def unseen(self, users: np.ndarray, largest: np.ndarray, opposite: np.ndarray) -> np.ndarray:
        """Give the mean excess over the largest of so many users, as seen or as expected.

        The other side's largest user stands out by `opposite`. So far, the tail is on both sides,
        and what is unseen cancels out. The factor is set by simulation.
        """
        start = np.maximum(largest, self.scale * users**self.index) - opposite
        return np.minimum(1.25 * start * self.index / (1 - self.index), self.ceiling)
