"""These scorers ask a fitted instance of the user's class about users, or about requests."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from recsys.errors import ModelError
from recsys.models.python.child.host import Host
from recsys.models.python.child.wire import Message
from recsys.models.python.masking import Redactor
from recsys.models.python.messages import RequestMessages
from recsys.models.python.process import ModelProcess
from recsys.models.run import AskAgainError, ExternalScorer
from recsys.ranking.scorer import BlockScores, RequestBlock, Scorer
from recsys.surfaces import surface_named
from recsys.training.data import Training
from recsys.training.user_history import UserHistory


@dataclass(frozen=True)
class FittedInstance:
    """The user's class has been fitted, and its host waits for calls."""

    host: ModelProcess | Host
    """An object from a notebook is called directly, in place of a process."""
    redactor: Redactor
    scoring: bool
    """It gives scores, and not lists."""
    reacts: bool
    """It answers requests, and not users."""
    overhead: float
    """Starting it took these seconds, apart from its own `fit`."""


class PythonScorer(Scorer, ExternalScorer):
    """This scorer asks a fitted instance of the user's class, and keeps count of the overhead."""

    concurrent = False

    def __init__(self, fitted: FittedInstance, past: Training) -> None:
        self._fitted, self._past, self._depth = fitted, past, 0
        self._unknown: list[pd.DataFrame] = []
        self.overhead = fitted.overhead

    def close(self) -> None:
        self.peak_memory = self._fitted.host.close()

    def expect(self, depth: int) -> None:
        """Keep the greatest depth, as a re-ranking and the selector may both ask this scorer."""
        self._depth = max(self._depth, depth)

    def unknown_items(self) -> pd.DataFrame | None:
        return pd.concat(self._unknown) if self._unknown else None

    def _depths(self, known: UserHistory, rows: np.ndarray) -> np.ndarray:
        """Choose how long a list to ask for.

        It must last when the history and the unavailable items are removed. Histories are rounded
        up to a power of 4, so that a block needs few calls and no one's `k` depends on another's.
        """
        if self._fitted.scoring:
            return np.ones(len(rows), int)
        past, starts = self._past, known.hidden.indptr
        had = 4 ** np.ceil(np.log2(np.maximum(starts[rows + 1] - starts[rows], 16)) / 2)
        shown = self._depth or past.item_count
        depths = shown + had.astype(int) + np.count_nonzero(~past.listable)
        return np.minimum(depths, past.item_count)

    def _by_depth(
        self,
        ask: Callable[[RequestBlock, int], np.ndarray],
        block: RequestBlock,
        depths: np.ndarray,
        size: int,
    ) -> np.ndarray:
        """Ask about at most `size` rows at a time. A row with a depth of 0 is left out."""
        if depths.min() == depths.max() > 0 and len(block) <= size:
            return ask(block, int(depths[0]))
        width = self._past.item_count if block.candidates is None else block.candidates.shape[1]
        scores = np.full((len(block), width), -np.inf)
        for depth in np.unique(depths[depths > 0]):
            alike = np.flatnonzero(depths == depth)
            for some in np.split(alike, np.arange(size, len(alike), size)):
                scores[some] = ask(block[some], int(depth))
        return scores

    def _call(self, name: str, **arguments: Any) -> Message:
        redactor = self._fitted.redactor
        with self._untimed(), redactor.masking():
            reply = self._fitted.host.call(name, **arguments)
        self.overhead -= reply["seconds"]
        self.notes = [*dict.fromkeys([*self.notes, *map(redactor.masked, reply["notes"])])]
        return reply

    @contextmanager
    def _untimed(self) -> Iterator[None]:
        before, start = self.overhead, time.perf_counter()
        try:
            yield
        finally:
            self.overhead = before + time.perf_counter() - start


class UserScorer(PythonScorer):
    """This scorer asks a class about users. Only the first `asked` users are put to it."""

    def __init__(self, fitted: FittedInstance, past: Training, asked: int, size: int) -> None:
        super().__init__(fitted, past)
        self._asked, self._size = asked, size

    def scores(self, users: np.ndarray) -> np.ndarray:
        depths = self._depths(self._past, users) * (users < self._asked)
        return self._by_depth(self._ask, RequestBlock(users, users), depths, self._size)

    def _ask(self, block: RequestBlock, depth: int) -> np.ndarray:
        users = block.rows
        ids = self._past.users.user_id.array.take(users)
        try:
            reply = self._call("users", ids=ids.tolist(), depth=depth)
        except ModelError as error:
            new = ids[users >= self._past.known_users]
            if not len(new) or not isinstance(error.__cause__, LookupError):
                raise
            raise ModelError(
                f"{error} It was also asked about users with no event. If it cannot serve them, "
                "set `new_users: fallback`."
            ) from error
        rows, unknown = reply["unknown"]
        if unknown:
            self._unknown.append(pd.DataFrame({"user": users[rows], "item_id": unknown}))
        return reply["scores"]


