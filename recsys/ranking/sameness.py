"""This module tells from a model's lists whether it gives everyone the same one.

Even such lists differ, since each leaves out what its request may not be shown. So the question is
whether one order of the items explains them all. Each list says that some items precede others,
and there is such an order unless those statements go round in a circle.
"""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from recsys.ranking.lists import Lists
from recsys.surfaces.requests import Requests

SAMPLES = 16, 1000
"""A few lists are enough to rule out most models, before the larger sample is read."""
FEWEST_AGREEMENTS = 30
"""Slates that hardly overlap cannot contradict each other, so they must agree this many times."""


def same_for_everyone(lists: Lists, requests: Requests) -> bool:
    """Tell whether one order explains a seeded sample of the top lists that the model chose."""
    chosen = np.random.default_rng(0).permutation(np.flatnonzero(~lists.fallback))
    if len(chosen) < 2:
        return not len(chosen)
    samples = [np.sort(chosen[:size]) for size in SAMPLES]
    if not all(_one_order(lists.top[some], requests[some]) for some in samples):
        return False
    top, users = lists.top[samples[-1]], requests.user[samples[-1]]
    return requests.slates is None or _agreements(top, users) >= FEWEST_AGREEMENTS


def _one_order(top: np.ndarray, requests: Requests) -> bool:
    """Each item precedes the next, and a list's last precedes all that it could have shown."""
    _, before, after = _neighbours(top)
    if requests.slates is None:
        past, items = requests.past, np.unique(top[top >= 0])
        offered, offer_of = past.offer.to(requests.user)
        hidden = requests.known.hidden[requests.rows][:, items].toarray() > 0
        passed_over = offered[:, items][offer_of] & ~hidden
        row, place = np.nonzero(top >= 0)
        passed_over[row, np.searchsorted(items, top[row, place])] = False
        row, column = np.nonzero(passed_over & (top[:, -1:] >= 0))
        before, after = np.r_[before, top[row, -1]], np.r_[after, items[column]]
    items, ends = np.unique([before, after], return_inverse=True)
    graph = coo_array((np.ones(len(before)), ends.reshape(2, -1)), (len(items), len(items)))
    return connected_components(graph, connection="strong")[0] == len(items)


def _agreements(top: np.ndarray, users: np.ndarray) -> int:
    """Count how often a user's list has two neighbours that an earlier user's has too."""
    row, before, after = _neighbours(top)
    seen = np.unique(np.c_[users[row], before, after], axis=0)
    return len(seen) - len(np.unique(seen[:, 1:], axis=0))


def _neighbours(top: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Give the row, the earlier item and the later item of each two places that are adjacent."""
    row, place = np.nonzero(top[:, 1:] >= 0)
    return row, top[row, place], top[row, place + 1]
