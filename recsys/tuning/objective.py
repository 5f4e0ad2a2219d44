"""A trial is judged on validation windows, which are cut from the training events."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from recsys.errors import ModelError
from recsys.metrics.own import OwnMetric
from recsys.metrics.rating import rmse
from recsys.metrics.reference import MissingInputError, Reference
from recsys.metrics.registry import Metric, metric_named
from recsys.metrics.shown import Shown
from recsys.models.combined.members import MemberLists, depths_needed, models_in, with_members
from recsys.models.model import Model
from recsys.models.python import loaded
from recsys.models.ranker.validation_windows import held_out
from recsys.models.rating import RatingModel
from recsys.models.run import recommend
from recsys.periods import Span, name_of
from recsys.ranking.lists import Layouts
from recsys.splits.context import Context, context_between
from recsys.surfaces.surface import RequestOptions
from recsys.training.data import Training

WINDOWS, WINDOWS_SEARCHED = 3, 30
KeptMembers = dict[str, tuple[dict[str, MemberLists], loaded.Loaded]]
"""The trials of a search share each window's lists of the members, and what those loaded."""


@dataclass(frozen=True)
class Objective:
    """The objective is the metric, the layouts and the window by which a trial is scored."""

    metric: str
    layouts: Layouts
    window: str | None
    """The study's windows have this length. It is None if the split has no timeline."""
    own: OwnMetric | None = None
    """This declares the metric, if the metric is the study's own."""

    def depends_on(self) -> list[Path]:
        return self.own.depends_on() if self.own else []

    def identity(self) -> dict[str, Any]:
        """Values that were tuned for one objective are kept for another only if this is equal."""
        own = {"own": [self.own, self.own.version()]} if self.own else {}
        return {"metric": self.metric, "layouts": self.layouts, "window": self.window} | own

    def metric_for(self, model: Model) -> Metric:
        name = rmse.__name__ if isinstance(models_in(model)[-1], RatingModel) else self.metric
        return metric_named(name, [self.own] if self.own else [])

    def score(
        self, model: Model, past: Training, kept: KeptMembers | None = None
    ) -> tuple[float, list[str]]:
        """Give the metric, pooled over the contexts as a run does it, and the contexts' names."""
        kept = {} if kept is None else kept
        parts = {one.name: self._values(model, one, kept) for one in self._contexts(past)}
        if not parts:
            raise ModelError(
                "the training events hold no window with a test user to tune on. "
                "Start at a later pivot, or remove `tune`."
            )
        values, metric = pd.Series(np.concatenate([*parts.values()])), self.metric_for(model)
        if values.isna().all():
            raise ModelError(f"nobody has a value of {metric.name} in the windows to tune on.")
        pooled = metric(values) if metric.name == rmse.__name__ else values.mean()
        return float(pooled), sorted(parts)

    def _contexts(self, past: Training) -> Iterator[Context]:
        cut = held_out(past, 1) if self.window is None else _windows(past, Span.parse(self.window))
        return islice((one for one in cut if len(one.users) and one.past.listable.any()), WINDOWS)

    def _members(self, model: Model, context: Context, kept: KeptMembers) -> dict[str, MemberLists]:
        """Give the members' lists, which only the first trial has to make."""
        if context.name not in kept:
            lists, depths = dict[str, MemberLists](), depths_needed(models_in(model))
            with loaded.recording() as modules:
                for member in (members := models_in(model)[:-1]):
                    whole = with_members(member, members, getattr(model, "segments", None))
                    made = recommend(whole, context, self.layouts, lists, depths[member.title])
                    lists[member.title] = made.for_others
            kept[context.name] = lists, modules
        lists, modules = kept[context.name]
        loaded.record(modules)  # Each trial's stage must be stale once a member's code has changed.
        return lists

    def _values(self, model: Model, context: Context, kept: KeptMembers) -> np.ndarray:
        """Give each user's value of the metric, or each predicted score's error."""
        result = recommend(model, context, self.layouts, self._members(model, context, kept))
        if result.ratings is not None:
            return (result.ratings.predicted - result.ratings.rating).to_numpy()
        try:
            shown = Shown(
                Reference.of(context), result.lists.top, self.layouts.top, auc=result.lists.auc
            )
            return np.asarray(self.metric_for(model)(shown))
        except MissingInputError as reason:
            raise ModelError(f"{self.metric} cannot be computed: {reason}.") from None


def _windows(past: Training, span: Span) -> Iterator[Context]:
    """Make windows back from the pivot, passing over those in which nothing was liked."""
    past, end = past.gross or past, past.pivot
    for _ in range(WINDOWS_SEARCHED):
        pivot = span.shift(end, past.timezone, -1)
        if past.events.count_before(pivot) and past.events.between(pivot, end).like.any():
            name, options = name_of(pivot, past.timezone), RequestOptions(surface=past.surface)
            yield context_between(past, name, pivot, end, past.repeats, options)
        end = pivot
