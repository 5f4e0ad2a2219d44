"""Who would be tested in a window, counted without making its context."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from recsys.log import Log
from recsys.surfaces.requests import is_warm
from recsys.surfaces.surface import HOME, RequestIndex, Surface, find_requests
from recsys.training.pairs import standing_likes
from recsys.training.timeline import Timeline, firsts_of_pairs


@dataclass(frozen=True)
class WindowCount:
    """Where a field is a pair, it is indexed by `repeats`."""

    liked_pairs: int
    repeated_pairs: int
    users: tuple[int, int]
    warm_users: tuple[int, int]


def counter_for(log: Log, surface: Surface) -> Callable[[int, int], WindowCount]:
    """A function of a window's pivot and end."""
    events, users, items = log.events, len(log.users), len(log.items)
    if surface != HOME:
        return partial(_count_requests, surface, Timeline.of(events, users, items, log.session_gap))
    first_of_pair = firsts_of_pairs(events, users, items, events.consumed & events.target)
    first_of_user = np.full(users, len(events))
    np.minimum.at(first_of_user, events.user[events.consumed], np.flatnonzero(events.consumed))

    def count(pivot: int, end: int) -> WindowCount:
        start, stop = events.count_before(pivot), events.count_before(end)
        dated = start + np.flatnonzero(~events.undated[start:stop])
        pairs = first_of_pair[dated[standing_likes(events[dated], users, items)]]
        new = pairs[pairs >= start]
        strict, lenient = (np.unique(events.user[firsts]) for firsts in (new, pairs))
        warm = [int((first_of_user[tested] < start).sum()) for tested in (strict, lenient)]
        tested = (len(strict), len(lenient))
        return WindowCount(len(pairs), len(pairs) - len(new), tested, (warm[0], warm[1]))

    return count


def _count_requests(surface: Surface, line: Timeline, pivot: int, end: int) -> WindowCount:
    """A user is warm if any of their requests is."""

    def people(moments: RequestIndex) -> int:
        return len(np.unique(line.events.user[moments.row]))

    strict, lenient = (
        find_requests(surface, line, pivot, end, one).moments for one in (False, True)
    )
    liked = int(lenient.size.sum())
    warm = people(strict[is_warm(line, strict)]), people(lenient[is_warm(line, lenient)])
    return WindowCount(
        liked, liked - int(strict.size.sum()), (people(strict), people(lenient)), warm
    )
