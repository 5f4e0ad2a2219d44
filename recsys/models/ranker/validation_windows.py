"""A validation window is a context inside the training events, so its truth is known."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from recsys.compute.hashing import uniform
from recsys.compute.threads import take
from recsys.errors import InputError
from recsys.log import DAY, HOUR
from recsys.splits.context import Context, context_between
from recsys.splits.holdout import LeaveLastOut, RandomSplit
from recsys.splits.split import Split, SplitPoint
from recsys.surfaces.surface import RequestOptions
from recsys.training.data import Training

ENOUGH_USERS = 1000
LEAST_SHARE, MOST_SHARE = 0.01, 0.08
MOST_VALIDATION_EVENTS, LEAST_USERS = 4_000_000, 0.25
"""A window's log holds at most so many events, or this share of the users if that is more."""
LONG_LOG, GROWTH = 200_000, 1.2
"""Past so many events, the classifier is trained anew each time the log grows by this factor."""
_SALT = 2
"""This salt differs from those by which requests are drawn and held out."""


def at_last_training(past: Training) -> Training:
    """Give a long log as it was when its classifier was last due, which later pivots share.

    That day follows from the events before it, so no pivot depends on which others are tested.
    """
    log = _without_pool(past.gross or past)
    if past.split != "temporal" or len(log.events) < LONG_LOG:
        return past
    size = int(LONG_LOG * GROWTH ** int(math.log(len(log.events) / LONG_LOG, GROWTH)))
    due = int(log.events.time[size - 1])
    day = due - (due - past.pivot) % DAY
    if log.events.count_before(day) < (1 - MOST_SHARE) * size:
        return past
    options = RequestOptions(surface=past.surface)
    return context_between(log, "an earlier day", day, day, past.repeats, options).past


def _without_pool(past: Training) -> Training:
    return replace(past, pool=None, gross=past.gross and replace(past.gross, pool=None))


def validation_windows(past: Training, count: int) -> Iterator[Context]:
    """Make up to `count` contexts, one at a time, that are cut like the real one.

    They have no pool, since a model learns from every item.
    """
    past = _without_pool(past)
    share = max(MOST_VALIDATION_EVENTS / len(past.events), LEAST_USERS)
    past = _sampled(past, share)
    log = _sampled(past.gross, share) if past.gross else past
    pivots = _pivots(past, count) if past.split == "temporal" else []
    options = RequestOptions(surface=past.surface)
    for end, pivot in zip([past.pivot, *pivots], pivots, strict=False):
        yield context_between(log, "a validation window", pivot, end, past.repeats, options)
    if not pivots:
        yield from held_out(past, count)


def _sampled(past: Training, share: float) -> Training:
    """Keep only some users of a long log, as the classifier needs a few thousand requests."""
    if share >= 1:
        return past
    chosen = uniform(past.user_hashes, np.array([_SALT], np.uint64), 0)[:, 0] <= share
    return replace(past, events=past.events[np.flatnonzero(take(chosen, past.events.user))])


def time_scale(past: Training) -> float:
    """Give a window's length, in nanoseconds. Ages and half-lives are multiples of it."""
    times = past.events.time
    return max(float(times[-1] - times[-_window_events(past)]), HOUR)


def _window_events(past: Training) -> int:
    """Count the latest events that it takes to find enough users who like something."""
    total = len(past.events)
    latest = past.events[total - max(int(total * MOST_SHARE), 1) :][::-1]
    rows = np.flatnonzero(latest.like)
    firsts = np.sort(rows[np.unique(latest.user[rows], return_index=True)[1]])
    needed = firsts[ENOUGH_USERS] if len(firsts) > ENOUGH_USERS else len(latest)
    return int(max(needed, total * LEAST_SHARE))


def _pivots(past: Training, count: int) -> list[int]:
    """Give the latest first. If days are short enough, they keep the real pivot's time of day."""
    times, size = past.events.time, _window_events(past)
    pivots = [past.pivot]
    while len(pivots) <= count and (end := past.events.count_before(pivots[-1])) > size:
        pivot = int(times[end - size])
        day = pivot - (pivot - past.pivot) % DAY
        pivot = day if end - past.events.count_before(day) <= 2 * MOST_SHARE * len(times) else pivot
        if 3 * past.events.count_before(pivot) < len(times):
            break
        pivots.append(pivot)
    return pivots[1:]


def held_out(past: Training, count: int) -> Iterator[Context]:
    """Make contexts that ignore the timeline, as the real one does."""
    splits: list[Split] = [RandomSplit(share=0.15, seed=seed) for seed in range(min(count, 2))]
    for split in [LeaveLastOut()] if past.split == "leave_last_out" else splits:
        try:
            context = split.context(past, SplitPoint(name="held-out training events"), past.repeats)
        except InputError:
            return
        yield replace(context, past=replace(context.past, pivot=past.pivot))
