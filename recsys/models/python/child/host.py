"""The host calls the user's class, in the model's process or, for a notebook, in the caller's."""

from __future__ import annotations

import time
from collections.abc import Callable
from copy import deepcopy
from pathlib import Path
from typing import Any

from recsys.errors import ModelError
from recsys.models.python.child.user_code import as_model_error, import_from
from recsys.models.python.child.wire import Message

_METHODS = ("score_requests", "recommend_requests", "score", "recommend")
"""The first that the class has is used."""


class Host:
    """A host holds one instance of the user's class. The pipeline can call each public method."""

    def __init__(self, fetch: Callable[[str], Message], given: Any = None) -> None:
        """`given` is a class or an object that is at hand, and needs no `load`."""
        self._source, self._given, self.loaded = fetch, given, False
        self._waited = 0.0

    def call(self, name: str, **arguments: Any) -> Message:
        """Call a method by its name, as `ModelProcess.call` does from another process."""
        return getattr(self, name)(**arguments)

    def load(self, path: str) -> Message:
        """Import the class. The reply says whether it was found, and which classes there are."""
        place, _, name = path.rpartition(":")
        if place.endswith(".py") and not Path(place).is_file():
            raise ModelError(f"there is no file {place}.")
        with as_model_error("loading it"):
            module = import_from(place)
            self._given, self.loaded = getattr(module, name, None), True
        classes = [name for name, value in vars(module).items() if isinstance(value, type)]
        return {"found": callable(self._given), "classes": classes}

    def fit(self, params: dict[str, Any], **setting: Any) -> Message:
        """Make and fit an instance. The reply says what it answers, and how long it took."""
        # Only now, so that the model's module can set up these libraries before they are imported.
        from recsys.models.python.child.answers import Answers
        from recsys.models.python.child.data import Data

        self._item_ids = Data(self._fetch, **setting).item_ids
        self._answers = Answers(self._item_ids)
        start, given = self._clock(), self._given
        makes = self.loaded or isinstance(given, type)
        with as_model_error("making it"):
            self._instance = given(**deepcopy(params)) if makes else deepcopy(given)
            has = [name for name in ("fit", *_METHODS) if hasattr(self._instance, name)]
        if "fit" not in has or len(has) < 2:
            raise ModelError(
                "its class needs fit(data), and score(user_ids) or recommend(user_ids, k), or else "
                "score_requests(requests) or recommend_requests(requests, k)."
            )
        with as_model_error("`fit`"):
            self._instance.fit(Data(self._fetch, **setting))
        self._method, self._scoring = has[1], has[1].startswith("score")
        reacts = self._method.endswith("requests")
        return {"scoring": self._scoring, "reacts": reacts, "seconds": self._clock() - start}

    def users(self, ids: list[str], depth: int) -> Message:
        """Ask about users. A class that lists items is asked for `depth` of them."""
        import pandas as pd

        return self._reply(list(ids), pd.Index(ids), depth)

    def requests(self, depth: int, **parts: Any) -> Message:
        """Ask about the requests of the `Batch` that has these parts."""
        from recsys.models.python.child.data import Batch

        batch, width = Batch(parts, self._item_ids), len(self._item_ids)
        new = parts["item"] >= width
        ids = [parts["new_items"][number - width] for number in parts["item"][new].tolist()]
        known = set(zip(parts["request"][new].tolist(), ids))
        self._answers.known_new = set(ids)
        self._answers.candidates = parts["candidates"]
        reply = self._reply(batch, batch.ids.copy(), depth)
        if parts["candidates"] is not None and not (self._scoring or "candidates" in vars(batch)):
            # It has not read the candidates, so only a list of all items is sure to order them.
            reply = self._reply(Batch(parts, self._item_ids), batch.ids.copy(), width)
        # To repeat a new item that the request knows is not to know the future.
        others = [one for one in zip(*reply["unknown"]) if one not in known]
        return reply | {"unknown": ([row for row, _ in others], [item for _, item in others])}

    def close(self) -> None:
        self._instance = None

    def _reply(self, asked: Any, ids: Any, depth: int) -> Message:
        from recsys.frames import as_pandas

        start = self._clock()
        with as_model_error(f"`{self._method}`"):
            method = getattr(self._instance, self._method)
            answer = as_pandas(method(asked) if self._scoring else method(asked, depth))
        if (given := getattr(asked, "__dict__", {}).get("candidates")) is not None:
            answer = self._answers.with_candidates(answer, given, self._scoring)
        read = self._answers.from_scores if self._scoring else self._answers.from_lists
        scores, notes = read(answer, ids), [*self._answers.notes.values()]
        reply = {"scores": scores, "notes": notes, "unknown": self._answers.take_unknown()}
        return reply | {"seconds": self._clock() - start}

    def _fetch(self, name: str) -> Message:
        start = self._clock()
        table = self._source(name)
        self._waited += self._clock() - start
        return table

    def _clock(self) -> float:
        """Read a clock, in seconds, that stands still while a table is on its way."""
        return time.perf_counter() - self._waited
