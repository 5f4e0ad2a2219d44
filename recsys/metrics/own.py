"""A study's own metric is a function from frames to a value for each request."""

import inspect
import sys
import uuid
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd
from pydantic import (
    AfterValidator,
    Field,
    PrivateAttr,
    ValidationInfo,
    field_validator,
    model_validator,
)

from recsys.compute.sparse import entries_of
from recsys.config.options import Location, Options, base_folder, nearest, validated
from recsys.errors import InputError, ModelError
from recsys.frames import as_pandas
from recsys.metrics.registry import METRICS, Better, Metric, PerUser
from recsys.metrics.shown import Shown
from recsys.models.python.child.user_code import as_model_error
from recsys.models.python.masking import without_users
from recsys.ranking.lists import TOP
from recsys.store.files import file_digest, files_within
from recsys.store.keys import digest
from recsys.surfaces.requests import KEYS


class MetricData:
    """The function is given one model's top lists in one context, in frames that it may change."""

    def __init__(self, shown: Shown) -> None:
        self._shown, self._reference = shown, shown.reference
        self.k = shown.k
        """The places of a list."""

    @cached_property
    def requests(self) -> pd.DataFrame:
        """A row for each list, indexed by `request` from 0, with its `user_id`."""
        keys = self._reference.keys().drop(columns="request", errors="ignore")
        return keys.rename_axis("request")

    @cached_property
    def lists(self) -> pd.DataFrame:
        """`request`, `rank`, `item_id`, `hit` and, with values, `gain`, which is 0 for a miss."""
        request, place = np.nonzero(self._shown.items >= 0)
        item = self._shown.items[request, place]
        entry, hit = entries_of(self._reference.truth, request, item)
        table = pd.DataFrame({"request": request, "rank": place + 1, "item_id": self._ids(item)})
        table["hit"] = hit
        if (gains := self._reference.values) is not None:
            table["gain"] = np.r_[gains, 0][np.where(hit, entry, -1)]
        return table

    @cached_property
    def truth(self) -> pd.DataFrame:
        """`request`, `item_id` and, with values, `gain`."""
        reference = self._reference
        ids = self._ids(reference.truth.indices)
        table = pd.DataFrame({"request": reference.truth_users, "item_id": ids})
        return table if reference.values is None else table.assign(gain=reference.values.copy())

    @cached_property
    def items(self) -> pd.DataFrame:
        """All that is known of the items, indexed by `item_id`."""
        return self._reference.items.set_index("item_id")

    def _ids(self, items: np.ndarray) -> pd.api.extensions.ExtensionArray:
        return self._reference.items.item_id.array.take(items)


_ROUNDING = 1e-9


