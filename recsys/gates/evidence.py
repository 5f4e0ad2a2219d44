"""One rule tells if a stretch of a log has enough traffic to judge by: see `enough_users`."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from math import ceil

import numpy as np

from recsys.gates.outcomes import FAILED, SKIPPED
from recsys.log import DAY, Events
from recsys.text import counted, number

WEEK = 7 * DAY
_MOST_EARLIER = 16

Count = Callable[[int, int], int]
"""This function counts the users in [start, end)."""


def enough_users(usual: float) -> float:
    """A stretch needs a tenth of its usual users. On a small log that is a third, up to three."""
    return max(usual / 10, min(usual // 3, 3))


def _usual(counts: Iterable[int]) -> float:
    """The usual number of users is the lower quartile of the latest earlier stretches."""
    return float(np.quantile([*islice(counts, _MOST_EARLIER)] or [0], 0.25))


@dataclass(frozen=True)
class WindowTraffic:
    """The traffic of one window that the split asked for is set against its usual traffic."""

    name: str
    users: int
    """The window has this many test users, or 0 if it was not tested."""
    usual: float
    """Such a window had this many test users in earlier weeks."""

    @property
    def lacking(self) -> bool:
        return self.users < enough_users(self.usual)


@dataclass(frozen=True)
class Evidence:
    """The traffic of a run's windows says whether there is enough to judge the models by."""

    windows: list[WindowTraffic]
    users_since: int
    """The log has this many users after the newest window."""

    @property
    def _needed(self) -> float:
        """An ordinary window needs this many users. A closing day usually has fewer."""
        return enough_users(float(np.median([w.usual for w in self.windows if w.usual] or [0])))

    @property
    def quiet(self) -> list[str]:
        """These contexts have so few users that their values say nothing about a model."""
        needed = self._needed
        return [one.name for one in self.windows if one.lacking or one.users < needed]

    def shortfall(self) -> tuple[str, str] | None:
        """If evidence lacks, give the status of every check that does not fail anyway, and why."""
        needed = self._needed
        windows = [one for one in self.windows if max(one.usual, one.users) >= needed]
        lacking, newest = [one.name for one in windows if one.lacking], windows[-1]
        if len(lacking) > max(len(windows) / 2, 1):
            found = (
                f"{len(lacking)} of {len(windows)} contexts, from {lacking[0]} to {lacking[-1]}, "
                "have no test users or far too few."
            )
            return _too_little(FAILED, found)
        # One empty window is not tested, and is taken for a holiday until a second follows it.
        second = any(one.lacking for one in windows[-2:-1])
        if newest.lacking and self.users_since < needed and (newest.users or second):
            found = (
                f"the newest context, {newest.name}, has {counted(newest.users, 'test user')}, "
                f"where {number(newest.usual)} or more are usual."
            )
            return _too_little(FAILED, found)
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
        earlier = [*islice(_earlier(events.time, start, end, before=first), _MOST_EARLIER)]
        usual = _usual(count(*one) for one in earlier or bounds.values())
        windows.append(WindowTraffic(name, count(start, end) if name in tested else 0, usual))
    since = count(end, int(events.time[-1]) + 1) if events.time[-1] >= end else 0
    return Evidence(windows, since)


def last_activity(events: Events, now: int, period: int) -> int:
    """Find when a log that is due every `period` last had more than a few stray rows."""
    dated = events[~events.undated] if events.undated.any() else events

    def count(start: int, end: int) -> int:
        return len(np.unique(dated.user[dated.count_before(start) : dated.count_before(end)]))

    last = int(dated.time[-1])
    stretch = dated.time, now - period, now, min(last, now - period)
    # A log that comes in bursts follows no weekday, so its bursts say what is usual.
    bursts = filter(None, (count(*one) for one in _earlier(*stretch, weekly=False)))
    usual = _usual(count(*one) for one in _earlier(*stretch)) or _usual(bursts)
    needed, rows = max(ceil(enough_users(usual)), 1), 1024
    while True:
        _, latest = np.unique(dated.user[: -rows - 1 : -1], return_index=True)
        if len(latest) >= needed:
            break
        rows *= 8
    enough = int(dated.time[-1 - np.sort(latest)[needed - 1]])
    return last if enough >= min(now - period, last - period // 4) else enough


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
