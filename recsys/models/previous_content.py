from typing import Literal

import numpy as np
from scipy.sparse import csr_array, hstack, vstack

from recsys.compute.sparse import from_rows
from recsys.models.model import Model
from recsys.models.scorers import SumOfRows
from recsys.models.steps import Steps
from recsys.serving.scorer import Scorer
from recsys.splits.calendar import Period
from recsys.splits.training import Training

BULK_PAIRS = 10_000


class PreviousContent(Model):
    """Recommend what others liked just after the user's latest items.

    For consecutive steps A then B, each a in A and b in B add like(b) / size(A) to table[a, b].
    A user's score is the sum of the table's rows for their last step.
    """

    name: Literal["previous_content"] = "previous_content"
    period: Period = "all"
    """Learn from this long before the pivot, such as 90d, or from `all`."""

    def fit(self, past: Training) -> Scorer:
        steps = Steps.of(past.within(self.period))
        sizes, firsts = steps.sizes, np.flatnonzero(steps.followed())
        # Two bulk imports in a row would fill the table, so such steps are multiplied when scoring.
        bulk = sizes[firsts].astype(np.int64) * sizes[firsts + 1] > BULK_PAIRS
        before, after = _transitions(steps, firsts[~bulk])
        bulk_before, bulk_after = _transitions(steps, firsts[bulk])
        last = steps.last()
        profiles = hstack([last, last @ bulk_before], format="csr")
        return SumOfRows(profiles, vstack([before @ after, bulk_after], format="csr"))


def _transitions(steps: Steps, firsts: np.ndarray) -> tuple[csr_array, csr_array]:
    """Items × transitions for the steps A, and transitions × items for the likes of steps B."""
    items = steps.items
    before = items[firsts]
    sizes = np.diff(before.indptr)
    before.data = np.repeat(1 / sizes, sizes)
    after = from_rows(items.indptr, items.indices, steps.like, items.shape[1])[firsts + 1]
    after.eliminate_zeros()
    return before.T.tocsr(), after
