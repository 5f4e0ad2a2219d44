"""This module describes what a column holds, from rows drawn all over its file."""

import re
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.errors import InputError
from recsys.ingest.columns.cells import TEXT, Column, as_text, is_missing, read_numbers
from recsys.ingest.columns.names import Names, words
from recsys.ingest.columns.times import BAD_TIME, read_times
from recsys.log import DAY

SAMPLE_ROWS = 10_000
_PLAUSIBLE = 10 * 365 * DAY, 130 * 365 * DAY
"""Only times from about 1980 to 2100 suggest that a column holds times."""


def draw_rows(count: int, most: int = SAMPLE_ROWS) -> np.ndarray:
    """Draw the positions of some rows at random. Every nth could miss rows that alternate."""
    return np.sort(np.random.default_rng(0).choice(count, min(count, most), replace=False))


@dataclass(frozen=True)
class ColumnSample:
    """A sample holds a column's header and some cells, which are drawn only when asked for."""

    header: str
    draw: Callable[[], Column]
    """This gives the cells, from the same rows for each of a file's columns."""
    date_format: str | None = None

    @property
    def words(self) -> Names:
        return words(self.header)

    @cached_property
    def cells(self) -> list[str]:
        """These are the cells as text, with "" for every way of writing a missing value."""
        text = pc.utf8_slice_codeunits(as_text(self.draw()), 0, 100)
        return pc.if_else(is_missing(text), "", text).to_pylist()

    @cached_property
    def filled(self) -> list[str]:
        """These are the cells that are not missing."""
        return [cell for cell in self.cells if cell]

    @cached_property
    def values(self) -> list[str]:
        """These are the distinct cells that are not missing, sorted."""
        return sorted(set(self.filled))

    def mostly_matches(self, pattern: str) -> bool:
        return 2 * sum(map(bool, map(re.compile(pattern).search, self.filled))) > len(self.filled)

    @cached_property
    def numbers(self) -> np.ndarray:
        """These are the distinct numbers, sorted, or none if a tenth of the cells are text."""
        try:
            numbers = read_numbers(pa.array(self.filled, TEXT), self.header)
        except InputError:
            numbers = read_numbers(pa.array(self.filled, TEXT), self.header, ".")
        readable = numbers[np.isfinite(numbers)]
        return np.unique(readable if len(readable) >= 0.9 * len(numbers) else readable[:0])

    @property
    def is_flag(self) -> bool:
        return len(self.numbers) > 0 and set(self.numbers) <= {0, 1}

    @cached_property
    def times(self) -> list[np.ndarray]:
        """These are the cells as times, in each plausible order of day and month."""
        readings = []
        for order in [self.date_format] if self.date_format else ["%d/%m/%Y", "%m/%d/%Y"]:
            with suppress(InputError):
                times = read_times(pa.array(self.cells, TEXT), self.header, "UTC", order)
                plausible = (times > _PLAUSIBLE[0]) & (times < _PLAUSIBLE[1])
                if 2 * np.count_nonzero(plausible) > len(self.filled):
                    readings.append(np.where(plausible, times, BAD_TIME))
        return readings

    @property
    def is_days(self) -> bool:
        """This is true if the column holds dates with no time of day."""
        return any(not (times[times > BAD_TIME] % DAY).any() for times in self.times)

    def depends_on(self, other: "ColumnSample") -> bool:
        """Tell whether rows that agree in the other column mostly agree in this one."""
        groups: dict[str, list[str]] = defaultdict(list)
        for key, cell in zip(other.cells, self.cells, strict=False):
            groups[key] += [cell] * bool(key and cell)
        alike = [len(set(cells)) == 1 for cells in groups.values() if len(cells) > 1]
        return 3 * sum(alike) >= 2 * len(alike)
