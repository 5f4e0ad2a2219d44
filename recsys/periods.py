"""Lengths of time and pivots are counted on the wall clock of the study's zone."""

import re
from dataclasses import dataclass
from datetime import date, datetime
from typing import Annotated, Any, Self

import pandas as pd
from pydantic import AfterValidator, BeforeValidator

from recsys.log import local_time

NAMED = {"day": "1d", "week": "7d", "month": "1mo", "quarter": "3mo", "year": "1y"}
_COUNTED = "([1-9][0-9]{0,5}) ?(h|d|w|mo|y)"
LENGTHS = "|".join([_COUNTED, *NAMED])
"""This pattern matches every way to write a length of time."""
_HOURS = {"h": 1, "d": 24, "w": 168}
_MONTHS = {"mo": 1, "y": 12}
_MONDAY = pd.Timestamp("1970-01-05")
_FIRST, _LAST = pd.Timestamp("1700-01-01"), pd.Timestamp("2250-01-01")


@dataclass(frozen=True)
class Span:
    """A span is a length of time, as a number of hours or of months.

    >>> Span.parse("2w")
    Span(hours=336, months=0)
    """

    hours: int = 0
    months: int = 0

    @classmethod
    def parse(cls, text: str) -> Self:
        word = text.strip().lower()
        found = re.fullmatch(_COUNTED, NAMED.get(word, word))
        if not found:
            raise ValueError(
                f'"{text}" is not a length of time. Write 12h, 7d, 2w, 3mo or 1y, '
                f"or one of {', '.join(NAMED)}."
            )
        count, unit = int(found[1]), found[2]
        span = cls(count * _HOURS.get(unit, 0), count * _MONTHS.get(unit, 0))
        if span.days > 36_525:
            raise ValueError(f'"{text}" is longer than the limit of 100 years.')
        return span

    @property
    def days(self) -> float:
        return self.hours / 24 + self.months * 365.25 / 12

    def shift(self, time: int, zone: str, times: int = 1) -> int:
        """Give the instant that many spans later, or earlier if `times` is negative."""
        step = pd.DateOffset(months=self.months * times, hours=self.hours * times)
        return instant(_wall_clock(time, zone).as_unit("us") + step, zone) + time % 1000

    def number(self, time: int, zone: str) -> int:
        """Number the period that holds the instant, from January 1970 or its first Monday."""
        clock = _wall_clock(time, zone)
        if self.months:
            return ((clock.year - 1970) * 12 + clock.month - 1) // self.months
        return int((clock - _MONDAY) // pd.Timedelta(hours=self.hours))

    def start(self, number: int, zone: str) -> int:
        origin = _MONDAY.replace(day=1) if self.months else _MONDAY
        step = pd.DateOffset(months=self.months * number, hours=self.hours * number)
        return instant(origin + step, zone)


def _wall_clock(time: int, zone: str) -> pd.Timestamp:
    return local_time(time, zone).tz_localize(None)


def instant(moment: str | pd.Timestamp, zone: str) -> int:
    """Give nanoseconds since 1970. A moment with no zone of its own is in `zone`."""
    stamp = pd.Timestamp(moment)
    if stamp.tz is None:
        inside = min(max(stamp, _FIRST), _LAST)
        stamp = inside.tz_localize(zone, ambiguous=True, nonexistent="shift_forward")
    return int(stamp.as_unit("ns").value)


def name_of(pivot: int, zone: str) -> str:
    """Name a pivot as `2021-07-15`, with the time of day unless it is the start of a day."""
    clock = _wall_clock(pivot, zone)
    starts_day = instant(clock.normalize(), zone) == pivot
    return clock.date().isoformat() if starts_day else clock.isoformat()


def _check_length(text: str) -> str:
    Span.parse(text)
    return text


def _check_period(text: str) -> str:
    return text if text == "all" else _check_length(text)


def _check_moment(given: Any) -> str:
    text = given.isoformat() if isinstance(given, date) else str(given).strip()
    try:
        year = datetime.fromisoformat(text).year
    except ValueError:
        raise ValueError(f'"{text}" is not a date. Write 2021-07-15 or 2021-07-15T18:30.') from None
    if not _FIRST.year <= year < _LAST.year:
        raise ValueError(f'"{text}" is outside the years {_FIRST.year} to {_LAST.year - 1}.')
    return text


Length = Annotated[str, AfterValidator(_check_length)]
Period = Annotated[str, AfterValidator(_check_period)]
"""A period is a length of time before the pivot, or `all`."""
Moment = Annotated[str, BeforeValidator(_check_moment)]
