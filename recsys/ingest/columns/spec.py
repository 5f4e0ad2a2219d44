"""A `ColumnSpec` says which columns to take from a table, and finds them in its header.

A column is taken either for a role, such as `item_id`, or because an option names it. A role goes
by the column's header and by a `ColumnSample` of its cells. For the header `sku, uid, price` and
the option `source.value: [price]`, the result is:

    {"item_id": 0, "user_id": 1, OptionColumn("source.value", "price", 0): 2}
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.errors import InputError
from recsys.ingest.columns.cells import TEXT, Column, as_text, is_list, is_missing, read_numbers
from recsys.ingest.columns.names import Names, matching_names, normalize, words
from recsys.ingest.columns.suggestions import MANUAL
from recsys.ingest.columns.table import ColumnKey, OptionColumn
from recsys.ingest.columns.times import BAD_TIME, read_times
from recsys.log import DAY

SAMPLE_ROWS = 10_000
CELL_CHARACTERS = 100
_PLAUSIBLE = 10 * 365 * DAY, 130 * 365 * DAY
"""Only times from about 1980 to 2100 suggest that a column holds times."""
UNUSED = "none"
"""The user gives this in place of a header to say that no column has a role."""
Positions: TypeAlias = dict[ColumnKey, int]
"""Each column that is taken has its position in the header, counted from 0."""


class UnrecognisedColumnError(InputError):
    """No column has a role that the table needs, and the user named none for it."""

    def __init__(self, finding: str, cure: str, role: str) -> None:
        super().__init__(finding, cure, role)
        self.finding, self.cure, self.role = finding, cure, role

    def __str__(self) -> str:
        return f"{self.finding} {self.cure}"


def draw_rows(count: int, most: int = SAMPLE_ROWS) -> np.ndarray:
    """Draw the positions of a hundred stretches of rows, which keep an order together."""
    length = max(most // 100, 1)
    stretches = -(-count // length)
    drawn = np.random.default_rng(0).choice(stretches, min(stretches, most // length), False)
    rows = (length * np.sort(drawn)[:, None] + np.arange(length)).ravel()
    return rows[rows < count]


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
    def _drawn(self) -> Column:
        return self.draw()

    @property
    def is_list(self) -> bool:
        return is_list(self._drawn)

    @cached_property
    def _text(self) -> pa.Array:
        drawn = pc.list_slice(self._drawn, 0, 1) if self.is_list else self._drawn
        return pc.utf8_slice_codeunits(as_text(drawn), 0, CELL_CHARACTERS)

    @cached_property
    def blanks(self) -> set[str]:
        """The column writes a missing value in these ways, such as "" and "NULL"."""
        return {*self._text.filter(is_missing(self._text)).unique().to_pylist()}

    @cached_property
    def cells(self) -> list[str]:
        """These are the cells' starts as text, or "" if missing. A list gives its first entry."""
        return pc.if_else(is_missing(self._text), "", self._text).to_pylist()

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


@dataclass(frozen=True)
class Role:
    """A role goes to the first column that has one of its names and whose values fit.

    If no column fits, an unambiguous name is enough, and reading the column says what is wrong.
    """

    names: Names
    """The role has these normalized names, the likeliest first."""
    fits: Callable[[ColumnSample], bool] = lambda column: bool(column.filled)
    """This tells whether a column's values suit the role."""
    ambiguous: Names = ()
    """These names count only if the values fit. They come last, unless `names` has them too."""

    def pick(
        self,
        by_name: Mapping[str, list[int]],
        taken: set[int],
        columns: Sequence[ColumnSample] | None,
    ) -> int | None:
        """Give the position of the role's column. `by_name` has each name's matching columns."""
        names = [name for name in (*self.names, *self.ambiguous) if name in by_name]
        places = [(name, at) for name in names for at in by_name[name] if at not in taken]
        sure = next((at for name, at in places if name not in self.ambiguous), None)
        if columns is None or all(at == sure for _, at in places):
            return sure
        return next((at for _, at in places if self.fits(columns[at])), sure)


def by_names(**roles: Names) -> dict[str, Role]:
    """Make roles that go by their names alone, as long as the column is not empty."""
    return {role: Role(names) for role, names in roles.items()}


def named_by(option: str, headers: Iterable[str]) -> list[OptionColumn]:
    """Make the keys of the columns that an option lists."""
    return [OptionColumn(option, header, at) for at, header in enumerate(headers)]