class OwnMetric(Options):
    """Your own function, which gives a value for each request's top list."""

    path: str
    """`my_metrics.py:margin`. The metric has the function's name."""
    better: Better
    """Whether `higher` or `lower` values are better, or `neither`."""
    least: float | None = None
    """No value can be below this. Empty: there is no such bound."""
    most: float | None = None
    """No value can be above this. Empty: there is no such bound."""
    meaning: str = Field("A metric of this study's own.", max_length=500)
    """A sentence for the report."""
    reads: list[Location] = Field([], max_length=1000)
    """The files and folders that it reads or imports, so that a change to them is noticed."""

    _function: Callable[[MetricData], Any] | None = PrivateAttr(None)

    @classmethod
    def of(cls, function: Callable[[MetricData], Any], **options: Any) -> Self:
        """A function at hand, as in a notebook. `name` is needed if it has none."""
        name = options.pop("name", getattr(function, "__name__", ""))
        if not name.isidentifier():
            raise InputError('This function has no name. Give its metric one: name="margin".')
        own = validated(cls, {"path": f"at_hand.py:{name}", **options}, name)
        own._function = function
        return own

    @field_validator("path")
    @classmethod
    def _names_a_function(cls, path: str, info: ValidationInfo) -> str:
        file, _, name = path.rpartition(":")
        if not file.endswith(".py") or not name.isidentifier():
            raise ValueError(f'"{path}" names no function. Write my_metrics.py:margin.')
        return f"{base_folder(info) / Path(file).expanduser()}:{name}"

    @model_validator(mode="after")
    def _has_room(self) -> Self:
        if self.metric.bounds and self.metric.bounds[0] >= self.metric.bounds[1]:
            raise ValueError("least must be below most.")
        return self

    @property
    def name(self) -> str:
        return self.path.rpartition(":")[2]

    @property
    def file(self) -> Path:
        return Path(self.path.rpartition(":")[0])

    @property
    def metric(self) -> Metric:
        """The file is read only to compute, so a stored run does not need it."""
        least = -np.inf if self.least is None else self.least
        bounds = least, np.inf if self.most is None else self.most
        return Metric(
            self.name, self.meaning, self.better, "user", (TOP,), self._values, bounds=bounds
        )

    def depends_on(self) -> list[Path]:
        files = files_within([self.file, *map(Path, self.reads)])
        return sorted(file for file in files if "__pycache__" not in file.parts)

    def version(self) -> str:
        """Give a digest that changes whenever the values might."""
        return digest([*map(file_digest, self.depends_on())])

    def load(self) -> Callable[[MetricData], Any]:
        """The file runs afresh and is not imported, as a server may meet many of one name."""
        if self._function:
            return self._function
        for path in (self.file, *map(Path, self.reads)):
            if not path.exists():
                raise self._fault(f"{path} does not exist. Correct it in own_metrics.")
        module = ModuleType(f"own_metric_{uuid.uuid4().hex}")
        module.__file__, sys.modules[module.__name__] = str(self.file), module
        try:
            with as_model_error(f"loading {self.file.name}"):
                exec(compile(self.file.read_bytes(), self.file, "exec"), vars(module))
        except ModelError as error:
            raise self._fault(str(error)) from None
        finally:
            del sys.modules[module.__name__]
        if not callable(function := vars(module).get(self.name)):
            names = [name for name, one in vars(module).items() if inspect.isfunction(one)]
            cure = nearest(self.name, names) if names else "Define it there."
            raise self._fault(f"{self.file.name} has no such function. {cure}")
        return function

    def _values(self, shown: Shown) -> PerUser:
        function = self.load()
        try:
            with as_model_error(f"{self.name}(data)"):
                given = function(MetricData(shown))
        except ModelError as error:
            said = without_users(str(error), shown.reference.keys().user_id.drop_duplicates())
            raise self._fault(said) from None
        return self._within_bounds(self._for_each_request(given, len(shown.items)))

    def _for_each_request(self, given: Any, count: int) -> np.ndarray:
        given = as_pandas(given)
        if isinstance(given, pd.DataFrame) and given.shape[1] == 2 and "request" in given:
            given = given.set_index("request").iloc[:, 0]
        if isinstance(given, pd.Series):
            if len(given) != count or not pd.RangeIndex(count).isin(given.index).all():
                raise self._fault(
                    f"its Series is not indexed by each of the {count:,} requests, once. Group by "
                    '"request", and end with .reindex(data.requests.index, fill_value=0).'
                )
            given = given.reindex(pd.RangeIndex(count))
        try:
            values = pd.to_numeric(pd.Series(given)).to_numpy(np.float64, na_value=np.nan)
        except (TypeError, ValueError):
            values = None
        if values is None or np.ndim(given) != 1 or len(values) != count:
            what = "" if values is None or np.ndim(given) != 1 else f" of {len(values):,}"
            raise self._fault(
                f"it must return a number for each of the {count:,} requests, but its "
                f"{type(given).__name__}{what} is not that."
            )
        return values

    def _within_bounds(self, values: np.ndarray) -> np.ndarray:
        bounded = np.clip(values, self.least, self.most)
        wrong = np.isinf(values) | ~np.isclose(values, bounded, _ROUNDING, _ROUNDING, True)
        if wrong.any():
            raise self._fault(
                f"it gave {values[wrong][0]:g} for request {wrong.argmax()}, which is not a finite "
                "number within its least and most. Correct one or the other. NaN means no value."
            )
        return bounded

    def _fault(self, problem: str) -> InputError:
        return InputError(f'Metric "{self.name}": {problem}')


def _named_apart(own: list[OwnMetric]) -> list[OwnMetric]:
    taken = {*METRICS, *KEYS, "model", "trial"}
    for one in own:
        if one.name in taken:
            raise ValueError(f'the name "{one.name}" is taken. Rename the function.')
        taken.add(one.name)
    return own


OwnMetrics = Annotated[list[OwnMetric], AfterValidator(_named_apart)]


def check_functions(own: Sequence[OwnMetric]) -> None:
    """Load each function, so that a fault shows before any model is fitted or paid for."""
    for one in own:
        one.load()
