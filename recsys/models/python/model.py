"""The model `python` fits a user's class. Its options include the ranges for tuning."""

import os
import time
from functools import partial
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, ConfigDict, Field, JsonValue, PrivateAttr, model_validator

from recsys.config.limits import MemoryLimit, TimeLimit
from recsys.config.options import Location, Options, base_folder
from recsys.config.redaction import PLACEHOLDER, filled_in, variables_in
from recsys.errors import InputError, ModelError
from recsys.models.external import ExternalModel
from recsys.models.model import Search, Tune
from recsys.models.python.child.host import Host
from recsys.models.python.child.user_code import resolve_class_path
from recsys.models.python.masking import Redactor, SecretMasker
from recsys.models.python.messages import RequestMessages, table_of
from recsys.models.python.process import ModelProcess, start_process, warm_launcher
from recsys.models.python.scorers import FittedInstance, RequestScorer, UserScorer
from recsys.periods import Period
from recsys.ranking.scorer import Scorer
from recsys.store.files import files_within
from recsys.training.data import Training


class Range(Options):
    """Numbers from `low` to `high`, or some `choices`."""

    low: int | float | None = None
    """The least. Whole numbers are tried if both ends are whole, and more than 1 apart."""
    high: int | float | None = None
    """The greatest."""
    log: bool = False
    """Give each power of ten the same chance."""
    choices: list[JsonValue] = Field([], max_length=1000)
    """The values to try."""

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if self.choices and self.low is None and self.high is None and not self.log:
            return self
        if self.choices or self.low is None or self.high is None:
            raise ValueError("give either low and high, or choices.")
        if not self.low < self.high or (self.log and self.low <= 0):
            raise ValueError("low must be below high and, with log, above 0.")
        return self

    @property
    def search(self) -> Search:
        low, high = self.low, self.high
        whole = isinstance(low, int) and isinstance(high, int) and high - low > 1
        return Search(low, high, self.log, tuple(self.choices), whole)


class PythonTune(Tune):
    """Search for the best params, on windows before the first pivot."""

    params: dict[str, Range] = Field({}, max_length=100)
    """Where to look for each keyword argument of the class."""


ClassPath = Annotated[
    str, AfterValidator(lambda path, info: resolve_class_path(path, base_folder(info)))
]


class Python(ExternalModel):
    """Your own class, with `fit(data)`, and a method that scores or lists items."""

    model_config = ConfigDict(serialize_by_alias=True)

    name: Literal["python"] = "python"
    path: ClassPath
    """`my_model.py:MyModel`, or `package.module:MyModel`."""
    params: dict[str, JsonValue] = Field({}, repr=False)
    """The keyword arguments of the class. Write a secret as ${NAME}, an environment variable."""
    tune: PythonTune | None = None
    """Search for the best `params`. Empty: use them as they are."""
    files: list[Location] | None = Field(None, alias="depends_on", max_length=1000)
    """The files and folders that it reads, besides its code. Unset: it is never cached."""
    period: Period = "all"
    """Give it the events of this long before the pivot, such as 90d, or `all`."""
    new_users: Literal["ask", "fallback"] = "ask"
    """Whether users who are not in `data.user_ids` are put to it, or get the fallback order."""
    batch_size: int = Field(256, ge=1, le=256)
    """The most users or requests that it is asked about at once."""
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
        """Wrap a class or an object, as in a notebook. Each fit gets a deep copy of an object."""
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
        return sorted(files_within(map(Path, self.files)))

    def warm(self) -> None:
        if self._instance is None:
            warm_launcher(self.interpreter)

    def fit(self, past: Training) -> Scorer:
        self._check()
        fitted, everyone = self._fitted(past), self.new_users == "ask"
        if fitted.reacts:
            home, again = RequestMessages(past, past, self.period), partial(self._fitted, past)
            return RequestScorer(again, fitted, home, self.batch_size, everyone)
        asked = past.user_count if everyone else past.known_users
        return UserScorer(fitted, past, asked, self.batch_size)

    def _check(self) -> None:
        if missing := self._missing():
            raise ModelError(f"it depends on {missing[0]}, which does not exist.")
        if unset := [name for name in variables_in(self.params) if name not in self._variables]:
            raise ModelError(f"its params need the environment variable {unset[0]}. Set it.")
        if lost := [name for name, value in self.params.items() if PLACEHOLDER.search(str(value))]:
            raise ModelError(
                f"params.{lost[0]} was not recorded, and the study's file does not give it: the "
                "file has changed or moved, or the value came from --set or the form. Name the "
                "study.yaml, or give the value again."
            )

    def _fitted(self, past: Training) -> FittedInstance:
        redactor = Redactor(SecretMasker(self.params, self._variables), past.users.user_id)
        start, fetch = time.perf_counter(), partial(table_of, past.within(self.period))
        pivot = int(past.pivot) if past.timed else None
        setting = {"pivot": pivot, "repeats": bool(past.repeats), "surface": past.surface}
        host: ModelProcess | Host
        with redactor.masking():
            params = filled_in(self.params, self._variables)
            if self._instance is None:
                speaker = f"{self.title} at {past.name}"
                host = start_process(self, speaker, fetch, redactor.secrets.mask)
            else:
                host = Host(fetch, self._instance)
            try:
                reply = host.call("fit", params=params, **setting)
            except BaseException:
                host.close()
                raise
        overhead = time.perf_counter() - start - reply["seconds"]
        return FittedInstance(host, redactor, reply["scoring"], reply["reacts"], overhead)

    def _missing(self) -> list[str]:
        return [file for file in self.files or () if not Path(file).exists()]
