"""Which of the first rows of a text file or a sheet is its header."""

from collections.abc import Sequence

from recsys.ingest.columns.spec import ColumnSpec

HEADER_LINES = 50
"""How far down a file its header may be."""


def header_fit(rows: Sequence[list[str]], at: int, wanted: ColumnSpec) -> tuple[bool, int]:
    """Whether a row names the columns that are needed, and how many of the wanted it names.

    A row of data may hold a word such as Movie. It then names nothing: the word comes again in
    its column, or the row is below a full one of its width and has a number or little more to show.
    """
    row, found = rows[at], wanted.find(rows[at])
    alike = [other for other in rows if len(other) == len(row) and other != row]
    again = all(any(other[place] == row[place] for other in alike) for place in found.values())
    above = [other for other in rows[:at] if len(other) == len(row) > 1 and all(other)]
    numbered = bool(above) and any(cell.strip().isdigit() for cell in row)
    if (
        again
        or numbered
        or any(len(found) <= max(len(wanted.find(other)), 1) for other in above[-1:])
    ):
        return False, 0
    return not wanted.lacking(found), len(found)
