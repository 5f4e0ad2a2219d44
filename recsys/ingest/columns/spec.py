"""Which column plays which role, from its name and its values together."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from recsys.errors import InputError
from recsys.ingest.columns.names import Names, answers_to, plain
from recsys.ingest.columns.samples import ColumnSample

UNUSED = "none"


@dataclass(frozen=True)
class Role:
    """It goes to the first column with one of its names whose values fit.

    If none fits, a name that is not vague is enough, and reading the column says what is wrong.
    A role with no names, such as a filter's, leaves its column free for another.
    """

    names: Names = ()
    """In the form that `plain` gives, the likeliest first."""
    fits: Callable[[ColumnSample], bool] = lambda column: bool(column.filled)
    vague: Names = ()
    """Names that count only if the values fit. They come last, unless `names` has them too."""

    def pick(
        self,
        known: Mapping[str, list[int]],
        taken: set[int],
        columns: Sequence[ColumnSample] | None,
    ) -> int | None:
        """`known` has the columns that each name matches. With no `columns`, names decide."""
        names = [name for name in (*self.names, *self.vague) if name in known]
        places = [(name, at) for name in names for at in known[name] if at not in taken]
        sure = next((at for name, at in places if name not in self.vague), None)
        if columns is None or all(at == sure for _, at in places):
            return sure
        return next((at for _, at in places if self.fits(columns[at])), sure)


def by_names(**roles: Names) -> dict[str, Role]:
    return {role: Role(names) for role, names in roles.items()}


def extra_columns(headers: Sequence[str]) -> dict[str, str]:
    """Each under a role that names the option."""
    return {f"source.extra_columns {header}": header for header in headers}


@dataclass(frozen=True)
class ColumnSpec:
    """The columns to take from a table."""

    required: Mapping[str, Role]
    optional: Mapping[str, Role] = field(default_factory=dict)
    named: Mapping[str, str] = field(default_factory=dict)
    """Headers that the user gave for some roles, or `UNUSED`. The table must have them."""
    hints: Mapping[str, str] = field(default_factory=dict)
    """The same, where they may be meant for another table."""
    rest: bool = False
    """Also take every other column, under its own header."""
    option: str = "source.columns"
    """Where the user can name a column."""

    def find(
        self, header: Sequence[str], columns: Sequence[ColumnSample] | None = None
    ) -> dict[str, int]:
        """The position of each role that the header has."""
        roles, given = {**self.required, **self.optional}, {**self.hints, **self.named}
        found: dict[str, int] = {}
        for role in (role for role in roles if given.get(role, UNUSED) != UNUSED):
            places = [at for at, cell in enumerate(header) if cell.strip() == given[role]]
            places += [
                at for at, cell in enumerate(header) if plain(cell) == plain(given[role]) != ""
            ]
            if places:
                found[role] = places[0]
        known = defaultdict(list)
        for at, cell in enumerate(header):
            for name in answers_to(cell):
                known[name].append(at)
        for role in roles:
            if role not in found and role not in self.named and given.get(role) != UNUSED:
                taken = {at for other, at in found.items() if roles[other].names}
                if (place := roles[role].pick(known, taken, columns)) is not None:
                    found[role] = place
        return found

    def lacking(self, found: Mapping[str, int]) -> list[str]:
        roles = [*self.required, *self.optional]
        named = [role for role in roles if self.named.get(role, UNUSED) != UNUSED]
        return [role for role in (*self.required, *named) if role not in found]

    def fits(self, header: Sequence[str]) -> bool:
        return not self.lacking(self.find(header))

    def choose(self, columns: Sequence[ColumnSample], file: str) -> dict[str, int]:
        """The position of each column to take, or an error that lists the columns found."""
        header = [column.header.strip() for column in columns]
        found = self.find(header, columns)
        if lacking := self.lacking(found):
            raise self.missing(lacking[0], header, file)
        for role, at in found.items():
            if header.count(header[at]) > 1:
                raise InputError(
                    f'{file}: two columns are called "{header[at]}", so either could be the '
                    f"{role}. Rename or remove one."
                )
        if self.rest:
            taken, roles = set(found.values()), {*self.required, *self.optional}
            for at, cell in enumerate(header):
                if at not in taken and cell and cell not in roles:
                    found.setdefault(cell, at)
        return found

    def missing(self, role: str, header: Sequence[str], file: str) -> InputError:
        listed = ", ".join(f'"{cell[:40]}"' for cell in header[:40]) or "none"
        if self.named.get(role, UNUSED) != UNUSED:
            option = f"{self.option}.{role}" if role.isidentifier() else "source.where"
            option = role.split()[0] if role.startswith("source.") else option
            return InputError(
                f'{file}: there is no column "{self.named[role]}", which {option} names. '
                f"Columns found: {listed}."
            )
        layout = (
            " If the file has no header, list its columns in source.header, and if they are run "
            "together, set source.delimiter."
        )
        return InputError(
            f"{file}: no column is recognised as {role}. Columns found: {listed}. "
            f"Name it in {self.option}.{role}.{layout * (self.option == 'source.columns')}"
        )
