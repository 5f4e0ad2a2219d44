"""A model is its options and one method, `fit`. It may also name other models that it uses."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import ConfigDict, Field, ValidationError, field_validator
from scipy.sparse import csr_array

from recsys.config.options import Options
from recsys.periods import Length, Period
from recsys.ranking.rerank import Rerank
from recsys.ranking.scorer import Scorer
from recsys.splits.split import SplitPoint
from recsys.training.data import Training
from recsys.training.user_history import UserHistory

LEAST_WEIGHT = np.float32(2.0**-40)
"""No event weighs less than this: products of smaller weights would round to 0."""


@dataclass(frozen=True)
class Search:
    """Tuning looks for a field's value from `low` to `high`, or among `choices`."""

    low: float | None = None
    high: float | None = None
    log: bool = False
    choices: tuple[Any, ...] = ()
    whole: bool = False


HalfLife = Annotated[Length | None, Search(choices=(None, "3d", "7d", "30d", "90d", "1y"))]
RecentPeriod = Annotated[Period, Search(choices=("1d", "3d", "7d", "14d", "30d", "90d", "all"))]


class Tune(Options):
    """Search for the model's best options, on windows before the first pivot."""

    trials: int = Field(20, ge=1, le=1000)
    """How many settings to try."""
    round: int = Field(1, ge=1)
    """Later runs keep the tuned values. Raise this number to tune again."""


MemberDepth = Annotated[int, Field(ge=1, le=10_000)]


class Candidates(Options):
    """Rank only the best items of another model."""

    model_config = ConfigDict(serialize_by_alias=True)

    source: str = Field(alias="from", min_length=1, max_length=200)
    """The label of the model that chooses the candidates."""
    depth: MemberDepth = 100
    """How many of its best items are candidates."""


class Model(Options):
    """A model's fields are its options, so they reach YAML, the form and the cache's key."""

    name: str
    label: str | None = Field(None, min_length=1, max_length=200)
    """What tables and the report call this model. Empty: its name."""
    tune: Tune | None = None
    """Search for the best options. Empty: use them as they are."""
    rerank: Rerank = Rerank()
    """Trade some accuracy for variety, or for less popular items."""
    candidates: Candidates | None = Field(None, exclude_if=lambda given: given is None)
    """Rank only the best items of another model. Empty: rank the whole catalogue."""

    personalised: ClassVar[bool] = True
    fits_here: ClassVar[bool] = True
    """It can be fitted on any events, so it can also serve today's users and made-up ones."""
    by_position: ClassVar[bool] = False
    """Its lists follow the positions in which the items of a slate were shown."""

    @field_validator("candidates", mode="wrap")
    @classmethod
    def _one_message(cls, given: Any, validate: Callable[[Any], Any]) -> Any:
        """The ranker's option has two forms, and pydantic would complain about each."""
        if isinstance(given, dict):
            return Candidates.model_validate(given)
        try:
            return validate(given)
        except ValidationError:
            raise ValueError(
                "name the model that chooses them, as in {from: als, depth: 100}. Only ranker "
                "also takes a number, from 10 to 1000."
            ) from None

    @property
    def title(self) -> str:
        return self.label or self.name

    @property
    def variables(self) -> dict[str, str]:
        """Give the environment variables that its options name, with their values."""
        return {}

    @property
    def first_stage(self) -> Candidates | None:
        """This says whose candidates it ranks. Some models give the option a second meaning."""
        return self.candidates if isinstance(self.candidates, Candidates) else None

    def parts(self, depth: int = 0) -> dict[str, int]:
        """Give the label of each model whose lists make its own, and how many items it needs.

        `depth` is how many of its own best items other models need. 0 stands for the usual lists.
        """
        return {}

    def members(self, depth: int = 0) -> dict[str, int]:
        """Give the `parts`, and the model that chooses its candidates."""
        parts, first = self.parts(depth), self.first_stage
        if first is None:
            return parts
        return parts | {first.source: max(first.depth, parts.get(first.source, 0))}

    @classmethod
    def search_space(cls) -> dict[str, Search]:
        """Give the fields that tuning may change."""
        fields = cls.model_fields.items()
        marks = ((name, mark) for name, field in fields for mark in field.metadata)
        return {name: mark for name, mark in marks if isinstance(mark, Search)}

    @abstractmethod
    def fit(self, past: Training) -> Scorer:
        """Learn from all that was known at the pivot."""

    def judged_by(self, metric: str) -> Self:
        """Give the model as it should be in a study that this metric decides."""
        return self

    def warm(self) -> None:
        """Begin in the background, as a run starts, whatever `fit` would wait for."""

    def check_contexts(self, cuts: list[SplitPoint], zone: str) -> None:
        """Refuse contexts whose test events the model may have learnt from."""

    def depends_on(self) -> list[Path] | None:
        """List the files that the model reads. With None they are unknown, and it is not cached."""
        return []


class Decaying(Model):
    """This kind of model learns from events, and can trust the recent ones more."""

    period: Period = "all"
    """Learn from this long before the pivot, such as 90d, or from `all`."""
    half_life: HalfLife = None
    """The age at which an event counts half. Empty: all events count the same."""

    def weights(self, past: UserHistory, times: np.ndarray) -> np.ndarray:
        """Give the weight of an event at each time."""
        if self.half_life is None:
            return np.ones(len(times), np.float32)
        return np.maximum(past.decay(times, self.half_life), LEAST_WEIGHT)

    def own_weights(self, past: UserHistory, users: np.ndarray, times: np.ndarray) -> np.ndarray:
        """Give `weights` with ages counted from each user's latest event, however old that is."""
        latest = np.full(past.user_count, np.iinfo(np.int64).min)
        np.maximum.at(latest, users, times)
        return self.weights(past, times - latest[users] + past.pivot)


class Collaborative(Decaying):
    """A collaborative model learns from the pairs of a user and a liked item."""

    def likes(self, past: UserHistory) -> csr_array:
        """Give users × items, with each liked pair's weight."""
        recent = past.within(self.period)
        liked, events = recent.liked, recent.events
        if self.half_life is None and not events.has("weight"):
            return liked.matrix
        return liked.weighted(self.weights(past, events.time[liked.event]) * recent.liked_weights)
