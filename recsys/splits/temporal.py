"""The temporal split trains on all that came before a pivot, and tests on the window after it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field

from recsys.errors import InputError
from recsys.log import HOUR, NEVER, Log
from recsys.periods import NAMED, Length, Moment, Span, instant, name_of
from recsys.splits.context import Context, context_between
from recsys.splits.split import (
    ONE_OR_MANY,
    Choice,
    Plan,
    Split,
    SplitPoint,
    check_likes,
    choose_repeats,
    dated_times,
)
from recsys.surfaces import surface_named
from recsys.surfaces.surface import AT_PIVOT, RequestOptions, Surface, WindowCount
from recsys.text import percent
from recsys.training.catalogue import catalogue_at, present
from recsys.training.pool import pool_at

ENOUGH_USERS = 200
MOST_CONTEXTS = 1000


class Temporal(Split):
    """Train on everything before a date, and test on the window that follows it."""

    kind: Literal["temporal"] = "temporal"
    window: Length | None = None
    """How long each test lasts, such as 1d, 7d or month. Empty: chosen from the log."""
    contexts: int = Field(7, ge=1, le=MOST_CONTEXTS)
    """How many of the latest whole windows to test."""
    pivots: Annotated[list[Moment], ONE_OR_MANY] = Field([], max_length=MOST_CONTEXTS)
    """The dates to test at, such as 2021-07-15, in place of the latest windows."""

    choosing: ClassVar[tuple[str, ...]] = ("window", "contexts", "pivots")

    def plan(
        self, log: Log, repeats: bool | None, now: int, options: RequestOptions = AT_PIVOT
    ) -> Plan:
        times = dated_times(log)
        check_likes(log)
        surface = surface_named(options.surface)
        count, repeats = window_counter(surface, log), surface.has_slates or repeats
        tried = []
        for window in [self.window] if self.window else NAMED.values():
            bounds = self._bounds(Span.parse(window), times, log.timezone, now)
            tried.append(
                _CandidateWindows(window, {pair: count(*pair) for pair in bounds}, repeats)
            )
            if tried[-1].enough:
                break
        best = max(tried, key=lambda windows: (windows.enough, windows.warm_users, windows.users))
        choices = {} if self.window else {"window": best.choice(options)}
        if repeats is None:
            choices["repeats"] = best.repeats_choice
        cuts, notes = self._cuts(best, log, times, options)
        return Plan(
            cuts=cuts,
            repeats=best.repeats,
            window=best.window,
            choices=choices,
            notes=notes + _later_returns(log, cuts),
            warm_share=best.warm_users / best.users,
            positions=surface.has_slates and log.events.has("position"),
        )

    def context(self, log: Log, cut: SplitPoint, repeats: bool) -> Context:
        assert cut.pivot is not None and cut.end is not None
        return context_between(log, cut.name, cut.pivot, cut.end, repeats, cut.options)

    def windows(self, log: Log, now: int) -> dict[str, tuple[int, int]]:
        """Give the bounds of each context that is asked for, even of one that cannot be tested."""
        bounds = self._bounds(Span.parse(str(self.window)), dated_times(log), log.timezone, now)
        return {name_of(pivot, log.timezone): (pivot, end) for pivot, end in bounds}

    def _bounds(self, span: Span, times: np.ndarray, zone: str, now: int) -> list[tuple[int, int]]:
        if self.pivots:
            pivots = sorted({instant(pivot, zone) for pivot in self.pivots})
            return [(pivot, span.shift(pivot, zone)) for pivot in pivots]
        ended = span.number(min(int(times[-1]) + HOUR, now), zone)
        numbers = range(ended - self.contexts, ended)
        periods = [(span.start(number, zone), span.start(number + 1, zone)) for number in numbers]
        return [pair for pair in periods if 3 * np.searchsorted(times, pair[0]) >= len(times)]

    def _cuts(
        self, windows: "_CandidateWindows", log: Log, times: np.ndarray, options: RequestOptions
    ) -> tuple[list[SplitPoint], list[str]]:
        cuts, notes, wording = [], [], surface_named(options.surface).wording
        for (pivot, end), count in windows.counts.items():
            name = name_of(pivot, log.timezone)
            train = log.events[: log.events.count_before(pivot)].standing(pivot)
            if not count.users[windows.repeats]:
                among = "among the items of the pool, " * bool(log.pool)
                notes.append(f"{name} is skipped: {among}{wording.no_request}.")
            elif not train.consumed.any():
                notes.append(f"{name} is skipped: there is nothing before it to learn from.")
            elif len(log.availability) and not catalogue_at(log, train, pivot).any():
                notes.append(f"{name} is skipped: no item of the catalogue is available then.")
            elif log.pool and not catalogue_at(log, train, pivot)[pool_at(log, train, pivot)].any():
                notes.append(f"{name} is skipped: no item of the pool is in the catalogue then.")
            else:
                cuts.append(SplitPoint(name=name, pivot=pivot, end=end, options=options))
                if times[-1] + HOUR < end:
                    notes.append(f"The log ends before the window of {name} does.")
        if not cuts:
            first, last = (name_of(int(time), log.timezone) for time in times[[0, -1]])
            cause = " ".join(notes) or "No whole window follows the first third of its events."
            raise InputError(
                f"There is no context to test in this log, which runs from {first} to {last}. "
                f"{cause} Choose other split.pivots or another split.window."
            )
        return cuts, notes


def window_counter(surface: Surface, log: Log) -> Callable[[int, int], WindowCount]:
    """Give a function that counts who would be tested from a pivot to a window's end."""
    changes = log.events.returns or log.pool
    return partial(_count_alone, surface, log) if changes else surface.counter(log)


