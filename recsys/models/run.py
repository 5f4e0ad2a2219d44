"""Fit a model on a context, rank for its test users, and time both."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import pandas as pd
from numba.core.event import install_timer

from recsys.errors import InputError, ModelError
from recsys.models.model import Model
from recsys.models.rating import Predictor, predictions
from recsys.serving.layouts import Layouts
from recsys.serving.lists import Lists
from recsys.serving.ranker import Ranker
from recsys.splits.context import Context

Result = TypeVar("Result")


@dataclass(frozen=True, eq=False)
class Recommended:
    lists: Lists
    seconds: dict[str, float]
    """By the name of the metric."""
    notes: list[str]
    diagnostics: dict[str, Any]
    ratings: pd.DataFrame | None
    """The predictions of a model that predicts scores."""


def recommend(model: Model, context: Context, layouts: Layouts) -> Recommended:
    past = context.past
    ranker, truth = Ranker(past, layouts.top, layouts.page(past)), context.truth
    past.liked.matrix  # noqa: B018  (shared by the models, so the first one is not charged for it)
    try:
        scorer, fit = _timed(lambda: model.fit(past))
        lists, ranking = _timed(lambda: ranker.lists(scorer, context.users, truth))
    except (InputError, OSError):
        raise
    except Exception as error:
        cause = error if isinstance(error, ModelError) else f"{type(error).__name__}: {error}"
        raise ModelError(f'Model "{model.title}" failed at {context.name}: {cause}') from error
    ratings = predictions(scorer, context) if isinstance(scorer, Predictor) else None
    seconds = {"fit_seconds": fit, "recommend_seconds": ranking}
    return Recommended(lists, seconds, [*scorer.notes], getattr(scorer, "diagnostics", {}), ratings)


def _timed(work: Callable[[], Result]) -> tuple[Result, float]:
    """The result and its seconds, less any spent on compiling or loading kernels."""
    compiling: list[float] = []
    with install_timer("numba:compiler_lock", compiling.append):
        start = time.perf_counter()
        result = work()
        seconds = time.perf_counter() - start
    return result, max(seconds - sum(compiling), 0.0)
