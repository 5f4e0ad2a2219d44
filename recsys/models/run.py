"""These functions run any model: they fit it, make its lists, check them and report its times."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from recsys.compute.threads import one_blas_thread
from recsys.errors import InputError, ModelError
from recsys.models.leakage import refuse_leakage
from recsys.models.model import Model
from recsys.models.rating import RatingPredictor, predictions
from recsys.models.runner import Fit, Runner, Supervised
from recsys.ranking.layouts import Layouts
from recsys.ranking.lists import Lists
from recsys.ranking.scorer import Scorer
from recsys.ranking.selector import Selector
from recsys.splits.context import Context
from recsys.surfaces.requests import Requests
from recsys.training.timeline import changes

FEWEST_REQUESTS, MOST_REQUESTS, REQUEST_BUDGET_SECONDS = 20, 100, 0.05


@dataclass(frozen=True, eq=False)
class Ranked:
    """A model has made its lists, and its scorers can still be asked."""

    lists: Lists
    scorer: Scorer
    reranked: Scorer
    seconds: float
    """Making the lists took this long."""
    runner: Runner


@dataclass(frozen=True, eq=False)
class Recommended:
    """One model's lists in one context come with all that the run reports about them."""

    lists: Lists
    seconds: dict[str, float]
    """Each time is under the name of its metric."""
    notes: list[str]
    diagnostics: dict[str, Any]
    ratings: pd.DataFrame | None
    """A model that predicts scores has a row here for each scored event of the window."""
    peak_memory: int | None


@contextmanager
def ranking(
    model: Model,
    selector: Selector,
    requests: Requests,
    truth: csr_array | None = None,
    shared: list[Fit] | None = None,
) -> Iterator[Ranked]:
    """Fit, re-rank and rank. The scorers can be asked more until the block ends.

    A fault inside is this model's failure, unless it is the input's or the disk's.
    """
    past = selector.past
    try:
        with Runner(selector, shared) as runner:
            scorer, reranked = runner.fit(model), runner.reranked(model)
            lists, seconds = runner.lists(reranked, requests, truth)
            yield Ranked(lists, scorer, reranked, seconds, runner)
    except (InputError, OSError):
        raise
    except Exception as error:
        cause = error if isinstance(error, ModelError) else f"{type(error).__name__}: {error}"
        raise ModelError(f'Model "{model.title}" failed at {past.name}: {cause}') from error


def recommend(
    model: Model, context: Context, layouts: Layouts, shared: list[Fit] | None = None
) -> Recommended:
    """Run a model on a context's requests. `Runner` explains `shared`."""
    past = context.past
    selector = Selector(past, layouts.top, layouts.page(past))
    past.liked.matrix  # noqa: B018  (shared by the models, so the first one is not charged for it)
    with ranking(model, selector, context.requests, context.truth, shared) as ranked:
        scorer, lists, runner = ranked.scorer, ranked.lists, ranked.runner
        for one in runner.supervised:
            if (unknown := one.unknown_items()) is not None:
                refuse_leakage(context, unknown)
        requests = _request_seconds(selector, ranked, context.requests)
    ratings = predictions(scorer, context) if isinstance(scorer, RatingPredictor) else None
    seconds = runner.reported({"recommend_seconds": ranked.seconds} | requests)
    remarks = scorer.remarks(context.users, lists.top) if isinstance(scorer, Supervised) else []
    notes = [f'Model "{model.title}": {note}' for note in scorer.notes]
    if context.surface.in_window and model.personalised and not scorer.reacts:
        notes.append(
            f'Model "{model.title}" cannot react to a request: it gives its user\'s list at the '
            "pivot, less what is hidden."
        )
    notes += [f'Model "{model.title}" at {context.name}: {remark}' for remark in remarks]
    return Recommended(lists, seconds, notes, dict(scorer.diagnostics), ratings, runner.peak_memory)


def _request_seconds(selector: Selector, ranked: Ranked, requests: Requests) -> dict[str, float]:
    """Time single requests, in a seeded order, until the sample or its budget is used.

    Each is its user's last, so that a model is never asked about an earlier one again.
    """
    lasts = np.flatnonzero(changes(requests.user[::-1])[::-1])
    times: list[float] = []
    with one_blas_thread():
        for number in np.random.default_rng(0).permutation(lasts)[:MOST_REQUESTS, None]:
            one = partial(selector.list_of_one, ranked.reranked, requests[number])
            times.append(ranked.runner.timed(one)[1])
            if len(times) >= FEWEST_REQUESTS and sum(times) > REQUEST_BUDGET_SECONDS:
                break
    median, high = np.percentile(times, [50, 95])
    return {"request_p50_seconds": float(median), "request_p95_seconds": float(high)}
