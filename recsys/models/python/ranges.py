"""Where tuning looks for the params of a user's own model."""

from typing import Self

from pydantic import Field, JsonValue, model_validator

from recsys.config.options import Options
from recsys.models.model import Search, Tune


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


class OwnTune(Tune):
    """Search for the best params, on windows before the first pivot."""

    params: dict[str, Range] = Field({}, max_length=100)
    """Where to look for each keyword argument of the class."""
