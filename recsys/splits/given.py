from typing import Literal

import numpy as np

from recsys.config.options import Location
from recsys.errors import InputError
from recsys.log import Log
from recsys.splits.holdout import Holdout
from recsys.splits.split import Plan
from recsys.surfaces.surface import AT_PIVOT, RequestOptions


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
    """Equal events are neighbours. With no times, a repeat cannot be told from a copy."""
    events = log.events
    twins = np.full(len(events) - 1, log.timed)
    for column in (events.user, events.item, events.time, events.kind, np.nan_to_num(events.score)):
        twins &= column[1:] == column[:-1]
    return events.held_out & (np.r_[False, twins] | np.r_[twins, False])
