"""Did the list show what the user went on to dislike? This needs the home page, and scores."""

from dataclasses import replace

import numpy as np

from recsys.metrics.registry import PerUser, metric
from recsys.metrics.shown import Shown


@metric(better="lower", decides=False)
def dislikes(shown: Shown) -> PerUser:
    """Share of the list's places that hold an item that the user scored and did not like."""
    return shown.once(_disliked) / shown.k


@metric(better="higher", over="count", per="judged_items", decides=False)
def like_share(shown: Shown) -> PerUser:
    """Share of likes among the listed items that users liked or disliked, over all the lists.

    It has no value with fewer than 100 such items.
    """
    return judged_items(shown) - shown.once(_disliked)


@metric(better="neither", over="count", bounds=None)
def judged_items(shown: Shown) -> PerUser:
    """The number of listed items that users liked or disliked, over all the lists."""
    return shown.once(_disliked) + shown.hits.total()


def _disliked(shown: Shown) -> np.ndarray:
    reference = replace(shown.reference, truth=shown.reference.dislikes)
    return Shown(reference, shown.items, shown.width).hits.total()
