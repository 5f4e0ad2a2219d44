import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd
from pydantic import AfterValidator, ConfigDict, Field, JsonValue, PrivateAttr

from recsys.config.options import Location, base_folder
from recsys.config.params import filled_in, variables_in
from recsys.config.time_limit import TimeLimit
from recsys.config.withheld import MARK
from recsys.errors import InputError, ModelError
from recsys.models.external import ExternalModel
from recsys.models.own import launchers
from recsys.models.own.child.code import anchored
from recsys.models.own.child.host import Host
from recsys.models.own.child.wire import Message
from recsys.models.own.masking import Secrets, without_users
from recsys.models.own.memory import MemoryLimit
from recsys.models.own.process import Process, loaded_process
from recsys.models.own.tables import table_of
from recsys.serving.scorer import Scorer
from recsys.splits.calendar import Period
from recsys.splits.training import Training

ClassPath = Annotated[str, AfterValidator(lambda path, info: anchored(path, base_folder(info)))]


class Python(ExternalModel):
    """Your own class, with `fit(data)`, and `score(user_ids)` or `recommend(user_ids, k)`."""

    model_config = ConfigDict(serialize_by_alias=True)

    name: Literal["python"] = "python"
    path: ClassPath
    """`my_model.py:MyModel`, or `package.module:MyModel`."""
    params: dict[str, JsonValue] = Field({}, repr=False)
    """The keyword arguments of the class. Write a secret as ${NAME}, an environment variable."""
    files: list[Location] | None = Field(None, alias="depends_on", max_length=1000)
    """The files and folders that it reads, besides its code. Unset: it is never cached."""
    period: Period = "all"
    """Give it the events of this long before the pivot, such as 90d, or `all`."""
    new_users: Literal["ask", "fallback"] = "ask"
    """Whether users who are not in `data.user_ids` are put to it, or get the fallback order."""
    time_limit: TimeLimit | None = None
    """For one context's fit and lists, such as 20s or 2h. Empty: no limit."""
    memory_limit: MemoryLimit | None = None
    """Resident memory, its own workers included, such as 8GiB. Empty: no limit."""
    interpreter: Location | None = None
    """The `python` of another environment, with NumPy, SciPy, pandas and PyArrow."""

    fits_here: ClassVar[bool] = True
    _instance: Any = PrivateAttr(None)
    _variables: dict[str, str] = PrivateAttr({})

    def model_post_init(self, context: Any) -> None:
        """The variables are read here, so a cluster's workers need not have them."""
        named = variables_in(self.params)
        self._variables = {name: os.environ[name] for name in named if name in os.environ}

    @property
    def variables(self) -> dict[str, str]:
        return self._variables

    @classmethod
    def of(cls, instance: Any, **options: Any) -> Self:
        """A class or an object, as in a notebook. Each fit gets its own deep copy of an object."""
        name = (instance if isinstance(instance, type) else type(instance)).__name__
        model = cls(path=f"an_instance_of:{name}", **{"label": name, **options})
        if model.time_limit or model.memory_limit or model.interpreter:
            raise InputError(
                f'Model "{model.title}" runs in this process, so it takes no time_limit, '
                "memory_limit or interpreter. Put its class in a file, and give its `path`."
            )
        model._instance = instance
        return model

    def depends_on(self) -> list[Path] | None:
        if self.files is None or self._instance is not None or self._missing():
            return None
        declared = [one for file in map(Path, self.files) for one in (file, *file.rglob("*"))]
        return sorted(file for file in declared if file.is_file())

    def warm(self) -> None:
        if self._instance is None:
            launchers.warm(self.interpreter)

    def fit(self, past: Training) -> Scorer:
        self._check()
        voice = _Voice(Secrets(self.params, self._variables), past)
        with voice.masking():
            return self._fit(past, voice)

    def _check(self) -> None:
        if missing := self._missing():
            raise ModelError(f"it depends on {missing[0]}, which does not exist.")
        if unset := [name for name in variables_in(self.params) if name not in self._variables]:
            raise ModelError(f"its params need the environment variable {unset[0]}. Set it.")
        if lost := [name for name, value in self.params.items() if MARK.search(str(value))]:
            raise ModelError(
                f"params.{lost[0]} was not recorded, and the study's file does not give it: the "
                "file has changed or moved, or the value came from --set or the form. Name the "
                "study.yaml, or give the value again."
            )

    def _fit(self, past: Training, voice: "_Voice") -> Scorer:
        params = filled_in(self.params, self._variables)
        start, fetch = time.perf_counter(), partial(table_of, past.within(self.period))
        own: Process | _InThisProcess
        if self._instance is None:
            own = loaded_process(self, f"{self.title} at {past.name}", fetch, voice.secrets.mask)
        else:
            own = _InThisProcess(Host(fetch, self._instance))
        try:
            pivot = int(past.pivot) if past.timed else None
            fitted = own.call("fit", params=params, pivot=pivot, repeats=bool(past.repeats))
        except BaseException:
            own.close()
            raise
        asked = past.user_count if self.new_users == "ask" else past.known_users
        scorer = _Own(own, fitted["scoring"], past, asked, voice)
        scorer.overhead = time.perf_counter() - start - fitted["seconds"]
        return scorer

    def _missing(self) -> list[str]:
        return [file for file in self.files or () if not Path(file).exists()]


