"""These splits ignore the timeline. Each only says which events are held out for the test."""

from abc import abstractmethod
from dataclasses import replace

import numpy as np

from recsys.compute.sparse import tally
from recsys.errors import InputError
from recsys.log import Events, Log, no_availability
from recsys.splits.context import Context, build_context
from recsys.splits.split import Plan, Split, SplitPoint, check_likes, choose_repeats
from recsys.surfaces import surface_named
from recsys.surfaces.surface import AT_PIVOT, RequestOptions
from recsys.training.catalogue import catalogue_at
from recsys.training.pairs import standing_likes


class Holdout(Split):
    """A holdout split divides the events into training and test, whatever their times."""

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
        check_likes(log)
        cuts = [
            SplitPoint(name=name, fold=fold, options=options)
            for fold, name in enumerate(self.names)
        ]
        liked, repeated, later = np.array([self._count(log, cut) for cut in cuts]).T
        choice = choose_repeats(int(repeated.sum()), int(liked.sum()))
        choices = {"repeats": choice} if repeats is None else {}
        repeats = bool(choice.value) if repeats is None else repeats
        if not (liked if repeats else liked - repeated).all():
            raise InputError(f"The {self.kind} split leaves no test user: nobody likes a new item.")
        leak = float(later.mean()) if log.timed else None
        notes = [self._warning(leak)]
        if not log.timed and len(log.availability):
            notes.append("The log has no times, so the items' dates of availability are not used.")
        return Plan(cuts=cuts, repeats=repeats, choices=choices, notes=notes)

    def context(self, log: Log, cut: SplitPoint, repeats: bool) -> Context:
        train, test = self._parts(log, cut)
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
        """Liked test pairs, those of them in the history, and the share of training that leaks."""
        train, test = self._parts(log, cut)
        shape, consumed = (len(log.users), len(log.items)), train.consumed & train.target
        history = tally(train.user[consumed], train.item[consumed], shape)
        dated = test[~test.undated]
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


def _pivot(train: Events) -> int:
    return int(train.time[-1]) + 1
