"""Holds one instance of the user's class. Each method is a call that the pipeline can make."""

from __future__ import annotations

import time
from collections.abc import Callable
from copy import deepcopy
from pathlib import Path
from typing import Any

from recsys.errors import ModelError
from recsys.models.own.child.code import import_from, running
from recsys.models.own.child.wire import Message


class Host:
    def __init__(self, fetch: Callable[[str], Message], given: Any = None) -> None:
        """`given` is a class or an object that is at hand, and needs no `load`."""
        self._source, self._given, self.loaded = fetch, given, False
        self._waited = 0.0

    def load(self, path: str) -> Message:
        place, _, name = path.rpartition(":")
        if place.endswith(".py") and not Path(place).is_file():
            raise ModelError(f"there is no file {place}.")
        with running("loading it"):
            module = import_from(place)
            self._given, self.loaded = getattr(module, name, None), True
        classes = [name for name, value in vars(module).items() if isinstance(value, type)]
        return {"found": callable(self._given), "classes": classes}

    def fit(self, params: dict[str, Any], pivot: int | None, repeats: bool) -> Message:
        # Only now, so that the model's module can set up these libraries before they are imported.
        from recsys.models.own.child.answers import Answers
        from recsys.models.own.child.data import Data

        self._answers = Answers(Data(self._fetch, pivot, repeats).item_ids)
        start, given = self._clock(), self._given
        makes = self.loaded or isinstance(given, type)
        with running("making it"):
            self._own = given(**deepcopy(params)) if makes else deepcopy(given)
            has = {name for name in ("fit", "score", "recommend") if hasattr(self._own, name)}
        if "fit" not in has or len(has) < 2:
            raise ModelError(
                "its class needs fit(data), and score(user_ids) or recommend(user_ids, k)."
            )
        with running("`fit`"):
            self._own.fit(Data(self._fetch, pivot, repeats))
        return {"scoring": "score" in has, "seconds": self._clock() - start}

    def score(self, users: list[str]) -> Message:
        start = self._clock()
        with running("`score`"):
            answer = self._own.score(list(users))
        return self._reply(self._answers.from_scores, answer, users, start)

    def recommend(self, users: list[str], depth: int) -> Message:
        start = self._clock()
        with running("`recommend`"):
            answer = self._own.recommend(list(users), depth)
        return self._reply(self._answers.from_lists, answer, users, start)

    def close(self) -> None:
        self._own = None

    def _reply(self, read: Callable, answer: Any, users: list[str], start: float) -> Message:
        import pandas as pd

        scores, notes = read(answer, pd.Index(users)), [*self._answers.notes.values()]
        reply = {"scores": scores, "notes": notes, "unknown": self._answers.take_unknown()}
        return reply | {"seconds": self._clock() - start}

    def _fetch(self, name: str) -> Message:
        start = self._clock()
        table = self._source(name)
        self._waited += self._clock() - start
        return table

    def _clock(self) -> float:
        """It stands still while a table is on its way."""
        return time.perf_counter() - self._waited
