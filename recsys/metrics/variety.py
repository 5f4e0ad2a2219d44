"""Is the list varied, new and surprising?"""

import numpy as np

from recsys.metrics.registry import PerUser, metric
from recsys.metrics.shown import Shown, ratio, row_sums


@metric(better="higher")
def diversity(shown: Shown) -> PerUser:
    """Genres that differ, summed over all pairs of the list's items. It grows with k."""
    counts = shown.genre_counts
    lacking = np.repeat(shown.length, np.diff(counts.indptr)) - counts.data
    return row_sums(counts, counts.data * lacking)


@metric(better="higher")
def novelty(shown: Shown) -> PerUser:
    """Sum over the list of 1 / (log2(the item's events + 2) + 1). It grows with k."""
    return shown.total(1 / (np.log2(shown.reference.event_counts + 2) + 1))


@metric(better="higher")
def serendipity(shown: Shown) -> PerUser:
    """Genres that differ between each hit and the user's profile, over the list's length.

    It mostly counts genres of the profile that an item lacks.
    """
    hits, reference = shown.hits, shown.reference
    differing = abs(reference.contents[hits.item] - reference.profiles[hits.user].sign())
    return ratio(hits.total(differing.sum(axis=1)), shown.length)


@metric(better="neither")
def freshness(shown: Shown) -> PerUser:
    """Mean release date of the list, as a decimal year. Unknown dates are skipped."""
    years = shown.reference.release_years
    return ratio(shown.total(np.nan_to_num(years)), shown.total(~np.isnan(years)), np.nan)
