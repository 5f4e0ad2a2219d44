"""A runner fits any model and its members, makes the lists, checks them and reports the times."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from recsys.compute.kernel import timed
from recsys.compute.threads import one_blas_thread
from recsys.errors import InputError, ModelError
from recsys.models.leakage import refuse_leakage
from recsys.models.model import CombinedModel, Model
from recsys.models.rating import RatingPredictor, predictions
from recsys.ranking.lists import Layouts, Lists
from recsys.ranking.scorer import Scorer
from recsys.ranking.selector import Selector
from recsys.splits.context import Context
from recsys.surfaces.requests import Requests
from recsys.training.timeline import changes

Result = TypeVar("Result")
FEWEST_REQUESTS, MOST_REQUESTS, REQUEST_BUDGET_SECONDS = 20, 100, 0.05


class AskAgainError(Exception):
    """A scorer takes back all its scores so far, and will answer in another way."""


class ExternalScorer:
    """A runner needs this from a scorer whose answers come from a user's class or from a file.

    The runner finds such a scorer when it is fitted, so a scorer that holds one passes nothing on.
    """

    concurrent: bool = True
    """If this is false, `scores` is called from the thread that fitted it, one block at a time."""
    isolated_batch_size: int | None = None
    """A batch then has at most this many requests, and at most one of each user."""
    overhead: float = 0.0
    """These seconds have gone on starting a process, on messages and on checks. None is timed."""
    seconds: Mapping[str, float] | None = None
    """Lists that were made elsewhere come with the times that are known, by metric."""
    peak_memory: int | None = None
    """Its process held at most this many bytes. The figure is known once it is closed."""

    def restart(self) -> None:
        """Forget the requests so far, because all of them will be asked again."""

    def verify(self) -> None:
        """Raise a `ModelError`, once every request has its list, if the lists cannot be trusted."""

    def close(self) -> None:
        """End its process. This is called whatever has happened."""

    def unknown_items(self) -> pd.DataFrame | None:
        """Give the `user` and `item_id` of what it offered from outside `past.items`, best first.

        Lists for products have a `given_item_id` in place of the `user`.
        """
        return None

    def remarks(self, users: np.ndarray, top: np.ndarray) -> list[str]:
        """Say how the top lists that these users got differ from the lists that it gave."""
        return []


@dataclass(frozen=True, eq=False)
class ModelOutput:
    """One model's lists in one context come with all that the run reports about them."""

    lists: Lists
    seconds: dict[str, float]
    """Each time is under the name of its metric."""
    notes: list[str]
    diagnostics: dict[str, Any]
    ratings: pd.DataFrame | None
    """A model that predicts scores has a row here for each scored event of the window."""
    peak_memory: int | None
    """The processes of a user's models held at most this many bytes, added up."""


