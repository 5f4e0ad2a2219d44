"""This module estimates the smallest gain that an A/B test could detect, from a log's traffic.

The log's last weeks stand for the test. A gain is planted in a copy of every user, and the copies
are set against the originals by the method that reads a real test. A formula from the variance
alone would promise too much, since the cap takes off a part of any gain.
"""

import numpy as np
import pandas as pd
from scipy.special import ndtri

from recsys.compute.threads import one_blas_thread
from recsys.log import DAY, NEVER, Log
from recsys.online.experiment import FEWEST_IN_VARIANT, totals_before, totals_between
from recsys.online.sequential import adjusted, boundary, capped, difference
from recsys.statistics.intervals import POWER
from recsys.training.catalogue import present

WEEKS = (1, 2, 3, 4, 6, 8, 13, 26)
GAIN = 0.05
"""A run says how long a test takes to see this relative gain."""
COLUMNS = ["weeks", "outcome", "users", "mean", "smallest_change", "days_before"]
_USUAL_WEEKS, _LARGEST_GAIN, _MOST_USERS = 4, 1.0, 50_000


def smallest_changes(log: Log, end: int) -> pd.DataFrame:
    """Size tests on the log's last weeks before `end`, and stop at a length that sees `GAIN`.

    Everyone but a guest who came in those weeks counts, even with no like. The log has
    `days_before` them.
    """
    first, rows = log.events.time[log.events.undated.argmin()], []
    guests = log.guests
    for weeks in WEEKS:
        start = end - weeks * 7 * DAY
        if first >= start + DAY:
            break
        recent = log.events.between(start, end)
        came = present(recent.user[~recent.undated], len(log.users)) & ~guests
        before, changes = totals_before(log, start), []
        for outcome, totals in totals_between(log, np.where(came, start, NEVER), end).items():
            changes.append(smallest_change(totals[came], before[outcome][came]))
            mean = totals.sum() / came.sum() if came.any() else np.nan
            rows.append((weeks, outcome, came.sum(), mean, changes[-1], (start - first) / DAY))
        if weeks >= _USUAL_WEEKS and np.max(changes) <= GAIN:
            break
    return pd.DataFrame(rows, columns=COLUMNS)


def smallest_change(totals: np.ndarray, before: np.ndarray) -> float:
    """Give the relative gain that two equal arms of these users would show with `POWER`.

    It is NaN if even twice the outcome would not show.
    """
    from scipy.optimize import brentq  # It is slow to import, and a cached run does without it.

    if len(totals) < 2 * FEWEST_IN_VARIANT or not totals.any():
        return np.nan
    drawn = np.sort(np.random.default_rng(0).permutation(len(totals))[:_MOST_USERS])
    plain, earlier = totals[drawn], np.tile(capped(before)[drawn], 2)
    treated = np.repeat([False, True], len(drawn))
    # Each arm here holds all the drawn users, and would hold half of all the users in the test.
    errors = (boundary(1, 1) + ndtri(POWER)) * np.sqrt(2 * len(drawn) / len(totals))

    def margin(gain: float) -> float:
        planted = capped(np.r_[plain, plain * (1 + gain)])
        gap, error = difference(adjusted(planted, earlier), treated)
        return float(gap - errors * error)

    with one_blas_thread():  # On such small products, more threads only wait for each other.
        return brentq(margin, 0, _LARGEST_GAIN, xtol=1e-5) if margin(_LARGEST_GAIN) > 0 else np.nan
