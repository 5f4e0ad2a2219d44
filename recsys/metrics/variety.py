"""Are the list's genres varied, surprising, and in proportion to the user's taste?"""

import numpy as np

from recsys.compute.grouping import owners
from recsys.compute.kernel import vector_kernel
from recsys.compute.sparse import has_entries
from recsys.compute.threads import in_blocks
from recsys.metrics.registry import PerUser, metric
from recsys.metrics.shown import Shown, ratio

SMOOTHING = 0.01
Arrays = tuple[np.ndarray, ...]


@metric(better="higher", bounds=None)
def pairwise_distance(shown: Shown) -> PerUser:
    """Mean number of genres in which two of the list's items differ."""
    return ratio(shown.once(_distances), shown.length * (shown.length - 1) / 2)


@metric(better="higher")
def discovery(shown: Shown) -> PerUser:
    """Share of the list that are hits with a genre which the user had never liked."""
    return ratio(shown.hits.total(shown.once(_new_genres) > 0), shown.length)


@metric(better="lower", bounds=None)
def calibration(shown: Shown) -> PerUser:
    """How far the list's mix of genres is from that of the user's likes, in bits.

    It is the Kullback-Leibler divergence of Steck (2018): 0 for the same mix, 6.64 at worst.
    """
    shares, profiles = shown.reference.genre_shares, shown.reference.profiles
    genres = shares.indptr, shares.indices, shares.data
    tastes = profiles.indptr.astype(np.int64), profiles.indices.astype(np.int32), profiles.data
    values = np.empty(len(shown.items))

    def work(start: int, stop: int) -> None:
        _diverge(shown.items, genres, tastes, start, stop, np.zeros(shares.shape[1]), values)

    in_blocks(work, len(values), 8192)
    return np.where(np.diff(profiles.indptr) > 0, np.maximum(values, 0), np.nan)


@metric(better="higher", bounds=None)
def diversity(shown: Shown) -> PerUser:
    """Genres that differ, summed over all pairs of the list's items. It grows with k."""
    return shown.once(_distances)


@metric(better="higher", bounds=None)
def serendipity(shown: Shown) -> PerUser:
    """Genres that differ between each hit and the user's profile, over the list's length.

    It mostly counts genres of the profile that an item lacks.
    """
    hits, reference, new = shown.hits, shown.reference, shown.once(_new_genres)
    familiar = np.diff(reference.contents.indptr)[hits.item] - new
    lacking = np.diff(reference.profiles.indptr)[hits.user] - familiar
    return ratio(hits.total(new + lacking), shown.length)


def _new_genres(shown: Shown) -> np.ndarray:
    """Count each hit's genres that are outside the user's profile."""
    genres = shown.reference.contents[shown.hits.item]
    hit = owners(genres.indptr)
    familiar = has_entries(shown.reference.profiles, shown.hits.user[hit], genres.indices)
    return np.bincount(hit[~familiar], minlength=genres.shape[0])


def _distances(shown: Shown) -> np.ndarray:
    """Sum, over genres, c × (length - c), for a genre that c of the items have."""
    shares, squares = shown.reference.genre_shares, np.empty(len(shown.items))

    def work(start: int, stop: int) -> None:
        counts = np.zeros(shares.shape[1], np.int32)
        _square_counts(shown.items, shares.indptr, shares.indices, start, stop, counts, squares)

    in_blocks(work, len(squares), 8192)
    return shown.length * shown.total(np.diff(shares.indptr)) - squares


@vector_kernel
def _square_counts(
    items: np.ndarray,
    starts: np.ndarray,
    genres: np.ndarray,
    first_user: int,
    last_user: int,
    counts: np.ndarray,
    squares: np.ndarray,
) -> None:
    for user in range(first_user, last_user):
        total = 0
        for item in items[user]:
            if item >= 0:
                for genre in genres[starts[item] : starts[item + 1]]:
                    total += 2 * counts[genre] + 1
                    counts[genre] += 1
        counts[:] = 0
        squares[user] = total


@vector_kernel
def _diverge(
    items: np.ndarray,
    genres: Arrays,
    tastes: Arrays,
    first_user: int,
    last_user: int,
    mix: np.ndarray,
    values: np.ndarray,
) -> None:
    for user in range(first_user, last_user):
        weight, total = 0.0, 0.0
        for item in items[user]:
            if item >= 0:
                for at in range(genres[0][item], genres[0][item + 1]):
                    mix[genres[1][at]] += genres[2][at]
                    weight += genres[2][at]
        for at in range(tastes[0][user], tastes[0][user + 1]):
            liked, listed = tastes[2][at], mix[tastes[1][at]]
            if listed > 0:
                total -= liked * np.log(SMOOTHING + (1 - SMOOTHING) * listed / (weight * liked))
            else:
                total -= liked * np.log(SMOOTHING)
        mix[:] = 0
        values[user] = total / np.log(2)
