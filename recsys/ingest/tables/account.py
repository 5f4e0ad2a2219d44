"""This module tells the user what counts as a like."""

import numpy as np


def what_a_like_is(like: np.ndarray, like_above: float | None, why: str) -> str:
    """Tell the user what counts as a like, and how many there are."""
    count = f"{np.count_nonzero(like):,} of {len(like):,} events are likes."
    if like_above is None:
        return f"{why.capitalize()}: {count}"
    return f"like_above is {like_above:g}: {why}. A higher score is a like, and {count}"
