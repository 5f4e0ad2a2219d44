"""Who would be tested in a window, counted without making its context."""

from dataclasses import dataclass

import numpy as np

from recsys.compute.grouping import group
from recsys.compute.kernel import vector_kernel
from recsys.log import Log
from recsys.splits.pairs import consumed_rows, standing_likes

_NEVER = np.iinfo(np.int32).max


@dataclass(frozen=True)
class WindowCount:
    """Where a field is a pair, it is indexed by `repeats`."""

    liked_pairs: int
    repeated_pairs: int
    users: tuple[int, int]
    warm_users: tuple[int, int]


class WindowCounter:
    def __init__(self, log: Log) -> None:
        self._log = log
        events = log.events
        starts, rows = group(events.user, len(log.users), consumed_rows(events))
        self._first_of_pair = np.full(len(events), _NEVER, np.int32)
        earliest = np.full(len(log.items), _NEVER, np.int32)
        _find_firsts(starts, rows, events.item[rows], earliest, self._first_of_pair)
        self._first_of_user = np.full(len(log.users), _NEVER, np.int32)
        active = np.diff(starts) > 0
        self._first_of_user[active] = rows[starts[:-1][active]]

    def count(self, pivot: int, end: int) -> WindowCount:
        events = self._log.events
        start, stop = events.count_before(pivot), events.count_before(end)
        dated = start + np.flatnonzero(~events.undated[start:stop])
        likes = dated[standing_likes(events[dated], len(self._log.users), len(self._log.items))]
        pairs = self._first_of_pair[likes]
        new = pairs[pairs >= start]
        strict, lenient = (np.unique(events.user[firsts]) for firsts in (new, pairs))
        warm = [int((self._first_of_user[users] < start).sum()) for users in (strict, lenient)]
        tested = (len(strict), len(lenient))
        return WindowCount(len(pairs), len(pairs) - len(new), tested, (warm[0], warm[1]))


@vector_kernel
def _find_firsts(
    starts: np.ndarray, rows: np.ndarray, item: np.ndarray, earliest: np.ndarray, first: np.ndarray
) -> None:
    """Give each event the row of its pair's first event."""
    for user in range(len(starts) - 1):
        for at in range(starts[user], starts[user + 1]):
            earliest[item[at]] = min(earliest[item[at]], rows[at])
            first[rows[at]] = earliest[item[at]]
        for at in range(starts[user], starts[user + 1]):
            earliest[item[at]] = _NEVER
