"""Clusters of tastes, learnt once from the likes before a run's first context."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import coo_array, csr_array

from recsys.compute.hashing import hash_ids
from recsys.log import Events, Log
from recsys.training.contents import contents_of

FEWEST_LIKES = 3
FEWEST_MEMBERS = 10
MOST_USERS = 10_000
MOST_TRAITS = 40
FACTORS = 12


@dataclass(frozen=True, eq=False)
class Tastes:
    item_vectors: np.ndarray
    traits: list[str]
    """The genre or category of each column. Empty if the columns are factors of co-liking."""
    centres: np.ndarray
    """The largest cluster first."""
    liked: csr_array
    """The users that it learnt from × items."""
    cluster: np.ndarray
    """Of each of those users."""

    def nearest(self, totals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For sums of liked items' vectors: the cluster (-1 with no like), and its distance."""
        points = _unit(totals)
        distance = (self.centres**2).sum(1) + 1 - 2 * points @ self.centres.T
        return np.where(points.any(1), distance.argmin(1), -1), distance.min(1)


def learn_tastes(log: Log, events: Events, count: int, seed: int) -> Tastes | None:
    """Up to `count` clusters of at least 10 people each. None if there are not two."""
    liked = likes_of(events, _sample(log, events), log).tocsr().sign()
    count = min(count, liked.shape[0] // FEWEST_MEMBERS)
    if count < 2:
        return None
    vectors, traits = _traits(log.items, liked)
    if len(traits) < 2:
        vectors, traits = _factors(liked, seed), []
    points = _unit(liked @ vectors)
    liked, points = liked[points.any(1)], points[points.any(1)]
    if len(points) < 2 * FEWEST_MEMBERS:
        return None
    means = _k_means(points, min(count, len(traits) + 1) if traits else count, seed)
    sizes = np.bincount(means.labels_)
    kept = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes >= FEWEST_MEMBERS)]
    if len(kept) < 2:
        return None
    cluster = means.transform(points)[:, kept].argmin(1)
    return Tastes(vectors, traits, means.cluster_centers_[kept], liked, cluster)


def likes_of(events: Events, users: np.ndarray, log: Log) -> coo_array:
    """Those users × items, with an entry for each like."""
    row = np.full(len(log.users), -1, np.int32)
    row[users] = np.arange(len(users))
    theirs = np.flatnonzero((row >= 0).take(events.user) & events.like)
    pairs = row[events.user[theirs]], events.item[theirs]
    return coo_array((np.ones(len(theirs), np.float32), pairs), (len(users), len(log.items)))


def _sample(log: Log, events: Events) -> np.ndarray:
    users = np.flatnonzero(np.bincount(events.user[events.like]) >= FEWEST_LIKES)
    return users[np.argsort(hash_ids(log.users.user_id.iloc[users]))[:MOST_USERS]]


def _traits(items: pd.DataFrame, liked: csr_array) -> tuple[np.ndarray, list[str]]:
    """The most liked genres and categories. A rarer one weighs more, as it tells more."""
    likes = liked.sum(0)
    flags, names = contents_of(items.assign(genres=items.genres + "|" + items.category))
    share = (likes @ flags) / likes.sum()
    telling = np.flatnonzero((share > 0) & (share < 0.999) & (np.array(names) != "other"))
    chosen = telling[np.argsort(-share[telling], kind="stable")][:MOST_TRAITS]
    weighted = flags.tocsc()[:, chosen].toarray() * -np.log(share[chosen])
    return _unit(weighted).astype(np.float32), [names[at] for at in chosen]


def _factors(liked: csr_array, seed: int) -> np.ndarray:
    from sklearn.preprocessing import normalize
    from sklearn.utils.extmath import randomized_svd

    known = np.flatnonzero(liked.sum(0))
    *_, factors = randomized_svd(normalize(liked[:, known]), FACTORS, n_iter=3, random_state=seed)
    vectors = np.zeros((liked.shape[1], len(factors)), np.float32)
    vectors[known] = _unit(factors.T)
    return vectors


def _k_means(points: np.ndarray, count: int, seed: int) -> Any:
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning
    from threadpoolctl import threadpool_limits

    # Several threads add in an order that changes from run to run.
    with threadpool_limits(1, "openmp"), warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # Fewer tastes than clusters.
        return KMeans(count, n_init=3, max_iter=50, random_state=seed).fit(points)


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
