"""Does the list go beyond what everyone knows?"""

import numpy as np

from recsys.metrics.registry import PerUser, metric
from recsys.metrics.shown import Shown, ratio


@metric(better="higher", bounds=None)
def self_information(shown: Shown) -> PerUser:
    """Mean rarity of the list's items: -log2 of the share of users who had each, in bits."""
    return shown.mean(np.log2(1 / shown.reference.past.user_share))


@metric(better="higher")
def long_tail_share(shown: Shown) -> PerUser:
    """Share of the list outside the fifth of the catalogue that has the most training events."""
    return shown.mean(~shown.reference.head)


@metric(better="higher", bounds=None)
def novelty(shown: Shown) -> PerUser:
    """Sum over the list of 1 / (log2(the item's events + 2) + 1). It grows with k."""
    return shown.total(1 / (np.log2(shown.reference.past.event_counts + 2) + 1))


@metric(better="neither", bounds=None)
def freshness(shown: Shown) -> PerUser:
    """Mean release date of the list, as a decimal year. Unknown dates are skipped."""
    years = shown.reference.release_years
    return ratio(shown.total(np.nan_to_num(years)), shown.total(~np.isnan(years)), np.nan)
