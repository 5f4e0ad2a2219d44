"""Has a metric dropped at a new date, beyond its usual variation from date to date?"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtrit

from recsys.statistics.intervals import ALPHA
from recsys.statistics.summary import POOLED

FEWEST_EARLIER = 5
MOST_EARLIER = 28


@dataclass(frozen=True)
class Drop:
    context: str
    value: float
    earlier: int
    """How many contexts it is judged against."""
    usual: float = np.nan
    limit: float = np.nan
    failed: bool = False
    since: str = ""
    """The first of the contexts that have failed in a row, up to this one."""


def drops(tonight: pd.DataFrame, history: pd.DataFrame, sign: int, alarms: float) -> list[Drop]:
    """Judge tonight's new contexts. Both tables hold one model's rows for one metric.

    `history` is oldest first, with the `run` of each row. A run that reached tonight's last
    context is an earlier try of the same night: it makes nothing old, so a failure is repeated.
    """
    tonight, history = tonight[tonight.context != POOLED], history[history.context != POOLED]
    earlier_night = history.groupby("run").context.transform("max") < tonight.context.max()
    new = {*tonight.context} - {*history.context[earlier_night]}
    series = pd.concat([history, tonight]).drop_duplicates("context", keep="last")
    return [
        one for one in _in_turn(series.sort_values("context"), sign, alarms) if one.context in new
    ]


def _in_turn(series: pd.DataFrame, sign: int, alarms: float) -> Iterator[Drop]:
    """A context that failed does not count as usual, or a fault that lasts would hide itself.

    The square root evens out the variance of a mean of rare hits, which grows with the mean.
    """
    values = series.value.to_numpy(float)
    level, low, high = (_root(series[name].to_numpy(float)) for name in ("value", "low", "high"))
    noise = np.nan_to_num((high - low) / 2 / ndtri(1 - ALPHA / 2), posinf=0) ** 2
    sound = np.ones(len(series), np.bool_)
    for at, context in enumerate(series.context):
        usual = np.flatnonzero(sound[:at])[-MOST_EARLIER:]
        if len(usual) < FEWEST_EARLIER:
            yield Drop(context, values[at], len(usual))
            continue
        between_dates = max(level[usual].var(ddof=1), noise[usual].mean())
        variance = between_dates * (1 + 1 / len(usual)) + max(noise[at] - noise[usual].mean(), 0)
        edge = level[usual].mean() - sign * stdtrit(len(usual) - 1, 1 - alarms) * variance**0.5
        sound[at] = sign * (level[at] - edge) >= -1e-9
        limit = max(edge * abs(edge), min(values.min(), 0))
        judged = values[usual].mean(), limit, not sound[at], series.context.iloc[usual[-1] + 1]
        yield Drop(context, values[at], len(usual), *judged)


def _root(values: np.ndarray) -> np.ndarray:
    return np.sign(values) * np.sqrt(np.abs(values))