def _count_alone(surface: Surface, log: Log, pivot: int, end: int) -> WindowCount:
    """Count one window from its own users' events, with the returns and the pool of its time."""
    events = log.events.known_before(end)
    train = events[: events.count_before(pivot)].standing(pivot)
    theirs = present(events.between(pivot, end).user, len(log.users))[events.user]
    events = events[theirs & (events.returned_at >= pivot)]
    if log.pool:
        events = surface.within(events, pool_at(log, train, pivot))
    if not surface.in_window:
        events = events.net(np.where(events.time < pivot, pivot, end))
    return surface.counter(replace(log, events=events))(pivot, end)


def _later_returns(log: Log, cuts: list[SplitPoint]) -> list[str]:
    """Say how much of what the windows count as sold came back too late for them to know."""
    if log.events.returns is None:
        return []
    counted, kept, valued = 0.0, 0.0, log.events.has("value")
    for cut in cuts:
        events = log.events.between(cut.pivot or 0, cut.end or 0)
        worth = (events.like & events.target & ~events.undated) * (events.value if valued else 1.0)
        counted += (worth * events.share_left(cut.end or 0)).sum()
        kept += (worth * events.share_left(NEVER)).sum()
    later, what = (counted - kept) / (counted or 1), "the value" if valued else "what was liked"
    return [
        f"{percent(later)} of {what} in the test windows was returned after its window had ended. "
        "That still counts, since it was not known then."
    ]


@dataclass(frozen=True)
class _CandidateWindows:
    """One length of window would give these contexts."""

    window: str
    counts: dict[tuple[int, int], WindowCount]
    set_repeats: bool | None

    @property
    def repeats_choice(self) -> Choice:
        repeated = sum(count.repeated_pairs for count in self.counts.values())
        return choose_repeats(repeated, sum(count.liked_pairs for count in self.counts.values()))

    @cached_property
    def repeats(self) -> bool:
        return bool(self.repeats_choice.value) if self.set_repeats is None else self.set_repeats

    @property
    def users(self) -> int:
        return sum(count.users[self.repeats] for count in self.counts.values())

    @property
    def warm_users(self) -> int:
        return sum(count.warm_users[self.repeats] for count in self.counts.values())

    @property
    def enough(self) -> bool:
        return self.warm_users >= ENOUGH_USERS * max(len(self.counts), 1)

    def choice(self, options: RequestOptions) -> Choice:
        warm = surface_named(options.surface).wording.warm_user
        goal = f"averages {ENOUGH_USERS} test users with {warm}"
        most = f"no period {goal}, and this one holds the most ({self.warm_users:,} over all dates)"
        reason = f"the shortest period that {goal}" if self.enough else most
        return Choice(value=self.window, reason=reason)
