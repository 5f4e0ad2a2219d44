from typing import Literal

import numpy as np
from scipy.sparse import hstack, vstack

from recsys.models.model import Decaying
from recsys.models.scorers import SumOfRows, titles
from recsys.models.steps import NO_ORDER, Steps
from recsys.serving.scorer import Scorer
from recsys.splits.training import Training

BULK_PAIRS = 10_000


class PreviousContent(Decaying):
    """Recommend what others liked just after the user's latest items.

    For consecutive steps A then B, each a in A and b in B add like(b) / size(A) to table[a, b].
    A user's score is the sum of the table's rows for their last step.
    """

    name: Literal["previous_content"] = "previous_content"

    def fit(self, past: Training) -> Scorer:
        steps = Steps.of(past.within(self.period))
        sizes, firsts = steps.sizes, np.flatnonzero(steps.followed())
        # Two bulk imports in a row would fill the table, so such steps are multiplied when scoring.
        bulk = sizes[firsts].astype(np.int64) * sizes[firsts + 1] > BULK_PAIRS
        liked = steps.liked(self.weights(past, steps.times))
        before, after = steps.leading(firsts[~bulk]), liked[firsts[~bulk] + 1]
        bulk_before, bulk_after = steps.leading(firsts[bulk]), liked[firsts[bulk] + 1]
        last = steps.last()
        profiles = hstack([last, last @ bulk_before], format="csr")
        table = vstack([before @ after, bulk_after], format="csr")
        names = np.append(titles(past), np.full(bulk.sum(), "your latest items", object))
        return SumOfRows(profiles, table, "after ", names).noting(NO_ORDER, not past.timed)
