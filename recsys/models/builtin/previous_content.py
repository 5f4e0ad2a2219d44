"""The model `previous_content` learns which items come directly after which."""

from typing import Literal

import numpy as np
from scipy.sparse import csr_array, eye_array, hstack, vstack

from recsys.compute.sparse import positive_product
from recsys.models.scorers import PairSums, too_large
from recsys.models.steps import NO_ORDER, Sequential, Steps
from recsys.ranking.scorer import Scorer
from recsys.training.data import Training

TABLE_PAIRS = 100_000_000


class PreviousContent(Sequential):
    """Recommend what others liked just after the user's latest items.

    For consecutive steps A then B, each a in A and b in B add like(b) / size(A) to table[a, b].
    A user's score is the sum of the table's rows for their last step.
    """

    name: Literal["previous_content"] = "previous_content"

    def fit(self, past: Training) -> Scorer:
        def transitions(steps: Steps, shares: int) -> tuple[csr_array, ...]:
            sizes, firsts = steps.sizes, np.flatnonzero(steps.followed())
            liked = steps.liked(self.weights(past, steps.times))
            pairs = sizes[firsts].astype(np.int64) * sizes[firsts + 1]
            bulk = too_large(pairs, TABLE_PAIRS // shares)
            small, large = firsts[~bulk], firsts[bulk]
            table = positive_product(steps.leading(small), liked[small + 1].astype(np.float64))
            return table, steps.leading(large), liked[large + 1]

        parts = Steps.in_parts(past.within(self.period), transitions)
        tables, before, after = zip(*parts, strict=True)
        adding = hstack([eye_array(past.item_count, format="csr")] * len(tables))
        table = adding @ vstack(tables) if tables[1:] else tables[0]
        scorer = PairSums(self.last_step, past, table, hstack(before), vstack(after), "after ")
        return scorer.noting(NO_ORDER, not past.timed)
