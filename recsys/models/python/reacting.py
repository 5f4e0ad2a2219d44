"""A class that reacts to requests, held to answering each from what that one knows.

A batch holds other people's events of the window, and an earlier batch may hold a request's truth.
So some requests of every batch are also asked alone, and some are asked again at the end.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

from recsys.errors import ModelError
from recsys.models.python.agreement import same_list, same_scores
from recsys.models.python.fitted import Fitted, OwnScorer
from recsys.models.python.questions import Questions
from recsys.ranking.scorer import AskAgainError, Scorer
from recsys.surfaces import surface_named
from recsys.training.user_history import UserHistory

CHECKS_AT_FIRST, FIRST_CHECKS, CHECKS_LATER = 32, 512, 2
"""How many of a batch are also asked alone, until there have been that many, and then."""
WITNESSES = 16
POOLS = (
    "Its answer to a request changed with the others in the batch, so it was fitted again and "
    "asked one request at a time, which is slower."
)
UNSTEADY = (
    "it gave two different answers to one request. If it remembers what it was asked, it learns "
    "from the test. Keep nothing between calls, and seed any randomness from the request."
)


class Reacting(OwnScorer):
    def __init__(
        self, fit: Callable[[], Fitted], first: Fitted, home: Questions, size: int, everyone: bool
    ) -> None:
        super().__init__(first, home.past)
        self._fit, self._home, self._everyone = fit, home, everyone
        self.apart = self._size = size
        self._same = same_scores if first.scoring else same_list
        self._checks, self._finished, self._random = 0, False, np.random.default_rng(0)
        self._witnesses: dict[int, tuple[Callable[[], np.ndarray], np.ndarray]] = {}
        """By user: how to ask a request again, and the answer that it had."""

    def for_requests(self, known: UserHistory) -> Scorer:
        return _InBatch(self, self._home.of(known))

    def scores(self, users: np.ndarray) -> np.ndarray:
        return self.answer(self._home, users)

    def answer(self, questions: Questions, rows: np.ndarray) -> np.ndarray:
        asked = self._everyone | ~questions.strangers(rows)
        ask = partial(self._checked, questions)
        return self._by_depth(ask, rows, self._depths(questions.known, rows) * asked, self._size)

    def finish(self) -> None:
        self._finished = True
        with self._untimed():
            if not all(self._same(answer, again()) for again, answer in self._witnesses.values()):
                raise ModelError(UNSTEADY)

    def _checked(self, questions: Questions, rows: np.ndarray, depth: int) -> np.ndarray:
        if self._finished:
            return self._ask(questions, rows, depth)
        users = questions.known.request_users[rows].tolist()
        if surface_named(self._past.surface).sequential:
            for user in users:  # A user's requests never go back in time.
                self._witnesses.pop(user, None)

        def alone(at: int) -> np.ndarray:
            return self._ask(questions, rows[[at]], depth)[0].copy()

        with self._untimed():
            answers = {at: alone(at) for at in self._to_check(len(rows))}
        scores = self._ask(questions, rows, depth)
        with self._untimed():
            for at, answer in (answers or {0: scores[0].copy()}).items():
                if not self._same(answer, scores[at % len(scores)]):
                    self._start_again(steady=self._same(answer, alone(at)))
                if len(self._witnesses) < WITNESSES:
                    self._witnesses.setdefault(users[at], (partial(alone, at), answer))
        return scores

    def _to_check(self, size: int) -> list[int]:
        most = CHECKS_AT_FIRST if self._checks < FIRST_CHECKS else CHECKS_LATER
        chosen = self._random.permutation(size)[: most if size > 1 else 0]
        self._checks += len(chosen)
        return sorted(chosen.tolist())

    def _start_again(self, steady: bool) -> None:
        """With a new instance, since this one has seen the truth of the earlier requests."""
        if not steady:
            raise ModelError(UNSTEADY)
        self.close()
        self._fitted, self._size = self._fit(), 1
        self._witnesses.clear()
        self._unknown.clear()
        self.noting(POOLS)
        raise AskAgainError

    def _ask(self, questions: Questions, rows: np.ndarray, depth: int) -> np.ndarray:
        with self._untimed():
            message = questions.message(rows)
        reply = self._call("requests", depth=depth, **message)
        at, unknown = reply["unknown"]
        if unknown:
            self._unknown.append(pd.DataFrame(questions.owners(rows[at]) | {"item_id": unknown}))
        return reply["scores"]


class _InBatch(Scorer):
    concurrent = False

    def __init__(self, scorer: Reacting, questions: Questions) -> None:
        self._scorer, self._questions = scorer, questions

    def expect(self, depth: int) -> None:
        self._scorer.expect(depth)

    def scores(self, users: np.ndarray) -> np.ndarray:
        return self._scorer.answer(self._questions, users)
