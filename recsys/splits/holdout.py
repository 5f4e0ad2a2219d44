"""These splits ignore the timeline. Each only says which events are held out for the test."""

from abc import abstractmethod
from dataclasses import replace
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from recsys.compute.grouping import group
from recsys.compute.hashing import hash_ids
from recsys.compute.sparse import tally
from recsys.config.options import Location, nearest
from recsys.errors import InputError
from recsys.log import Events, Log, no_availability
from recsys.splits.context import Context, build_context
from recsys.splits.fingerprint import hash_events
from recsys.splits.split import (
    ONE_OR_MANY,
    Plan,
    Split,
    SplitPoint,
    check_likes,
    choose_repeats,
    dated_times,
)
from recsys.surfaces import surface_named
from recsys.surfaces.surface import AT_PIVOT, RequestOptions
from recsys.training.catalogue import catalogue_at
from recsys.training.pool import pool_at
from recsys.training.user_history import standing_likes


class Holdout(Split):
    """A holdout split divides the events into training and test, whatever their times.

    It ignores the times of returns too, and divides what is left after all of them.
    """

    @property
    def names(self) -> list[str]:
        return [self.kind]

    @abstractmethod
    def divide(self, log: Log, fold: int) -> tuple[np.ndarray, np.ndarray]:
        """Mark the events that train, and the events that test."""

    def plan(
        self, log: Log, repeats: bool | None, now: int, options: RequestOptions = AT_PIVOT
    ) -> Plan:
        if surface_named(options.surface).in_window:
            raise InputError(
                f"The {self.kind} split ignores the timeline, so it works on the home surface "
                f"only. To test {options.surface}, use the temporal split."
            )
        check_likes(log := _net(log))
        cuts = [
            SplitPoint(name=name, fold=fold, options=options)
            for fold, name in enumerate(self.names)
        ]
        liked, repeated, later = np.array([self._count(log, cut) for cut in cuts]).T
        choice = choose_repeats(int(repeated.sum()), int(liked.sum()))
        choices = {"repeats": choice} if repeats is None else {}
        repeats = bool(choice.value) if repeats is None else repeats
        if not (liked if repeats else liked - repeated).all():
            item = "a new item of the pool" if log.pool else "a new item"
            raise InputError(f"The {self.kind} split leaves no test user: nobody likes {item}.")
        leak = float(later.mean()) if log.timed else None
        notes = [self._warning(leak)]
        if not log.timed and len(log.availability):
            notes.append("The log has no times, so the items' dates of availability are not used.")
        return Plan(cuts=cuts, repeats=repeats, choices=choices, notes=notes)

    def context(self, log: Log, cut: SplitPoint, repeats: bool) -> Context:
        train, test = self._parts(_net(log), cut)
        log = log if log.timed else replace(log, availability=no_availability())
        made = build_context(log, cut.name, train, test, _pivot(train), repeats, None, cut.options)
        return replace(made, past=replace(made.past, split=self.kind))

    def _parts(self, log: Log, cut: SplitPoint) -> tuple[Events, Events]:
        train, test = (log.events[rows] for rows in self.divide(log, cut.fold))
        if not train.consumed.any() or not len(test):
            raise InputError(f"The {self.kind} split leaves no training events or no test events.")
        if log.timed and not catalogue_at(log, train, _pivot(train)).any():
            raise InputError(
                f"The {self.kind} split ranks the items that are available when training ends, and "
                "there are none. Use the temporal split, or a catalogue without those dates."
            )
        return train, test

    def _count(self, log: Log, cut: SplitPoint) -> tuple[int, int, float]:
        """Give the liked test pairs, those in the history, and the share of training that leaks."""
        train, test = self._parts(log, cut)
        shape, consumed = (len(log.users), len(log.items)), train.consumed & train.target
        history = tally(train.user[consumed], train.item[consumed], shape)
        dated = test[~test.undated & pool_at(log, train, _pivot(train))[test.item]]
        likes = dated[standing_likes(dated, *shape)]
        liked = tally(likes.user, likes.item, shape)
        later = np.count_nonzero(train.time > test.time[len(test) // 2]) / len(train)
        return liked.nnz, liked.multiply(history).nnz, later

    def _warning(self, leak: float | None) -> str:
        start = f"The {self.kind} split ignores the timeline"
        if leak is None:
            return f"{start}, so it may leak the future. With no times, nobody can say how much."
        if leak == 0:
            return f"{start}, but no training event is later than the median test event."
        return (
            f"{start}, so it leaks the future: {leak:.1%} of the training events are later than "
            "the median test event."
        )


def _net(log: Log) -> Log:
    return replace(log, events=log.events.net()) if log.events.returns else log


def _pivot(train: Events) -> int:
    return int(train.time[-1]) + 1


class Given(Holdout):
    """Train on the source, and test on another file."""

    kind: Literal["given"] = "given"
    test: Location
    """The test events, written like the source's."""

    @property
    def held_out(self) -> str:
        return self.test

    def divide(self, log: Log, fold: int) -> tuple[np.ndarray, np.ndarray]:
        return ~log.events.held_out, log.events.held_out & ~_also_in_training(log)

    def plan(
        self, log: Log, repeats: bool | None, now: int, options: RequestOptions = AT_PIVOT
    ) -> Plan:
        check_likes(log := _net(log))
        both = int(_also_in_training(log).sum())
        if both and both == log.events.held_out.sum():
            raise InputError(
                "Every test event is also in the source, which is the training data. Take the "
                "test events out of the source."
            )
        plan = super().plan(log, repeats, now, options)
        note = f"{both:,} test events are also in the source, and count as training only."
        return plan.model_copy(update={"notes": [*plan.notes, note]}) if both else plan


def _also_in_training(log: Log) -> np.ndarray:
    """Mark the test events that the source holds too. Equal events are neighbours.

    With no times, a repeat cannot be told from a copy, so none is marked.
    """
    events = log.events
    twins = np.full(len(events) - 1, log.timed)
    for column in (events.user, events.item, events.time, events.kind, np.nan_to_num(events.score)):
        twins &= column[1:] == column[:-1]
    return events.held_out & (np.r_[False, twins] | np.r_[twins, False])


class LeaveLastOut(Holdout):
    """Test on what each user did last. Other users' later events stay in training."""

    kind: Literal["leave_last_out"] = "leave_last_out"

    def divide(self, log: Log, fold: int) -> tuple[np.ndarray, np.ndarray]:
        """Events at one time have no order, so all those at a user's last time are held out."""
        dated_times(log)
        events, limits = log.events, np.iinfo(np.int64)
        usable = events.consumed & ~events.undated
        first, last = np.full(len(log.users), limits.max), np.full(len(log.users), limits.min)
        np.minimum.at(first, events.user[usable], events.time[usable])
        np.maximum.at(last, events.user[usable], events.time[usable])
        held = events.time >= np.where(first < last, last, limits.max)[events.user]
        return ~held, held & usable


ACTIVITY = "activity"


class Sampled(Holdout):
    """Test events are drawn at random, and evenly from every stratum."""

    share: float = Field(0.2, gt=0, lt=1)
    """The share of the events to test on, if there are no folds."""
    folds: int | None = Field(None, ge=2, le=100)
    """Cross-validate: every event is tested in one of this many contexts."""
    seed: int = Field(0, ge=0, lt=2**32)
    """Another seed draws other events."""

    @property
    def names(self) -> list[str]:
        return [f"fold-{fold + 1}" for fold in range(self.folds)] if self.folds else [self.kind]

    def strata(self, log: Log) -> np.ndarray:
        """Give each user the number of their stratum."""
        return np.zeros(len(log.users), np.int32)

    def divide(self, log: Log, fold: int) -> tuple[np.ndarray, np.ndarray]:
        """Shuffle within each stratum, line the strata up, and take events at even steps."""
        events, strata = log.events, self.strata(log)
        users = hash_ids(log.users.user_id) + np.uint64(self.seed)
        draws = hash_events(events, users, hash_ids(log.items.item_id), judged=False)
        shuffled = np.argsort(draws, kind="stable").astype(np.int32)
        _, rows = group(strata[events.user], strata.max() + 1, shuffled[~events.undated[shuffled]])
        test = np.zeros(len(events), np.bool_)
        if self.folds:
            test[rows[fold :: self.folds]] = True
        else:
            count = round(len(rows) * self.share)
            test[rows[(2 * np.arange(count) + 1) * len(rows) // (2 * max(count, 1))]] = True
        return ~test, test


class RandomSplit(Sampled):
    """Test on events drawn at random. This ignores the timeline."""

    kind: Literal["random"] = "random"


class Stratified(Sampled):
    """Draw test events at random, so that both parts hold the same mix of users."""

    kind: Literal["stratified"] = "stratified"
    by: Annotated[list[str], ONE_OR_MANY] = Field([ACTIVITY], min_length=1, max_length=20)
    """Columns of the users table, or `activity`, which divides each user's own events."""

    def strata(self, log: Log) -> np.ndarray:
        activity = np.bincount(log.events.user, minlength=len(log.users))
        users = log.users.assign(**({} if ACTIVITY in log.users else {ACTIVITY: activity}))
        for column in self.by:
            if column not in users:
                cure = nearest(column, [*users.columns[1:]])
                raise InputError(f'split.by: the users have no column "{column}". {cure}')
        keys = [*self.by, "user_id"] if ACTIVITY in self.by else self.by
        return users.groupby(list(dict.fromkeys(keys)), dropna=False).ngroup().to_numpy(np.int32)
