"""The protocol: a model is its options and one method, `fit`."""

from abc import abstractmethod
from pathlib import Path
from typing import ClassVar

from pydantic import Field
from scipy.sparse import csr_array

from recsys.options import Options
from recsys.serving.scorer import Scorer
from recsys.splits.calendar import Length, Period
from recsys.splits.training import Training


class Model(Options):
    name: str
    label: str | None = Field(None, min_length=1, max_length=200)
    """What tables and the report call this model. Empty: its name."""

    personalised: ClassVar[bool] = True

    @property
    def title(self) -> str:
        return self.label or self.name

    @abstractmethod
    def fit(self, past: Training) -> Scorer: ...

    def depends_on(self) -> list[Path] | None:
        """The files that the model reads. None if they are unknown: it is then never cached."""
        return []


class Collaborative(Model):
    """A model that learns from liked pairs."""

    period: Period = "all"
    """Learn from this long before the pivot, such as 90d, or from `all`."""
    half_life: Length | None = None
    """The age at which a like counts half. Empty: all likes count the same."""

    def likes(self, past: Training) -> csr_array:
        """Users × items, with each liked pair's weight."""
        recent = past.within(self.period)
        if self.half_life is None:
            return recent.liked.matrix
        times = recent.events.time[recent.liked.event]
        return recent.liked.weighted(past.decay(times, self.half_life))
