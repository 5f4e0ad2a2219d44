"""A class that reacts to requests must answer each one from what that request knows.

A batch holds other people's events of the window, and an earlier batch may hold a request's truth.
So some requests of every batch are also asked alone, and some are asked again at the end.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

from recsys.errors import ModelError
from recsys.models.python.fitted import FittedInstance, PythonScorer
from recsys.models.python.messages import RequestMessages
from recsys.models.runner import AskAgainError
from recsys.ranking.scorer import Scorer
from recsys.surfaces import surface_named
from recsys.training.user_history import UserHistory

CHECKS_AT_FIRST, FIRST_CHECKS, CHECKS_LATER = 32, 512, 2
"""Of each batch, 32 requests are also asked alone until there have been 512, and then 2."""
MOST_PROBES = 16
POOLS = (
    "Its answer to a request changed with the others in the batch, so it was fitted again and "
    "asked one request at a time, which is slower."
)
UNSTEADY = (
    "it gave two different answers to one request. If it remembers what it was asked, it learns "
    "from the test. Keep nothing between calls, and seed any randomness from the request."
)
ROUNDING = 1e-5
"""Scores may differ by this share of the largest, as BLAS adds in an order set by the batch."""
TIE = 4
"""This many equal scores are no accident, and whatever parts them decides a list."""
SWAPS = 0.04
"""This share of a list's items may change places with a neighbour."""


class RequestScorer(PythonScorer):
    """This scorer asks a class about requests, and checks that their answers are independent."""

    def __init__(
        self,
        fit: Callable[[], FittedInstance],
        first: FittedInstance,
        home: RequestMessages,
        size: int,
        everyone: bool,
    ) -> None:
        super().__init__(first, home.past)
        self._fit, self._home, self._everyone = fit, home, everyone
        self.apart = self._size = size
        self._same = same_scores if first.scoring else same_list
        self._checks, self._verified, self._random = 0, False, np.random.default_rng(0)
        self._probes: dict[int, tuple[Callable[[], np.ndarray], np.ndarray]] = {}
        """For some users, this holds a call that asks a request again, and its first answer."""

    def for_requests(self, known: UserHistory) -> Scorer:
        return _InBatch(self, self._home.of(known))

    def scores(self, users: np.ndarray) -> np.ndarray:
        return self.answer(self._home, users)

    def answer(self, messages: RequestMessages, rows: np.ndarray) -> np.ndarray:
        asked = self._everyone | ~messages.strangers(rows)
        ask = partial(self._checked, messages)
        return self._by_depth(ask, rows, self._depths(messages.known, rows) * asked, self._size)

    def verify(self) -> None:
        self._verified = True
        with self._untimed():
            if not all(self._same(answer, again()) for again, answer in self._probes.values()):
                raise ModelError(UNSTEADY)

    def _checked(self, messages: RequestMessages, rows: np.ndarray, depth: int) -> np.ndarray:
        if self._verified:
            return self._ask(messages, rows, depth)
        users = messages.known.request_users[rows].tolist()
        if surface_named(self._past.surface).sequential:
            for user in users:  # A user's requests never go back in time.
                self._probes.pop(user, None)

        def alone(at: int) -> np.ndarray:
            return self._ask(messages, rows[[at]], depth)[0].copy()

        with self._untimed():
            answers = {at: alone(at) for at in self._to_check(len(rows))}
        scores = self._ask(messages, rows, depth)
        with self._untimed():
            for at, answer in (answers or {0: scores[0].copy()}).items():
                if not self._same(answer, scores[at % len(scores)]):
                    self._take_back(steady=self._same(answer, alone(at)))
                if len(self._probes) < MOST_PROBES:
                    self._probes.setdefault(users[at], (partial(alone, at), answer))
        return scores

    def _to_check(self, size: int) -> list[int]:
        most = CHECKS_AT_FIRST if self._checks < FIRST_CHECKS else CHECKS_LATER
        chosen = self._random.permutation(size)[: most if size > 1 else 0]
        self._checks += len(chosen)
        return sorted(chosen.tolist())

    def _take_back(self, steady: bool) -> None:
        if not steady:
            raise ModelError(UNSTEADY)
        self._size = 1
        self.noting(POOLS)
        raise AskAgainError

    def restart(self) -> None:
        """Fit a new instance, since this one has seen the truth of the earlier requests."""
        self.close()
        self._fitted = self._fit()
        self._probes.clear()
        self._unknown.clear()

    def _ask(self, messages: RequestMessages, rows: np.ndarray, depth: int) -> np.ndarray:
        with self._untimed():
            message = messages.message(rows)
        reply = self._call("requests", depth=depth, **message)
        at, unknown = reply["unknown"]
        if unknown:
            self._unknown.append(pd.DataFrame(messages.owners(rows[at]) | {"item_id": unknown}))
        return reply["scores"]


class _InBatch(Scorer):
    def __init__(self, scorer: RequestScorer, messages: RequestMessages) -> None:
        self._scorer, self._messages = scorer, messages

    def expect(self, depth: int) -> None:
        self._scorer.expect(depth)

    def scores(self, users: np.ndarray) -> np.ndarray:
        return self._scorer.answer(self._messages, users)


def same_scores(one: np.ndarray, other: np.ndarray) -> bool:
    """Tell whether two answers to one request differ only by the rounding of floats."""
    if np.array_equal(one, other):
        return True
    largest = np.abs(one[np.isfinite(one)]).max(initial=0)
    if not np.allclose(one, other, rtol=0, atol=ROUNDING * largest):
        return False
    order = np.argsort(one)
    tied, still = (row[order][TIE - 1 :] == row[order][: 1 - TIE] for row in (one, other))
    return bool(still[tied].all())


def same_list(one: np.ndarray, other: np.ndarray) -> bool:
    """Compare scores that only give the order of the listed items, and are -inf for the rest."""
    listed = np.flatnonzero((one > -np.inf) | (other > -np.inf))
    first, second = (_places(row[listed]) for row in (one, other))
    moves = np.abs(first - second)
    return bool(moves.max(initial=0) <= 1 and moves.sum() <= SWAPS * len(listed))


def _places(scores: np.ndarray) -> np.ndarray:
    places = np.argsort(np.argsort(-scores, kind="stable"))
    return np.where(scores > -np.inf, places, np.count_nonzero(scores > -np.inf))
