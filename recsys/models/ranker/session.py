"""What a request's own session says, of the request and of each candidate."""

import numpy as np

from recsys.compute.grouping import owners
from recsys.compute.sparse import reciprocal, scaled, tally
from recsys.models.ranker.facts import Columns, OfPairs
from recsys.models.steps import session_weights
from recsys.training.user_history import UserHistory

DECAY = 4
SECOND = 10**9


def session_facts(known: UserHistory, category: np.ndarray) -> tuple[Columns, dict[str, OfPairs]]:
    """`category` is each item's number."""
    counts = known.tally(known.in_session & known.events.consumed)
    weights = session_weights(known, DECAY)
    length, distinct = counts.sum(axis=1), np.diff(counts.indptr)
    pause = np.where(length > 0, (known.pivot - known.last_time.astype(float)) / SECOND, np.nan)
    of_askers = {
        "session_length": np.log1p(length),
        "session_returns": (length - distinct) / (length + 1),
        "pause": np.log1p(pause),
    }
    of_pairs: dict[str, OfPairs] = {}
    if known.shows_again:
        of_pairs |= {
            "in_session": lambda users, items: np.sign(counts[users, items]),
            "times_in_session": lambda users, items: np.log1p(counts[users, items]),
            "recency_in_session": lambda users, items: weights[users, items],
        }
    if category.any():
        shares = scaled(weights, reciprocal(weights.sum(axis=1)))
        shape = known.user_count, category.max() + 1
        of_category = tally(owners(shares.indptr), category[shares.indices], shape, shares.data)
        of_pairs["category_in_session"] = lambda users, items: of_category[users, category[items]]
    return of_askers, of_pairs
