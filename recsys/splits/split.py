"""Every way of splitting a log first makes a plan, and then a context for each of its points."""

from abc import abstractmethod
from datetime import date
from typing import ClassVar

import numpy as np
from pydantic import AliasChoices, BaseModel, BeforeValidator, Field

from recsys.config.options import Options
from recsys.errors import InputError
from recsys.log import Log
from recsys.splits.context import Context
from recsys.surfaces import DEFAULT_SURFACE, SurfaceName
from recsys.surfaces.surface import AT_PIVOT, RequestOptions

ONE_OR_MANY = BeforeValidator(lambda given: [given] if isinstance(given, str | date) else given)


class SplitPoint(BaseModel, frozen=True):
    """A split point says which context to make. It is small, so tasks pass it in place of one."""

    name: str
    pivot: int | None = None
    end: int | None = None
    """The window ends at this time. It is None if the context can see the whole log."""
    fold: int = 0
    options: RequestOptions = Field(AT_PIVOT, validation_alias=AliasChoices("options", "asking"))
    """These say which requests the context makes. Earlier runs stored them as `asking`."""


class Choice(BaseModel, frozen=True):
    """The data decided this setting, for this reason."""

    value: str | bool | float
    reason: str

    def __str__(self) -> str:
        return f"{str(self.value).lower().removesuffix('.0')}: {self.reason}"


class Plan(BaseModel, frozen=True):
    """A plan lists the contexts to make, with the settings that the data decided."""

    cuts: list[SplitPoint]
    """The log is cut at each of these points, to make one context."""
    repeats: bool
    window: str | None = None
    choices: dict[str, Choice] = {}
    notes: list[str] = []
    warm_share: float = 1
    """This share of the test users have a history."""
    positions: bool = False
    """The requests are slates, and the log has the positions of their items."""

    @property
    def surface(self) -> SurfaceName:
        return self.cuts[0].options.surface if self.cuts else DEFAULT_SURFACE


class Split(Options):
    """A split cuts a log into contexts."""

    kind: str

    choosing: ClassVar[tuple[str, ...]] = ()
    """These options choose the contexts, and change nothing inside one."""

    @property
    def held_out(self) -> str | None:
        """This file of test events is read with the source."""
        return None

    @abstractmethod
    def plan(
        self, log: Log, repeats: bool | None, now: int, options: RequestOptions = AT_PIVOT
    ) -> Plan:
        """Choose the contexts, and whatever the study leaves open."""

    @abstractmethod
    def context(self, log: Log, cut: SplitPoint, repeats: bool) -> Context: ...


REPEAT_SHARE = 0.2


def choose_repeats(repeated: int, liked: int) -> Choice:
    share = repeated / max(liked, 1)
    reason = f"{share:.0%} of the test likes are of items already in the user's history"
    return Choice(value=share > REPEAT_SHARE, reason=f"{reason} (true above {REPEAT_SHARE:.0%})")


def check_likes(log: Log) -> None:
    events = log.events
    if not len(events):
        raise InputError("Every purchase of this log was returned, so there is nothing to predict.")
    if not events.like.any():
        scored = not np.isnan(events.score).all()
        cause = (
            f"its highest score is {np.nanmax(events.score):g}. Set like_above below that"
            if scored
            else "it holds only bookmarks. See source.event_types"
        )
        raise InputError(f"Nothing in this log is a like, so there is nothing to predict: {cause}.")


def dated_times(log: Log) -> np.ndarray:
    undated = log.events.undated
    if not log.timed or undated.all():
        raise InputError(
            "This log has no times, so it cannot be split by time. Name its time column in "
            "source.columns.timestamp, or set split.kind to random, stratified or given."
        )
    return log.events.time[~undated] if undated.any() else log.events.time
