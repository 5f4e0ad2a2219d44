"""The model `sequential_rules` learns which items come within a few steps of which."""

from itertools import pairwise
from typing import Annotated, Literal

import numpy as np
from pydantic import Field
from scipy.sparse import csr_array, vstack

from recsys.compute.kernel import vector_kernel
from recsys.compute.sparse import from_rows, parts, strongest_products
from recsys.models.model import Search
from recsys.models.scorers import SumOfRows
from recsys.models.steps import NO_ORDER, Sequential, Steps
from recsys.ranking.scorer import Scorer
from recsys.training.data import Training

PAIRS_AT_ONCE = 10_000_000


class SequentialRules(Sequential):
    """Recommend what others liked soon after the user's latest items (Ludewig and Jannach, 2018).

    For a step A and a step B that is d steps later, each a in A and b in B add
    like(b) / (d × size(A)) to table[a, b]. A user's score sums the rows of their last step.
    """

    name: Literal["sequential_rules"] = "sequential_rules"
    steps: Annotated[int, Search(1, 30, log=True)] = Field(10, ge=1, le=100)
    """How many steps ahead a rule looks."""
    neighbours: Annotated[int, Search(20, 1000, log=True)] = Field(200, ge=1, le=5000)
    """How many rules each item keeps."""

    def fit(self, past: Training) -> Scorer:
        steps = Steps.of(past.within(self.period))
        every = np.arange(len(steps.times))
        later = np.repeat(steps.first_step[1:], np.diff(steps.first_step)) - every - 1
        leading, liked = steps.leading(every), steps.liked(self.weights(past, steps.times))
        batch = leading.indptr[:-1].astype(np.int64) * self.steps // PAIRS_AT_ONCE
        bounds = [0, *np.flatnonzero(np.diff(batch)) + 1, past.item_count]
        ahead = (self._ahead(leading[start:stop], later) for start, stop in pairwise(bounds))
        rules = [strongest_products(part, liked, self.neighbours, diagonal=True) for part in ahead]
        table = vstack(rules, format="csr")
        scorer = SumOfRows(self.last_step, self.last_step(past), table, "after ")
        return scorer.noting(NO_ORDER, not past.timed)

    def _ahead(self, leading: csr_array, later: np.ndarray) -> csr_array:
        """Move each weight from its step to the user's next steps, divided by their distance."""
        reach = np.minimum(later[leading.indices], self.steps)
        starts = np.r_[0, np.cumsum(reach)].astype(np.int32)
        steps, weights = np.empty(starts[-1], np.int32), np.empty(starts[-1], np.float32)
        _spread(*parts(leading)[1:], starts, steps, weights)
        return from_rows(starts[leading.indptr], steps, weights, leading.shape[1])


@vector_kernel
def _spread(
    step: np.ndarray, weight: np.ndarray, starts: np.ndarray, steps: np.ndarray, weights: np.ndarray
) -> None:
    for entry in range(len(step)):
        for at in range(starts[entry], starts[entry + 1]):
            distance = at - starts[entry] + 1
            steps[at], weights[at] = step[entry] + distance, weight[entry] / distance
