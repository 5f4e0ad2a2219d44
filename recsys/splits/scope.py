"""A study narrows a log that is already read, by its target, its catalogue and its pool."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
from pydantic import BaseModel, Field

from recsys.errors import InputError
from recsys.ingest.tables.values import by_type
from recsys.log import NEW_PERIOD, Log, PoolRule

Catalogue = Literal["seen", "released"]


class Scope(BaseModel, frozen=True):
    """The scope says which types of event can be truth, and which items are listed or new."""

    target: tuple[str, ...] = ()
    catalogue: Catalogue = "seen"
    pool: PoolRule | None = Field(None, exclude_if=lambda pool: pool is None)
    new_period: str = Field(NEW_PERIOD, exclude_if=lambda period: period == NEW_PERIOD)

    def of(self, log: Log) -> Log:
        log = replace(log, pool=self.pool, new_period=self.new_period)
        log = _aimed_at(log, self.target) if self.target else log
        return _with_released(log) if self.catalogue == "released" else log


def _aimed_at(log: Log, target: Sequence[str]) -> Log:
    events = log.events
    wanted = (by_type(dict.fromkeys(target, 1), log.event_types, 0, "target") > 0)[events.type]
    if not np.any(wanted & events.like):
        raise InputError(
            f"target: no event of the type {' or '.join(target)} is a like, so there is nothing "
            "to predict. See source.event_types and like_above."
        )
    return replace(log, events=events.assign(target=wanted))


def _with_released(log: Log) -> Log:
    if log.releases.empty or not log.timed:
        lacking = "the items have no release dates" if log.timed else "the log has no times"
        raise InputError(
            f'catalogue is "released", and {lacking}. Name their column in source.columns, or '
            "remove the option."
        )
    return replace(log, lists_released=True)
