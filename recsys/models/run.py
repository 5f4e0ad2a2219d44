"""A runner fits any model and its members, makes the lists, checks them and reports the times."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from recsys.compute.kernel import timed
from recsys.compute.sparse import from_lists
from recsys.compute.threads import one_blas_thread
from recsys.errors import InputError, ModelError
from recsys.models.combined.blend import Blend, RankFusion
from recsys.models.combined.members import Cost, MemberLists, depths_needed, models_in
from recsys.models.combined.switch import Switch
from recsys.models.leakage import refuse_leakage
from recsys.models.model import Model
from recsys.models.rating import RatingPredictor, predictions
from recsys.ranking.lists import Layouts, Lists
from recsys.ranking.scorer import Scorer
from recsys.ranking.selector import Selector
from recsys.ranking.slates import whole_slates
from recsys.splits.context import Context
from recsys.surfaces.requests import Requests
from recsys.training.timeline import changes

Result = TypeVar("Result")
FEWEST_REQUESTS, MOST_REQUESTS, REQUEST_BUDGET_SECONDS = 20, 100, 0.05


class AskAgainError(Exception):
    """A scorer takes back all its scores so far, and will answer in another way."""


class ExternalScorer:
    """A runner needs this from a scorer whose answers come from a user's class or from a file."""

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
    for_others: MemberLists
    """A model that has this one as a member needs these, and not another fit."""
    notes: list[str]
    diagnostics: dict[str, Any]
    ratings: pd.DataFrame | None
    """A model that predicts scores has a row here for each scored event of the window."""

    @property
    def seconds(self) -> dict[str, float]:
        """Each time is under the name of its metric, and includes the members'."""
        return Cost.total(self.for_others.costs.values()).seconds

    @property
    def peak_memory(self) -> int | None:
        return Cost.total(self.for_others.costs.values()).peak_memory


