"""A runner fits a model and its members, and looks after the scorers that are not our code."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from recsys.compute.kernel import timed
from recsys.models.model import CombinedModel, Model
from recsys.ranking.lists import Lists
from recsys.ranking.scorer import Scorer
from recsys.ranking.selector import Selector
from recsys.surfaces.requests import Requests

Result = TypeVar("Result")


class AskAgainError(Exception):
    """A scorer takes back all its scores so far, and will answer in another way."""


class Supervised:
    """A runner needs this from a scorer whose answers come from a user's class or from a file.

    The runner finds such a scorer when it is fitted, so a scorer that holds one passes nothing on.
    """

    concurrent: bool = True
    """If this is false, `scores` is called from the thread that fitted it, one block at a time."""
    apart: int | None = None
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
class Fit:
    """A fit holds a model's scorer before re-ranking, and its seconds without its members'."""

    model: Model
    scorer: Scorer
    seconds: float


class Runner(ExitStack):
    """A runner serves one model in one context, and closes every process when its block ends.

    Runners of the same training data may be given one list, `shared`, so that a member of several
    models is fitted once, and each is charged its time. A supervised scorer is never shared: it has
    been shown requests that know the truth of earlier ones.
    """

    def __init__(self, selector: Selector, shared: list[Fit] | None = None) -> None:
        super().__init__()
        self._selector, self._shared = selector, [] if shared is None else shared
        self._fits: list[Fit] = []
        self.supervised: list[Supervised] = []

    def fit(self, model: Model) -> Scorer:
        """Fit the model's members and then the model, unless that has been done."""
        if not (fit := _find(model, self._fits)):
            fit = _find(model, self._shared) or self._new_fit(model)
            self._fits.append(fit)
        return fit.scorer

    def reranked(self, model: Model) -> Scorer:
        """Give the scorer behind the model's lists, with its option `rerank` applied."""
        return model.rerank.around(self.fit(model), self._selector)

    def _new_fit(self, model: Model) -> Fit:
        past = self._selector.past
        if isinstance(model, CombinedModel):
            members = {member.title: self.reranked(member) for member in model.members}
            return Fit(model, *self.timed(lambda: model.combine(past, members)))
        scorer, seconds = timed(lambda: model.fit(past))
        if isinstance(scorer, Supervised):
            self.callback(scorer.close)
            self.supervised.append(scorer)
            return Fit(model, scorer, max(seconds - scorer.overhead, 0.0))
        self._shared.append(Fit(model, scorer, seconds))
        return self._shared[-1]

    def lists(
        self, scorer: Scorer, requests: Requests, truth: csr_array | None
    ) -> tuple[Lists, float]:
        """Make and verify the lists of all requests, and give the seconds of the last attempt."""
        apart = min((one.apart for one in self.supervised if one.apart), default=None)
        try:
            result = self.timed(
                lambda: self._selector.lists(scorer, requests, truth, self.concurrent, apart)
            )
        except AskAgainError:
            for one in self.supervised:
                one.restart()
            return self.lists(scorer, requests, truth)
        for one in self.supervised:
            one.verify()
        return result

    def timed(self, work: Callable[[], Result]) -> tuple[Result, float]:
        """Give the work's result, and its seconds without the overhead of supervised scorers."""
        before = sum(one.overhead for one in self.supervised)
        result, seconds = timed(work)
        return result, max(seconds - (sum(one.overhead for one in self.supervised) - before), 0.0)

    def reported(self, measured: dict[str, float]) -> dict[str, float]:
        """Give the times to report, from the times of ranking that were measured here.

        Lists that were made elsewhere have their own times, which a combined model adds to its
        own. A time that is unknown for a member is unknown for the whole.
        """
        ours = {"fit_seconds": sum(fit.seconds for fit in self._fits)} | measured
        given = [one.seconds for one in self.supervised if one.seconds is not None]
        if len(self._fits) > len(given):
            given.append(ours)
        known = [name for name in given[0] if all(name in times for times in given)]
        return {name: sum(times[name] for times in given) for name in known}

    @property
    def concurrent(self) -> bool:
        """Several threads may ask for scores only if every member allows it."""
        return all(one.concurrent for one in self.supervised)

    @property
    def peak_memory(self) -> int | None:
        """The processes are alive at the same time, so their peaks, in bytes, add up."""
        return sum(one.peak_memory or 0 for one in self.supervised) or None


def _find(model: Model, fits: list[Fit]) -> Fit | None:
    """Labels are compared first, as a model may hold a user's object with its own `==`."""
    namesakes = (fit for fit in fits if fit.model.title == model.title)
    return next((fit for fit in namesakes if fit.model == model), None)
