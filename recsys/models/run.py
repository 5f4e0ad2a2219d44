"""Fit a model on a context, rank for its requests, and time both."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from recsys.compute.kernel import timed
from recsys.compute.threads import one_blas_thread
from recsys.errors import InputError, ModelError
from recsys.models.leakage import refuse_leakage
from recsys.models.model import Model
from recsys.models.rating import Predictor, predictions
from recsys.ranking.layouts import Layouts
from recsys.ranking.lists import Lists
from recsys.ranking.scorer import AskAgainError, Scorer
from recsys.ranking.selector import Selector
from recsys.splits.context import Context
from recsys.surfaces.requests import Requests
from recsys.training.timeline import changes

FEWEST_REQUESTS, MOST_REQUESTS, REQUEST_BUDGET_SECONDS = 20, 100, 0.05


@dataclass(frozen=True, eq=False)
class Ranked:
    lists: Lists
    scorer: Scorer
    reranked: Scorer
    seconds: dict[str, float]


@dataclass(frozen=True, eq=False)
class Recommended:
    lists: Lists
    seconds: dict[str, float]
    """By the name of the metric."""
    notes: list[str]
    diagnostics: dict[str, Any]
    ratings: pd.DataFrame | None
    """The predictions of a model that predicts scores."""
    peak_memory: int | None


@contextmanager
def ranking(
    model: Model, selector: Selector, requests: Requests, truth: csr_array | None = None
) -> Iterator[Ranked]:
    """Fit, re-rank and rank. The scorers can be asked more until the block ends.

    A fault inside is this model's failure, unless it is the input's or the disk's.
    """
    past = selector.past
    try:
        scorer, fit = timed(lambda: model.fit(past))
        with closing(scorer):
            fit = max(fit - scorer.overhead, 0.0)
            reranked = model.rerank.around(scorer, selector)
            every_list = partial(selector.lists, reranked, requests, truth)
            try:
                lists, rank = _own_time(scorer, every_list)
            except AskAgainError:
                lists, rank = _own_time(scorer, every_list)
            scorer.finish()
            yield Ranked(lists, scorer, reranked, {"fit_seconds": fit, "recommend_seconds": rank})
    except (InputError, OSError):
        raise
    except Exception as error:
        cause = error if isinstance(error, ModelError) else f"{type(error).__name__}: {error}"
        raise ModelError(f'Model "{model.title}" failed at {past.name}: {cause}') from error


def recommend(model: Model, context: Context, layouts: Layouts) -> Recommended:
    past = context.past
    selector = Selector(past, layouts.top, layouts.page(past))
    past.liked.matrix  # noqa: B018  (shared by the models, so the first one is not charged for it)
    with ranking(model, selector, context.requests, context.truth) as ranked:
        if (unknown := ranked.scorer.unknown_items()) is not None:
            refuse_leakage(context, unknown)
        requests = _request_seconds(selector, ranked, context.requests)
    scorer, lists = ranked.scorer, ranked.lists
    ratings = predictions(scorer, context) if isinstance(scorer, Predictor) else None
    seconds = ranked.seconds | requests if scorer.seconds is None else dict(scorer.seconds)
    remarks = scorer.remarks(context.users, lists.top)
    notes = [f'Model "{model.title}": {note}' for note in scorer.notes]
    if context.surface.in_window and model.personalised and not scorer.reacts:
        notes.append(
            f'Model "{model.title}" cannot react to a request: it gives its user\'s list at the '
            "pivot, less what is hidden."
        )
    notes += [f'Model "{model.title}" at {context.name}: {remark}' for remark in remarks]
    return Recommended(lists, seconds, notes, dict(scorer.diagnostics), ratings, scorer.peak_memory)


def _request_seconds(selector: Selector, ranked: Ranked, requests: Requests) -> dict[str, float]:
    """Time single requests, in a seeded order, until the sample or its budget is used.

    Each is its user's last, so that a model is never asked about an earlier one again.
    """
    lasts = np.flatnonzero(changes(requests.user[::-1])[::-1])
    times: list[float] = []
    with one_blas_thread():
        for number in np.random.default_rng(0).permutation(lasts)[:MOST_REQUESTS, None]:
            one = partial(selector.list_of_one, ranked.reranked, requests[number])
            times.append(_own_time(ranked.scorer, one)[1])
            if len(times) >= FEWEST_REQUESTS and sum(times) > REQUEST_BUDGET_SECONDS:
                break
    median, high = np.percentile(times, [50, 95])
    return {"request_p50_seconds": float(median), "request_p95_seconds": float(high)}


def _own_time(scorer: Scorer, work: Callable[[], Lists]) -> tuple[Lists, float]:
    before = scorer.overhead
    lists, seconds = timed(work)
    return lists, max(seconds - (scorer.overhead - before), 0.0)