class _Fit:
    """One model is fitted here, and ranks some requests. Its members are not its concern."""

    def __init__(
        self, model: Model, fit: Callable[[], Scorer], selector: Selector, requests: Requests
    ) -> None:
        self.model, self._selector, self._requests = model, selector, requests
        self.scorer, seconds = timed(fit)
        self.external = self.scorer if isinstance(self.scorer, ExternalScorer) else ExternalScorer()
        seconds += self.scorer.reused_seconds
        self._seconds = {"fit_seconds": max(seconds - self.external.overhead, 0.0)}

    def rank(self, truth: csr_array | None, depth: int) -> Lists:
        """Make and verify the lists, with at least `depth` places. Time the last attempt."""
        self._reranked = self.model.rerank.around(self.scorer, self._selector)
        slates = self._requests.slates
        room = depth if slates is None else max(depth, int(np.diff(slates.indptr).max()))
        make = partial(self._selector.deepened(room).lists, self._reranked, self._requests, truth)
        how = self.external.concurrent, self.external.isolated_batch_size
        try:
            self._lists, self._seconds["recommend_seconds"] = self._timed(lambda: make(*how))
        except AskAgainError:
            self.external.restart()
            return self.rank(truth, depth)
        self.external.verify()
        if slates is not None and truth is not None:
            whole = whole_slates(self._lists, self._requests, truth, self.model.by_position)
            self._lists = whole.first(max(self._selector.k, depth))
        return self._lists

    def reasons(self, numbers: np.ndarray, items: np.ndarray) -> np.ndarray:
        batch, past, scorer = self._requests[numbers], self._selector.past, self.scorer
        if isinstance(scorer, RankFusion):
            return scorer.reasons(past, numbers, items)
        if batch.candidates is not None and isinstance(scorer, ExternalScorer):
            return np.full(items.shape, scorer.reason, object)  # It may score nothing else.
        scorer = scorer if batch.known is past else scorer.for_requests(batch.known)
        return scorer.reasons(past, batch.rows, items)

    def seconds(self) -> dict[str, float]:
        """Give every time to report, by its metric. Lists made elsewhere have their own."""
        if self.external.seconds is not None:
            return dict(self.external.seconds)
        return self._seconds | self._request_seconds()

    def notes(self, context: Context) -> Iterator[str]:
        model = f'Model "{self.model.title}"'
        yield from (f"{model}: {note}" for note in self.scorer.notes)
        if context.surface.in_window and self.model.personalised and not self.scorer.reacts:
            yield (
                f"{model} cannot react to a request: it gives its user's list at the pivot, less "
                "what is hidden."
            )
        if not self._requests.ranked:
            remarks = self.external.remarks(context.users, self._lists.top[:, : self._selector.k])
            yield from (f"{model} at {context.name}: {remark}" for remark in remarks)
        elif (first := self.model.first_stage) and (tied := self._lists.fallback.mean()) > 0.5:
            yield (
                f"{model} at {context.name}: it gave all the candidates the same score for "
                f'{tied:.0%} of the requests, which keep the order of "{first.source}".'
            )

    def _request_seconds(self) -> dict[str, float]:
        """Time single requests, in a seeded order, until the sample or its budget is used.

        Each is its user's last, so that a model is never asked about an earlier one again.
        """
        lasts = np.flatnonzero(changes(self._requests.user[::-1])[::-1])
        times: list[float] = []
        with one_blas_thread():
            for number in np.random.default_rng(0).permutation(lasts)[:MOST_REQUESTS]:
                one = partial(self._selector.list_of_one, self._reranked, self._requests, number)
                times.append(self._timed(one)[1])
                if len(times) >= FEWEST_REQUESTS and sum(times) > REQUEST_BUDGET_SECONDS:
                    break
        median, high = np.percentile(times, [50, 95])
        return {"request_p50_seconds": float(median), "request_p95_seconds": float(high)}

    def _timed(self, work: Callable[[], Result]) -> tuple[Result, float]:
        """Give the work's result, and its seconds without the overhead of an external scorer."""
        before = self.external.overhead
        result, seconds = timed(work)
        return result, max(seconds - (self.external.overhead - before), 0.0)


class Runner(ExitStack):
    """A runner serves one model in one context, and closes every process when its block ends.

    It first makes the lists of each member, unless they are at hand.
    """

    def __init__(
        self, model: Model, selector: Selector, truth: csr_array | None, depth: int
    ) -> None:
        super().__init__()
        self._model, self._selector, self._truth = model, selector, truth
        self._by_label = {one.title: one for one in models_in(model)}
        self._depths = depths_needed(models_in(model), {model.title: depth})
        self.fits: list[_Fit] = []
        """Each model that has been fitted is here, after its members."""
        self.costs: dict[str, Cost] = {}
        """The lists that were at hand, and have been used, had these costs."""

    def run(self, requests: Requests, at_hand: Mapping[str, MemberLists]) -> None:
        """Set the model's `lists`, and its `result` with the longer lists that others need."""
        self.result = self._lists(self._model.title, requests, dict(at_hand))
        self.lists = self.result.lists.first(self._selector.k)

    def _lists(self, label: str, requests: Requests, done: dict[str, MemberLists]) -> MemberLists:
        if label not in done:
            model = self._by_label[label]
            if first := model.first_stage:
                source = self._lists(first.source, requests, done)
                # The parts of a blend or a switch must rank again, within the candidates.
                own = self._own(model, requests.limited_to(source.lists.top[:, : first.depth]), {})
                done[label] = _after(source, own, len(requests.known.item_ids))
            else:
                done[label] = self._own(model, requests, done)
        self.costs |= done[label].costs
        return done[label]

    def _own(self, model: Model, requests: Requests, done: dict[str, MemberLists]) -> MemberLists:
        past, depth = self._selector.past, self._depths[model.title]
        parts = {label: self._lists(label, requests, done) for label in model.parts()}
        if isinstance(model, Switch):
            in_cases = self._model.segments.holding(model, requests)  # type: ignore[attr-defined]
            return model.routed(parts, in_cases, max(self._selector.k, depth))
        make = partial(RankFusion, model, parts) if isinstance(model, Blend) else model.fit
        try:
            fit = _Fit(model, partial(make, past), self._selector, requests)
            self.callback(fit.external.close)
            self.fits.append(fit)
            return MemberLists(fit.rank(self._truth, depth), fit.scorer.reacts, fit.reasons)
        except Exception as error:
            if model.title == self._model.title or isinstance(error, InputError | OSError):
                raise
            raise ModelError(f'its member "{model.title}" failed: {_cause(error)}') from error


