"""How many more dates would settle a tie."""

import numpy as np
from scipy.special import stdtrit

from recsys.statistics.intervals import ALPHA
from recsys.statistics.paired import FEWEST_DATES

MOST_DATES, POWER = 100, 0.8


def more_dates(lead: float, half_width: float, dates: int, rivals: int) -> int | None:
    """If the lead keeps its size. None if over `MOST_DATES` more would be needed.

    `half_width` is how far the lead's interval goes towards 0. Its error is taken to fall with
    the root of the number of dates, which is hopeful where the same users come back.
    """
    degrees_of_freedom = dates - 1 if dates >= FEWEST_DATES else np.inf
    error = half_width / stdtrit(degrees_of_freedom, 1 - ALPHA / 2)
    totals = np.arange(max(dates + 1, FEWEST_DATES), dates + MOST_DATES + 1)
    needed = stdtrit(totals - 1, 1 - ALPHA / 2 / rivals) + stdtrit(totals - 1, POWER)
    enough = totals[needed * error * np.sqrt(dates / totals) < lead]
    return int(enough[0]) - dates if len(enough) else None
