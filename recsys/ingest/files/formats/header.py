"""A table's header is found among its first rows, or made from the fields of nested records."""

from collections.abc import Mapping, Sequence

from recsys.errors import InputError
from recsys.ingest.columns.names import INSIDE
from recsys.ingest.columns.spec import ColumnSpec

HEADER_LINES = 50
"""The header must be within so many lines of the top."""


def header_fit(rows: Sequence[list[str]], at: int, spec: ColumnSpec) -> tuple[bool, int]:
    """Return whether row `at` names all the required columns, and how many roles it names.

    A row of data may hold a word such as "Movie". Such a row names nothing if the word comes again
    in its column, or if a full row of the same width is above it and it holds a number or names no
    more than that row.
    """
    row, found = rows[at], spec.find(rows[at])
    alike = [other for other in rows if len(other) == len(row) and other != row]
    again = all(any(other[place] == row[place] for other in alike) for place in found.values())
    above = [other for other in rows[:at] if len(other) == len(row) > 1 and all(other)]
    numbered = bool(above) and any(cell.strip().isdigit() for cell in row)
    no_better = bool(above) and len(found) <= max(len(spec.find(above[-1])), 1)
    if again or numbered or no_better:
        return False, 0
    return not spec.lacking(found), len(found)


def with_records(
    header: Sequence[str], lists: Mapping[str, Sequence[str]], spec: ColumnSpec, name: str
) -> tuple[str | None, list[str]]:
    """Choose the list whose records are the rows, and return it with the header that it gives.

    Exports of analytics hold a list of records in each row. `lists` has the fields of each such
    column, and is empty if the outer columns are enough. For example, this row has the header
    `user, items[].id`, and is read as two rows:

        {"user": "u", "items": [{"id": 1}, {"id": 2}]}
    """
    opened = {
        key: [*(cell for cell in header if cell != key), *(key + INSIDE + one for one in fields)]
        for key, fields in lists.items()
    }
    fitting = [key for key in opened if spec.fits(opened[key])]
    if len(fitting) > 1:
        raise InputError(
            f'{name}: the rows could be the records of "{fitting[0]}" or of "{fitting[1]}". Name '
            f'the item in {spec.option}.item_id, as in "{opened[fitting[0]][len(header) - 1]}".'
        )
    key = next(iter(fitting or opened), None)
    return key, [*header] if key is None else opened[key]