@dataclass(frozen=True)
class ColumnSpec:
    """A specification lists the columns to take from a table."""

    required: Mapping[str, Role]
    optional: Mapping[str, Role] = field(default_factory=dict)
    named: Mapping[str, str] = field(default_factory=dict)
    """The user gave these headers, or `UNUSED`, for some roles. The table must have them."""
    hints: Mapping[str, str] = field(default_factory=dict)
    """The user gave these headers too, but may have meant them for another table."""
    option_columns: Sequence[OptionColumn] = ()
    """The table must also have these columns, each of which may have a role as well."""
    rest: bool = False
    """If this is true, every other column is taken too, with its header for a role."""
    flattens: bool = False
    """If this is true, nested fields are always columns, and a list of items is a row for each."""
    whole: bool = False
    """If this is true, the rows stay as they are stored, with their lists and records."""
    option: str = "source.columns"
    """In this option, the user can name the column of a role."""

    @property
    def roles(self) -> dict[str, Role]:
        return {**self.required, **self.optional}

    def find(
        self, header: Sequence[str], columns: Sequence[ColumnSample] | None = None
    ) -> Positions:
        """Give the position of each column that the header has. With no `columns`, names decide."""
        roles, given = self.roles, {**self.hints, **self.named}
        stated: dict[ColumnKey, str] = {column: column.header for column in self.option_columns}
        stated |= {role: given[role] for role in roles if given.get(role, UNUSED) != UNUSED}
        found = {key: at for key, name in stated.items() for at in _positions(name, header)[:1]}
        by_name = defaultdict(list)
        for at, cell in enumerate(header):
            for name in matching_names(cell):
                by_name[name].append(at)
        for role in roles:
            if role not in found and role not in self.named and given.get(role) != UNUSED:
                taken = {at for key, at in found.items() if key in roles}
                if (place := roles[role].pick(by_name, taken, columns)) is not None:
                    found[role] = place
        return found

    def lacking(self, found: Positions) -> list[ColumnKey]:
        """List the columns that the table must have and that were not found."""
        named = [role for role in self.roles if self.named.get(role, UNUSED) != UNUSED]
        needed: list[ColumnKey] = [*self.required, *self.option_columns, *named]
        return [key for key in needed if key not in found]

    def fits(self, header: Sequence[str]) -> bool:
        """Tell whether a header names all the columns that the table must have."""
        return not self.lacking(self.find(header))

    def choose(self, columns: Sequence[ColumnSample], file: str) -> Positions:
        """Give the position of each column to take, or stop if one is missing or doubled."""
        header = [column.header.strip() for column in columns]
        found = self.find(header, columns)
        if lacking := self.lacking(found):
            raise self.missing(lacking[0], header, file)
        for key, at in found.items():
            if header.count(header[at]) > 1:
                what = key if isinstance(key, str) else f"one that {key.option} names"
                raise InputError(
                    f'{file}: two columns are called "{header[at]}", so either could be the '
                    f"{what}. Rename or remove one."
                )
        if self.rest:
            taken, roles = set(found.values()), self.roles
            for at, cell in enumerate(header):
                if at not in taken and cell and cell not in roles:
                    found.setdefault(cell, at)
        return found

    def missing(self, key: ColumnKey, header: Sequence[str], file: str) -> InputError:
        """Make the error for a column that is not in the header."""
        listed = ", ".join(f'"{cell[:40]}"' for cell in header[:40]) or "none"
        if isinstance(key, str) and self.named.get(key, UNUSED) != UNUSED:
            key = OptionColumn(f"{self.option}.{key}", self.named[key])
        if isinstance(key, OptionColumn):
            return InputError(
                f'{file}: there is no column "{key.header}", which {key.option} names. '
                f"Columns found: {listed}."
            )
        layout = (
            " If the file has no header, list its columns in source.header, and if they are run "
            f"together, set source.delimiter. {MANUAL}"
        )
        finding = f"{file}: no column is recognised as {key}. Columns found: {listed}."
        cure = f"Name it in {self.option}.{key}.{layout * (self.option == 'source.columns')}"
        return UnrecognisedColumnError(finding, cure, key)


def _positions(name: str, header: Sequence[str]) -> list[int]:
    """Find the columns of a name that the user gave: spelt exactly so, or else once normalized."""
    exact = [at for at, cell in enumerate(header) if cell.strip() == name]
    return exact or [
        at for at, cell in enumerate(header) if normalize(cell) == normalize(name) != ""
    ]
