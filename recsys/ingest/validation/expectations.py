"""This module declares the study's `expectations`, which are the user's own checks on a log."""

from datetime import date
from typing import Any, Literal

from pydantic import Field, field_validator
from pydantic.alias_generators import to_snake

from recsys.config.options import Options


class Expectation(Options):
    """A check on the events, the items or the users."""

    expect: str
    """The name of a Great Expectations check, such as column_values_to_be_between."""
    table: Literal["events", "items", "users"] = "events"
    """The table to check."""
    column: str | None = None
    """The column to check, as the log names it: user_id, item_id, timestamp, kind, rating, ..."""
    min_value: float | str | None = None
    """The lowest accepted number or date."""
    max_value: float | str | None = None
    """The highest accepted number or date."""
    value_set: list[str] | None = None
    """The values that the check is about."""
    regex: str | None = Field(None, max_length=1000)
    """The pattern that the check is about."""
    column_list: list[str] | None = None
    """The columns of a check on several."""
    value: float | None = None
    """The number that the check compares with."""
    mostly: float | None = Field(None, ge=0, le=1)
    """The share of the rows that must pass."""
    on_failure: Literal["stop", "warn"] = "stop"
    """Whether a failure stops the run or only leaves a warning."""

    @property
    def columns(self) -> list[str]:
        """The check is about these columns."""
        return [*filter(None, (self.column, *(self.column_list or ())))]

    @property
    def is_personal(self) -> bool:
        """This is true if the values that the check finds could name a person."""
        return self.table == "users" or bool({"user_id", "session_id"} & {*self.columns})

    @field_validator("expect")
    @classmethod
    def _short_name(cls, name: str) -> str:
        return to_snake(name).removeprefix("expect_")

    @field_validator("min_value", "max_value", mode="before")
    @classmethod
    def _date_as_text(cls, bound: Any) -> Any:
        return bound.isoformat() if isinstance(bound, date) else bound
