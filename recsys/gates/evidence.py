"""This module sets a run's traffic against earlier weeks, to tell if there is enough to judge."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from recsys.gates.outcomes import FAILED, SKIPPED
from recsys.log import DAY, Events
from recsys.statistics.paired import FEWEST_USERS
from recsys.text import counted, number

WEEK = 7 * DAY
FAR_FEWER = 0.1
_MOST_EARLIER = 16
_FEW_USERS, _MANY_ROWS = 3, 20
"""On a small log's quiet day, one busy user may be all there is."""

Count = Callable[[int, int], int]
"""This function counts the users in [start, end)."""


@dataclass(frozen=True)
class WindowTraffic:
    """The traffic of one window that the split asked for is set against its usual traffic."""

    name: str
    users: int
    """The window has this many test users, or 0 if it was not tested."""
    low: float
    high: float
    """`low` and `high` are the quartiles of such a window's test users in earlier weeks."""

    @property
    def lacking(self) -> bool:
        return self.users < FAR_FEWER * self.low


@dataclass(frozen=True)
class Evidence:
    """The traffic of a run's windows says whether there is enough to judge the models by."""

    windows: list[WindowTraffic]
    resumed: bool
    """The log goes on after the newest window, so a lull in that window was a holiday."""

    @property
    def open(self) -> list[WindowTraffic]:
        """These windows usually have traffic, which a shop's Sundays may never have."""
        usual = np.median([one.high for one in self.windows if one.high] or [0])
        return [one for one in self.windows if max(one.high, one.users) >= FAR_FEWER * usual]

    @property
    def quiet(self) -> list[str]:
        """These contexts have so few users that their values say nothing about a model."""
        sound = {one.name for one in self.open if not one.lacking}
        return [w.name for w in self.windows if w.name not in sound and w.users < FEWEST_USERS]

    def shortfall(self) -> tuple[str, str] | None:
        """If evidence lacks, give the status of every check that does not fail anyway, and why."""
        windows = self.open
        lacking, newest = [one.name for one in windows if one.lacking], windows[-1]
        has = (
            f"the newest context, {newest.name}, has {counted(newest.users, 'test user')}, "
            f"where {number(newest.low)} or more are usual."
        )
        if len(lacking) > max(len(windows) / 2, 1):
            found = (
                f"{len(lacking)} of {len(windows)} contexts, from {lacking[0]} to {lacking[-1]}, "
                "have no test users or far too few."
            )
            return _too_little(FAILED, found)
        # One empty window is not tested, and is taken for a holiday until a second follows it.
        second = any(one.lacking for one in windows[-2:-1])
        if newest.lacking and not self.resumed and (newest.users or second):
            return _too_little(FAILED, has)
        if {one.name for one in self.windows if one.users} <= {*self.quiet}:
            return _too_little(SKIPPED, "only a holiday or a closing day was tested.")
        return None


def _too_little(status: str, found: str) -> tuple[str, str]:
    cure = " Check the log's export." * (status == FAILED)
    return status, f"There is too little evidence: {found}{cure}"


def evidence(
    events: Events, bounds: dict[str, tuple[int, int]], tested: list[str], count: Count
) -> Evidence:
    """Count the test users of each window of `bounds`, in order, and of its earlier weeks."""
    first, windows = min(start for start, _ in bounds.values()), []
    for name, (start, end) in bounds.items():
        earlier = _earlier(events.time, start, end, before=first)
        usual = [count(*one) for one in islice(earlier, _MOST_EARLIER)]
        usual = usual or [count(*one) for one in bounds.values()]
        users = count(start, end) if name in tested else 0
        windows.append(WindowTraffic(name, users, *np.quantile(usual, [0.25, 0.75])))
    since = count(end, int(events.time[-1]) + 1) if events.time[-1] >= end else 0
    return Evidence(windows, resumed=since >= _more_than_strays(max(w.low for w in windows)))


def last_activity(events: Events, now: int, period: int) -> int:
    """Find when a log that is due every `period` last had more than a few stray rows."""
    dated = events[~events.undated] if events.undated.any() else events

    def count(start: int, end: int) -> int:
        return len(np.unique(dated.user[dated.count_before(start) : dated.count_before(end)]))

    last = int(dated.time[-1])
    stretch = dated.time, now - period, now, min(last, now - period)
    usual = [count(*one) for one in islice(_earlier(*stretch), _MOST_EARLIER)]
    if not np.quantile(usual or [0], 0.25):  # The log comes in bursts, and follows no weekday.
        bursts = filter(None, (count(*one) for one in _earlier(*stretch, weekly=False)))
        usual = [*islice(bursts, 4 * _MOST_EARLIER)]
    needed, rows = _more_than_strays(np.quantile(usual or [0], 0.25)), 1024
    while True:
        _, latest = np.unique(dated.user[: -rows - 1 : -1], return_index=True)
        if len(latest) >= needed:
            break
        rows *= 8
    enough = int(dated.time[-1 - np.sort(latest)[needed - 1]])
    if needed <= _FEW_USERS and len(dated) >= _MANY_ROWS:
        enough = max(enough, int(dated.time[-_MANY_ROWS]))
    return last if last - enough <= period // 4 else enough


def _more_than_strays(usual: float) -> int:
    """Give the fewest users that count as activity. One is enough for a tiny log."""
    return int(max(min(FAR_FEWER * usual, usual**0.5), min(usual / 3, _FEW_USERS), 1))


def _earlier(
    times: np.ndarray, start: int, end: int, before: int, weekly: bool = True
) -> Iterator[tuple[int, int]]:
    """Yield the same stretch of earlier weeks, newest first. Skip the weeks with no event.

    A stretch of over a week steps back by its own length, as does one in a log's first week.
    """
    length = end - start
    step = WEEK if weekly and length < WEEK and start - WEEK >= times[0] else length
    stop = end + (before - end) // step * step
    while stop - length >= times[0]:
        latest = int(times[max(int(np.searchsorted(times, stop)) - 1, 0)])
        if latest >= stop - max(WEEK, length):
            yield stop - length, stop
        stop -= step * max((stop - latest - WEEK) // step, 1)