CHECKS_AT_FIRST, FIRST_CHECKS, CHECKS_LATER = 32, 512, 2
"""Of each batch, 32 requests are also asked alone until there have been 512, and then 2."""
MOST_PROBES = 16
DEPENDS_ON_BATCH = (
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
TIE_STEPS = 16
"""Rounding parts the dot products of equal vectors by up to this many steps of the largest score's
precision. It never parts whole numbers, such as counts and zeros."""
SWAPS = 0.04
"""This share of a list's items may change places with a neighbour."""


class RequestScorer(PythonScorer):
    """This scorer asks a class about requests, and checks that their answers are independent.

    A batch holds other people's events of the window, and an earlier batch may hold a request's
    truth. So some requests of every batch are also asked alone, and some again at the end.
    """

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
        self.isolated_batch_size = self._size = size
        self._same = same_scores if first.scoring else same_list
        self._checks, self._verified, self._random = 0, False, np.random.default_rng(0)
        self._probes: dict[int, tuple[Callable[[], np.ndarray], np.ndarray]] = {}
        """For some users, this holds a call that asks a request again, and its first answer."""

    def for_requests(self, known: UserHistory) -> Scorer:
        return _InBatch(self, replace(self._home, known=known))

    def scores(self, users: np.ndarray) -> np.ndarray:
        return self.answer(RequestBlock(users, users)).scores

    def answer(self, block: RequestBlock, messages: RequestMessages | None = None) -> BlockScores:
        """Ask about requests of the batch that `messages` describe, or else of the home page."""
        messages = messages or self._home
        expects_some = self._past.pool or surface_named(self._past.surface).has_slates
        if block.candidates is None and expects_some:
            return self._answer_about_all(block, messages)
        asked = self._everyone | ~messages.strangers(block.rows)
        if block.candidates is None:
            depths = self._depths(messages.known, block.rows)
        else:
            depths = (block.candidates >= 0).any(axis=1) * block.candidates.shape[1]
        ask = partial(self._checked, messages)
        return BlockScores(self._by_depth(ask, block, depths * asked, self._size))

    def _answer_about_all(self, block: RequestBlock, messages: RequestMessages) -> BlockScores:
        """Make candidates of all that may be shown: a pool, or a catalogue in place of a slate."""
        known, items = messages.known, np.flatnonzero(self._past.listable).astype(np.int32)
        offered, offer_of = self._past.offer.to(known.request_users[block.rows])
        allowed = offered[:, items][offer_of] & (known.hidden[block.rows][:, items].toarray() == 0)
        scores = np.full((len(block), self._past.item_count), -np.inf)
        limited = replace(block, candidates=np.where(allowed, items, np.int32(-1)))
        scores[:, items] = self.answer(limited, messages).scores
        return BlockScores(scores)

    def verify(self) -> None:
        self._verified = True
        with self._untimed():
            if not all(self._same(answer, again()) for again, answer in self._probes.values()):
                raise ModelError(UNSTEADY)

    def _checked(self, messages: RequestMessages, block: RequestBlock, depth: int) -> np.ndarray:
        if self._verified:
            return self._ask(messages, block, depth)
        users = messages.known.request_users[block.rows].tolist()
        if surface_named(self._past.surface).sequential:
            for user in users:  # A user's requests never go back in time.
                self._probes.pop(user, None)

        def alone(at: int) -> np.ndarray:
            return self._ask(messages, block[[at]], depth)[0].copy()

        with self._untimed():
            answers = {at: alone(at) for at in self._to_check(len(block))}
        scores = self._ask(messages, block, depth)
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
        self.noting(DEPENDS_ON_BATCH)
        raise AskAgainError

    def restart(self) -> None:
        """Fit a new instance, since this one has seen the truth of the earlier requests."""
        self.close()
        self._fitted = self._fit()
        self._probes.clear()
        self._unknown.clear()

    def _ask(self, messages: RequestMessages, block: RequestBlock, depth: int) -> np.ndarray:
        with self._untimed():
            message = messages.message(block)
        reply = self._call("requests", depth=depth, **message)
        at, unknown = reply["unknown"]
        if unknown:
            owners = messages.owners(block.rows[at])
            self._unknown.append(pd.DataFrame(owners | {"item_id": unknown}))
        return reply["scores"]


class _InBatch(Scorer):
    def __init__(self, scorer: RequestScorer, messages: RequestMessages) -> None:
        self._scorer, self._messages = scorer, messages

    def expect(self, depth: int) -> None:
        self._scorer.expect(depth)

    def scores(self, users: np.ndarray) -> np.ndarray:
        return self.answer(RequestBlock(users, users)).scores

    def answer(self, block: RequestBlock) -> BlockScores:
        return self._scorer.answer(block, self._messages)


def same_scores(one: np.ndarray, other: np.ndarray) -> bool:
    """Tell whether two answers to one request differ only by the rounding of floats."""
    if np.array_equal(one, other):
        return True
    largest = np.abs(one[np.isfinite(one)]).max(initial=0)
    if not np.allclose(one, other, rtol=0, atol=ROUNDING * largest):
        return False
    order = np.argsort(one)
    one, other = one[order], other[order]
    tied = np.flatnonzero(one[TIE - 1 :] == one[: 1 - TIE])
    precision = np.float32 if np.array_equal(one, one.astype(np.float32)) else np.float64
    slack = TIE_STEPS * np.finfo(precision).eps * largest * (one[tied] != np.floor(one[tied]))
    return bool(np.isclose(other[tied], other[tied + TIE - 1], rtol=0, atol=slack).all())


def same_list(one: np.ndarray, other: np.ndarray) -> bool:
    """Compare scores that only give the order of the listed items, and are -inf for the rest."""
    listed = np.flatnonzero((one > -np.inf) | (other > -np.inf))
    first, second = (_places(row[listed]) for row in (one, other))
    moves = np.abs(first - second)
    return bool(moves.max(initial=0) <= 1 and moves.sum() <= SWAPS * len(listed))


def _places(scores: np.ndarray) -> np.ndarray:
    places = np.argsort(np.argsort(-scores, kind="stable"))
    return np.where(scores > -np.inf, places, np.count_nonzero(scores > -np.inf))
