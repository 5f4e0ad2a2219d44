"""This module reads Excel and OpenDocument workbooks. Every cell is read as text."""

import re
import zipfile
from collections.abc import Iterator
from datetime import date, time
from functools import partial, reduce
from pathlib import Path

import pyarrow as pa

from recsys.config.options import nearest
from recsys.errors import InputError
from recsys.ingest.columns.spec import ColumnSpec, draw_rows
from recsys.ingest.files.formats.part import HEADER_LINES, FilePart, RowBatch, header_fit
from recsys.ingest.files.formats.unpacking import members
from recsys.ingest.source import Dialect

MAX_CELLS = 50_000_000
_EXACT = 1e15
"""A spreadsheet keeps 15 digits of a number."""


def read_workbook(path: Path, name: str, spec: ColumnSpec, dialect: Dialect) -> Iterator[FilePart]:
    """Open the sheets that the study lists, or else those that name the most columns of `spec`."""
    sheets = {title: rows for title, rows in _sheets(path, name, dialect.sheets).items() if rows}
    headers = {title: _header(rows, spec, dialect) for title, rows in sheets.items()}
    fit = {title: header_fit([header], 0, spec) for title, (header, _) in headers.items()}
    titles = [title for title in sheets if dialect.sheets or fit[title] == max(fit.values())]
    note = f"{name}: read the sheets {', '.join(titles)}. source.sheets chooses others."
    notes = (note,) if len(sheets) > 1 and not dialect.sheets else ()
    for title in titles:
        header, skipped = headers[title]
        label = name if len(sheets) == 1 else f"{name}, sheet {title}"
        yield _part(label, header, sheets[title][skipped:], skipped + 1, notes)


def _part(
    name: str, header: list[str], rows: list[list], first: int, notes: tuple[str, ...]
) -> FilePart:
    def sample(at: int) -> pa.Array:
        return pa.array([_text(rows[row][at]) for row in draw_rows(len(rows))], pa.string())

    def column(at: int) -> pa.ChunkedArray:
        _refuse_swapped_dates([row[at] for row in rows], f'{name}, column "{header[at]}"')
        return pa.chunked_array([[_text(row[at]) for row in rows]], pa.string())

    def read(places: list[int]) -> list[RowBatch]:
        return [RowBatch({at: column(at) for at in places})]

    return FilePart(name, header, sample, read, first, notes)


def _sheets(path: Path, name: str, listed: list[str]) -> dict[str, list[list]]:
    """Load the rows of the listed sheets, or else of the visible ones, by title."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            for member in members(archive, name):
                if member.filename.startswith("xl/worksheets/"):
                    _refuse_oversized(archive.read(member), name)
    try:
        with CalamineWorkbook.from_path(path) as book:
            for title in listed:
                if title not in book.sheet_names:
                    cure = nearest(title, book.sheet_names)
                    raise InputError(f'{name}: there is no sheet "{title}". {cure}')
            shown = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
            sheet = partial(book.get_sheet_by_name, load_merged_cells=False)
            return {one: sheet(one).to_python(skip_empty_area=False) for one in listed or shown}
    except CalamineError as error:
        raise InputError(f"{name}: it is not a workbook ({error}). Save it again.") from None


def _refuse_oversized(sheet: bytes, name: str) -> None:
    """Refuse a sheet with a far cell, since calamine allocates every cell up to the furthest."""
    filled = re.findall(rb'c r="([A-Z]+)(\d+)"[^>/]*>', sheet)
    rows = max((int(row) for _, row in filled), default=0)
    last = max({letters for letters, _ in filled}, key=lambda one: (len(one), one), default=b"")
    if rows * reduce(lambda count, letter: count * 26 + letter - 64, last, 0) > MAX_CELLS:
        raise InputError(
            f"{name}: a sheet reaches column {last.decode()} and row {rows:,}, over the limit of "
            f"{MAX_CELLS:,} cells. Delete any stray cell far from the table, or save it as CSV."
        )


def _refuse_swapped_dates(cells: list, place: str) -> None:
    """Refuse dates that a spreadsheet read month first: 03/04 is 4 March, and 13/04 stays text."""
    dates = [cell for cell in cells if isinstance(cell, date)]
    if any(day.day != day.month for day in dates) and all(day.day <= 12 for day in dates):
        for cell in cells:
            if isinstance(cell, str) and re.match(r"\d\d?[/.-]\d\d?[/.-]\d\d", cell):
                raise InputError(
                    f'{place}: "{cell[:40]}" is text, and only days up to the 12th are dates, as '
                    "when a spreadsheet has swapped day and month. Give the file that it was "
                    "made from, or import that again with the right order."
                )


def _header(rows: list[list], spec: ColumnSpec, dialect: Dialect) -> tuple[list[str], int]:
    """Return the header, and the number of rows before the data."""
    if dialect.header:
        return dialect.header[: len(rows[0])], 0
    top = [[_text(cell) for cell in row] for row in rows[:HEADER_LINES]]
    at = max(range(len(top)), key=lambda at: (header_fit(top, at, spec), any(top[at])))
    return top[at], at + 1


def _text(cell: object) -> str:
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell)) if abs(cell) < _EXACT else f"{cell:.14E}"
    return cell.isoformat() if isinstance(cell, date | time) else str(cell)