class _Voice:
    """A model's failure and its notes reach the report, which people share."""

    def __init__(self, secrets: Secrets, past: Training) -> None:
        self.secrets, self._past, self._said = secrets, past, dict[str, str]()

    def masked(self, text: str) -> str:
        if text not in self._said:
            self._said[text] = without_users(self.secrets.mask(text), self._past.users.user_id)
        return self._said[text]

    @contextmanager
    def masking(self) -> Iterator[None]:
        try:
            yield
        except ModelError as error:
            error.args = (self.masked(str(error)),)
            raise


class _InThisProcess:
    def __init__(self, host: Host) -> None:
        self._host = host

    def call(self, name: str, **arguments: Any) -> Message:
        return getattr(self._host, name)(**arguments)

    def close(self) -> None:
        pass


class _Own(Scorer):
    concurrent = False

    def __init__(
        self,
        own: Process | _InThisProcess,
        scoring: bool,
        past: Training,
        asked: int,
        voice: _Voice,
    ) -> None:
        self._own, self._scoring, self._voice = own, scoring, voice
        self._past, self._asked, self._depth = past, asked, past.item_count
        self._unknown: list[pd.DataFrame] = []

    def close(self) -> None:
        self.peak_memory = self._own.close()

    def expect(self, depth: int) -> None:
        self._depth = depth

    def scores(self, users: np.ndarray) -> np.ndarray:
        depths = self._depths(users)
        if depths.min() == depths.max() > 0:
            return self._ask(users, int(depths[0]))
        scores = np.full((len(users), self._past.item_count), -np.inf)
        for depth in np.unique(depths[depths > 0]):
            scores[depths == depth] = self._ask(users[depths == depth], int(depth))
        return scores

    def unknown_items(self) -> pd.DataFrame | None:
        return pd.concat(self._unknown) if self._unknown else None

    def _depths(self, users: np.ndarray) -> np.ndarray:
        """How long a list to ask each user for; 0 for one who is not asked about.

        It must last when the history and the unavailable items are removed. Histories are rounded
        up to a power of 4, so that a block needs few calls and no user's `k` depends on another's.
        """
        past, starts = self._past, self._past.hidden.indptr
        had = 4 ** np.ceil(np.log2(np.maximum(starts[users + 1] - starts[users], 16)) / 2)
        depths = np.minimum(
            self._depth + had + past.item_count - past.catalogue_size, past.item_count
        )
        return np.where(users < self._asked, 1 if self._scoring else depths, 0)

    def _ask(self, users: np.ndarray, depth: int) -> np.ndarray:
        ids, start = self._past.users.user_id.array.take(users), time.perf_counter()
        try:
            with self._voice.masking():
                if self._scoring:
                    reply = self._own.call("score", users=ids.tolist())
                else:
                    reply = self._own.call("recommend", users=ids.tolist(), depth=depth)
        except ModelError as error:
            new = ids[users >= self._past.known_users]
            if not len(new) or not isinstance(error.__cause__, LookupError):
                raise
            raise ModelError(
                f"{error} It was also asked about users with no event. If it "
                "cannot serve them, set `new_users: fallback`."
            ) from error
        self.notes, (rows, unknown) = [*map(self._voice.masked, reply["notes"])], reply["unknown"]
        if unknown:
            self._unknown.append(pd.DataFrame({"user": users[rows], "item_id": unknown}))
        self.overhead += time.perf_counter() - start - reply["seconds"]
        return reply["scores"]
