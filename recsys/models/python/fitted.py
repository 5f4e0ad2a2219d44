"""A fitted instance of the user's class serves as a scorer."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from recsys.errors import ModelError
from recsys.models.python.child.host import Host
from recsys.models.python.child.wire import Message
from recsys.models.python.masking import Redactor
from recsys.models.python.process import ModelProcess
from recsys.models.runner import Supervised
from recsys.ranking.scorer import Scorer
from recsys.training.data import Training
from recsys.training.user_history import UserHistory


class InThisProcess:
    """An object from a notebook is called directly, in place of a process."""

    def __init__(self, host: Host) -> None:
        self._host = host

    def call(self, name: str, **arguments: Any) -> Message:
        return getattr(self._host, name)(**arguments)

    def close(self) -> None:
        pass


@dataclass(frozen=True)
class FittedInstance:
    """The user's class has been fitted, and its host waits for calls."""

    host: ModelProcess | InThisProcess
    redactor: Redactor
    scoring: bool
    """It gives scores, and not lists."""
    reacts: bool
    overhead: float


class PythonScorer(Scorer, Supervised):
    """This scorer asks a fitted instance of the user's class, and keeps count of the overhead."""

    concurrent = False

    def __init__(self, fitted: FittedInstance, past: Training) -> None:
        self._fitted, self._past, self._depth = fitted, past, 0
        self._unknown: list[pd.DataFrame] = []
        self.overhead = fitted.overhead

    def close(self) -> None:
        self.peak_memory = self._fitted.host.close()

    def expect(self, depth: int) -> None:
        """Keep the greatest depth, as several parts of a combined model may ask this scorer."""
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
        depths = shown + had.astype(int) + past.item_count - past.catalogue_size
        return np.minimum(depths, past.item_count)

    def _by_depth(
        self,
        ask: Callable[[np.ndarray, int], np.ndarray],
        rows: np.ndarray,
        depths: np.ndarray,
        size: int,
    ) -> np.ndarray:
        """Ask about at most `size` rows at a time. A row with a depth of 0 is left out."""
        if depths.min() == depths.max() > 0 and len(rows) <= size:
            return ask(rows, int(depths[0]))
        scores = np.full((len(rows), self._past.item_count), -np.inf)
        for depth in np.unique(depths[depths > 0]):
            alike = np.flatnonzero(depths == depth)
            for some in np.split(alike, np.arange(size, len(alike), size)):
                scores[some] = ask(rows[some], int(depth))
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
        return self._by_depth(self._ask, users, depths, self._size)

    def _ask(self, users: np.ndarray, depth: int) -> np.ndarray:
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