def _after(source: MemberLists, own: MemberLists, item_count: int) -> MemberLists:
    """Where the second stage has no opinion, the first stage's stands, with its reasons."""
    lists, first = own.lists, source.lists
    lists = replace(lists, fallback=lists.fallback & first.fallback)
    if lists.scored is not None and first.scored is not None:
        chosen = from_lists(np.where(first.scored, first.top, -1), item_count).sorted_indices()
        before = chosen[np.arange(len(lists.top))[:, None], lists.top].toarray() > 0
        lists = replace(lists, scored=lists.scored | (before & (lists.top >= 0)))

    def reasons(numbers: np.ndarray, items: np.ndarray) -> np.ndarray:
        texts = own.reasons(numbers, items)
        return np.where(texts == "", source.reasons(numbers, items), texts)

    return MemberLists(lists, own.reacts or source.reacts, reasons)


def _cause(error: Exception) -> str:
    return str(error) if isinstance(error, ModelError) else f"{type(error).__name__}: {error}"


@contextmanager
def ranking(
    model: Model,
    selector: Selector,
    requests: Requests,
    truth: csr_array | None = None,
    members: Mapping[str, MemberLists] = {},
    depth: int = 0,
) -> Iterator[Runner]:
    """Fit, re-rank and rank. The runner's result can be asked for reasons until the block ends.

    `members` are lists of these requests that are at hand, and `depth` is how many of the model's
    best items others need. A fault inside is the model's, unless it is the input's or the disk's.
    """
    try:
        with Runner(model, selector, truth, depth) as runner:
            runner.run(requests, members)
            yield runner
    except (InputError, OSError):
        raise
    except Exception as error:
        place = f'Model "{model.title}" failed at {selector.past.name}'
        raise ModelError(f"{place}: {_cause(error)}") from error


def recommend(
    model: Model,
    context: Context,
    layouts: Layouts,
    members: Mapping[str, MemberLists] = {},
    depth: int = 0,
) -> ModelOutput:
    """Run a model on a context's requests, and refuse it if it knows the future."""
    past = context.past
    selector = Selector(past, layouts.top, layouts.page(past))
    past.liked.matrix  # noqa: B018  (shared by the models, so the first one is not charged for it)
    with ranking(model, selector, context.requests, context.truth, members, depth) as runner:
        for fit in runner.fits:
            if (unknown := fit.external.unknown_items()) is not None:
                refuse_leakage(context, unknown)
        seconds = [fit.seconds() for fit in runner.fits]
    spent = [
        Cost(seconds=times, peak_memory=fit.external.peak_memory)
        for fit, times in zip(runner.fits, seconds, strict=True)
    ]
    costs = runner.costs | ({model.title: Cost.total(spent)} if spent else {})
    scorer = next((fit.scorer for fit in runner.fits if fit.model.title == model.title), None)
    return ModelOutput(
        runner.lists,
        MemberLists(runner.result.lists, runner.result.reacts, costs=costs),
        [note for fit in runner.fits for note in fit.notes(context)],
        dict(scorer.diagnostics if scorer else {}),
        predictions(scorer, context) if isinstance(scorer, RatingPredictor) else None,
    )
