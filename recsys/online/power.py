"""This module estimates the smallest change that an A/B test could detect, from a log's traffic."""

import numpy as np
import pandas as pd
from scipy.special import ndtri

from recsys.log import DAY, Events
from recsys.statistics.intervals import ALPHA, POWER
from recsys.statistics.paired import FEWEST_USERS

WEEKS = (1, 2, 4)


def smallest_changes(events: Events, end: int) -> pd.DataFrame:
    """Size a test on the log's last 1, 2 and 4 weeks before `end`, for likes and any value."""
    # The log may stop inside its last window, and the days after that are no days without traffic.
    end = end if end - events.time[-1] <= DAY else int(events.time[-1]) + 1
    first, rows = events.time[events.undated.argmin()], []
    for weeks in WEEKS:
        start = end - weeks * 7 * DAY
        if first < start + DAY:
            recent = events.between(start, end)
            for outcome, totals in totals_of_users(recent[~recent.undated]).items():
                mean = totals.mean() if len(totals) else np.nan
                rows.append((weeks, outcome, len(totals), mean, smallest_change(totals)))
    return pd.DataFrame(rows, columns=["weeks", "outcome", "users", "mean", "smallest_change"])


def totals_of_users(events: Events) -> dict[str, np.ndarray]:
    """Sum each user's likes and value. A test takes in everyone who comes, even with no like."""
    user, counted = pd.factorize(events.user)[0], events.like & events.target
    outcomes = {"likes": counted}
    if events.has("value"):
        outcomes["value"] = counted * events.value
    return {name: np.bincount(user, values) for name, values in outcomes.items()}


def smallest_change(totals: np.ndarray) -> float:
    """Give the relative gain that two equal arms would show with `POWER`, or NaN if none would.

    A gain of g also widens its arm's spread, so it solves g² = c (1 + (1 + g)²).
    """
    if len(totals) < 2 * FEWEST_USERS or not totals.any():
        return np.nan
    z = ndtri(1 - ALPHA / 2) + ndtri(POWER)
    c = z**2 * totals.var(ddof=1) / totals.mean() ** 2 / (len(totals) / 2)
    return float((c + np.sqrt(c * (2 - c))) / (1 - c)) if c < 1 else np.nan
