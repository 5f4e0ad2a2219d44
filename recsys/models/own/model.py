from collections.abc import Sequence
from copy import deepcopy
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd
from pydantic import AfterValidator, ConfigDict, Field, JsonValue, PrivateAttr

from recsys.config.options import Location, base_folder
from recsys.config.redaction import HIDDEN
from recsys.errors import ModelError
from recsys.models.external import ExternalModel
from recsys.models.own.answers import Answers
from recsys.models.own.code import Code, anchored
from recsys.models.own.data import Data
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
    params: dict[str, JsonValue] = Field({})
    """The keyword arguments of the class."""
    files: list[Location] | None = Field(None, alias="depends_on", max_length=1000)
    """The files and folders that it reads, besides its source. Unset: it is never cached."""
    period: Period = "all"
    """Give it the events of this long before the pivot, such as 90d, or `all`."""
    new_users: Literal["ask", "fallback"] = "ask"
    """Whether users who are not in `data.user_ids` are put to it, or get the fallback order."""

    fits_here: ClassVar[bool] = True
    _instance: Any = PrivateAttr(None)

    @classmethod
    def of(cls, instance: Any, **options: Any) -> Self:
        """A class or an object, as in a notebook. Each fit gets its own deep copy of an object."""
        name = (instance if isinstance(instance, type) else type(instance)).__name__
        model = cls(path=f"an_instance_of:{name}", **{"label": name, **options})
        model._instance = instance
        return model

    def depends_on(self) -> list[Path] | None:
        if self.files is None or self._instance is not None or self._missing():
            return None
        sources = Code(self.path).sources()
        declared = [one for file in map(Path, self.files) for one in (file, *file.rglob("*"))]
        return sources and [*sources, *sorted(file for file in declared if file.is_file())]

    def fit(self, past: Training) -> Scorer:
        if missing := self._missing():
            raise ModelError(f"it depends on {missing[0]}, which does not exist.")
        if HIDDEN in repr(self.params):
            raise ModelError("a run records no secret of its params. Name the study.yaml again.")
        code, recent = Code(self.path), past.within(self.period)
        given = code.load() if self._instance is None else self._instance
        makes = self._instance is None or isinstance(given, type)
        with code.running("making it"):
            own = given(**deepcopy(self.params)) if makes else deepcopy(given)
            has = {name for name in ("fit", "score", "recommend") if hasattr(own, name)}
        if "fit" not in has or len(has) < 2:
            raise ModelError(
                "its class needs fit(data), and score(user_ids) or recommend(user_ids, k)."
            )
        with code.running("`fit`"):
            own.fit(Data(recent))
        asked = past.user_count if self.new_users == "ask" else past.known_users
        return _Own(own, "score" in has, code, past, asked)

    def _missing(self) -> list[str]:
        return [file for file in self.files or () if not Path(file).exists()]


class _Own(Scorer):
    concurrent = False

    def __init__(self, own: Any, scoring: bool, code: Code, past: Training, asked: int) -> None:
        self._own, self._scoring, self._code = own, scoring, code
        self._past, self._asked = past, asked
        self._answers, self._depth = Answers(past.items.item_id), past.item_count

    @property
    def notes(self) -> Sequence[str]:  # type: ignore[override]
        return list(self._answers.notes.values())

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
        ids = pd.Index(self._past.users.user_id.array.take(users))
        try:
            with self._code.running("`score`" if self._scoring else "`recommend`"):
                own, listed = self._own, ids.tolist()
                answer = own.score(listed) if self._scoring else own.recommend(listed, depth)
        except ModelError as error:
            new = ids[users >= self._past.known_users]
            if new.empty or not isinstance(error.__cause__, LookupError):
                raise
            raise ModelError(
                f'{error} It was also asked about users with no event, such as "{new[0]}". If it '
                "cannot serve them, set `new_users: fallback`."
            ) from error
        read = self._answers.from_scores if self._scoring else self._answers.from_lists
        return read(answer, ids)