class Runner(ExitStack):
    """A runner serves one model in one context, and closes every process when its block ends."""

    def __init__(self, selector: Selector) -> None:
        super().__init__()
        self._selector, self._fit_seconds = selector, 0.0
        self.fits: list[tuple[Model, Scorer]] = []
        """Each member and then the model itself is here once, with its scorer before re-ranking."""
        self.external: list[ExternalScorer] = []

    def run(self, model: Model, requests: Requests, truth: csr_array | None) -> None:
        """Fit the model, which sets `scorer`, and make and verify its `lists`."""
        self.scorer = self._fit(model)
        self._reranked = model.rerank.around(self.scorer, self._selector)
        self.concurrent = all(one.concurrent for one in self.external)
        self.lists, self._list_seconds = self._rank(requests, truth)
        for one in self.external:
            one.verify()

    def seconds(self, requests: Requests) -> dict[str, float]:
        """Time some of the requests singly, and give every time to report, by its metric.

        Lists that were made elsewhere have their own times, which a combined model adds to its
        own. A time that is unknown for a member is unknown for the whole.
        """
        measured = {"fit_seconds": self._fit_seconds, "recommend_seconds": self._list_seconds}
        measured |= self._request_seconds(requests)
        parts = [one.seconds for one in self.external if one.seconds is not None]
        if len(self.fits) > len(parts):
            parts.append(measured)
        known = [name for name in parts[0] if all(name in part for part in parts)]
        return {name: sum(part[name] for part in parts) for name in known}

    def _fit(self, model: Model) -> Scorer:
        """Fit the model's members and then the model, unless that has been done."""
        for fitted, scorer in self.fits:
            # Labels are compared first, as a model may hold a user's object with its own `==`.
            if fitted.title == model.title and fitted == model:
                return scorer
        past = self._selector.past
        if isinstance(model, CombinedModel):
            members = {
                member.title: member.rerank.around(self._fit(member), self._selector)
                for member in model.members
            }
            scorer, seconds = self._timed(lambda: model.combine(past, members))
        else:
            scorer, seconds = timed(lambda: model.fit(past))
            if isinstance(scorer, ExternalScorer):
                self.callback(scorer.close)
                self.external.append(scorer)
                seconds = max(seconds - scorer.overhead, 0.0)
        self.fits.append((model, scorer))
        self._fit_seconds += seconds
        return scorer

    def _rank(self, requests: Requests, truth: csr_array | None) -> tuple[Lists, float]:
        """Make the lists of all requests, and give the seconds of the last attempt."""
        isolated_batch_size = min(
            (one.isolated_batch_size for one in self.external if one.isolated_batch_size),
            default=None,
        )
        make = partial(self._selector.lists, self._reranked, requests, truth)
        try:
            return self._timed(lambda: make(self.concurrent, isolated_batch_size))
        except AskAgainError:
            for one in self.external:
                one.restart()
            return self._rank(requests, truth)

    def _request_seconds(self, requests: Requests) -> dict[str, float]:
        """Time single requests, in a seeded order, until the sample or its budget is used.

        Each is its user's last, so that a model is never asked about an earlier one again.
        """
        lasts = np.flatnonzero(changes(requests.user[::-1])[::-1])
        times: list[float] = []
        with one_blas_thread():
            for number in np.random.default_rng(0).permutation(lasts)[:MOST_REQUESTS, None]:
                one = partial(self._selector.list_of_one, self._reranked, requests[number])
                times.append(self._timed(one)[1])
                if len(times) >= FEWEST_REQUESTS and sum(times) > REQUEST_BUDGET_SECONDS:
                    break
        median, high = np.percentile(times, [50, 95])
        return {"request_p50_seconds": float(median), "request_p95_seconds": float(high)}

    def _timed(self, work: Callable[[], Result]) -> tuple[Result, float]:
        """Give the work's result, and its seconds without the overhead of external scorers."""
        before = sum(one.overhead for one in self.external)
        result, seconds = timed(work)
        return result, max(seconds - (sum(one.overhead for one in self.external) - before), 0.0)


@contextmanager
def ranking(
    model: Model, selector: Selector, requests: Requests, truth: csr_array | None = None
) -> Iterator[Runner]:
    """Fit, re-rank and rank. The runner's scorer can be asked more until the block ends.

    A fault inside is this model's failure, unless it is the input's or the disk's.
    """
    past = selector.past
    try:
        with Runner(selector) as runner:
            runner.run(model, requests, truth)
            yield runner
    except (InputError, OSError):
        raise
    except Exception as error:
        cause = error if isinstance(error, ModelError) else f"{type(error).__name__}: {error}"
        raise ModelError(f'Model "{model.title}" failed at {past.name}: {cause}') from error


def recommend(model: Model, context: Context, layouts: Layouts) -> ModelOutput:
    """Run a model on a context's requests, and refuse it if it knows the future."""
    past = context.past
    selector = Selector(past, layouts.top, layouts.page(past))
    past.liked.matrix  # noqa: B018  (shared by the models, so the first one is not charged for it)
    with ranking(model, selector, context.requests, context.truth) as runner:
        for one in runner.external:
            if (unknown := one.unknown_items()) is not None:
                refuse_leakage(context, unknown)
        seconds = runner.seconds(context.requests)
    scorer, lists = runner.scorer, runner.lists
    ratings = predictions(scorer, context) if isinstance(scorer, RatingPredictor) else None
    remarks = scorer.remarks(context.users, lists.top) if isinstance(scorer, ExternalScorer) else []
    notes = [note for fit in runner.fits for note in _notes(*fit, context)]
    notes += [f'Model "{model.title}" at {context.name}: {remark}' for remark in remarks]
    memory = sum(one.peak_memory or 0 for one in runner.external) or None
    return ModelOutput(lists, seconds, notes, dict(scorer.diagnostics), ratings, memory)


def _notes(model: Model, scorer: Scorer, context: Context) -> Iterator[str]:
    yield from (f'Model "{model.title}": {note}' for note in scorer.notes)
    if context.surface.in_window and model.personalised and not scorer.reacts:
        yield (
            f'Model "{model.title}" cannot react to a request: it gives its user\'s list at the '
            "pivot, less what is hidden."
        )
