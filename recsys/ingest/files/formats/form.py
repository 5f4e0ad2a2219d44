"""How a delimited file is written: its delimiter, its quotes, and where its header is."""

import csv
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from recsys.errors import InputError
from recsys.ingest.columns.spec import ColumnSpec
from recsys.ingest.files.formats.header import header_fit
from recsys.ingest.source import Dialect

MAX_ROW_BYTES = 2**24
_SNIFFED_CHARACTERS = 10_000
_UNIT = "\x1f"
"""Stands for a delimiter of several characters, which the readers do not take."""


@dataclass(frozen=True)
class CsvDialect:
    delimiter: str
    quote: str
    escape: str | None
    header: list[str]
    skipped: int
    """Lines before the first row."""


def find_form(lines: list[str], name: str, wanted: ColumnSpec, dialect: Dialect) -> CsvDialect:
    """The header is the first line that names the needed columns; titles may come above it."""
    tried = []
    for at, line in enumerate(lines):
        if line.strip():
            delimiter, quote = _marks(line, lines, dialect)
            rows = [_cells(one, delimiter, quote) for one in lines]
            if dialect.header:
                skipped = at + 1 if rows[at] == dialect.header else 0
                return CsvDialect(delimiter, quote, dialect.escape, dialect.header, skipped)
            form = CsvDialect(delimiter, quote, dialect.escape, rows[at], at + 1)
            fits, named = header_fit(rows, at, wanted)
            if fits and len(form.header) > 1:
                return form
            tried.append(((named, len(form.header) > 1), form))
    (named, _), form = max(tried, key=lambda one: one[0])
    if not named and wanted.fits(form.header):
        raise InputError(
            f"{name}: it has no header, since row {form.skipped} is like the others. Add one or, "
            "for events, list the columns in source.header."
        )
    return form


def _marks(line: str, lines: list[str], dialect: Dialect) -> tuple[str, str]:
    """The delimiter and quote that a line would have as the header."""
    delimiter, quote = _sniff(line[:_SNIFFED_CHARACTERS])
    quote = quote if dialect.quote is None else dialect.quote
    if "::" in line:
        delimiter = "::"
    elif delimiter not in line and _are_spaced(line, lines, quote):
        delimiter = " "
    delimiter = dialect.delimiter or delimiter
    if quote and f"{delimiter} " in line and any(f"{delimiter} {quote}" in one for one in lines):
        delimiter += " " * (line.count(delimiter) == line.count(f"{delimiter} "))
    return delimiter, quote


def _are_spaced(line: str, lines: list[str], quote: str) -> bool:
    """A title has spaces too, but the rows below it have another delimiter, or other widths."""
    rows = [_cells(one, " ", quote) for one in lines if one.strip()]
    width = len(_cells(line, " ", quote))
    alike = [row for row in rows if len(row) == width and not {*row[0]} & {*",;|\t"}]
    return width > 1 and 2 * len(alike) > len(rows)


def _cells(line: str, delimiter: str, quote: str) -> list[str]:
    line = line.strip(" ") if delimiter == " " else line
    return split(line.replace(delimiter, one_character(delimiter)), delimiter, quote, None)


@lru_cache(maxsize=256)
def _sniff(line: str) -> tuple[str, str]:
    """The delimiter and quote of one line. Rows would mislead: genres hold `|`, numbers commas."""
    import duckdb

    with TemporaryDirectory() as scratch, duckdb.connect(config={"threads": 1}) as database:
        sample = Path(scratch, "line.csv")
        sample.write_text(line + "\n", encoding="utf-8")
        query = "select Delimiter, Quote from sniff_csv(?, all_varchar=true, ignore_errors=true)"
        try:
            delimiter, quote = database.execute(query, [str(sample)]).fetchall()[0]
        except duckdb.Error:
            return ",", '"'
    return delimiter, quote if len(quote) == 1 else '"'


def one_character(delimiter: str) -> str:
    return delimiter if len(delimiter.encode()) == 1 else _UNIT


def split(line: str, delimiter: str, quote: str, escape: str | None) -> list[str]:
    return next(cell_reader([line], delimiter, quote, escape, skipinitialspace=True), [])


def cell_reader(
    lines: Iterable[str], delimiter: str, quote: str, escape: str | None, **more: Any
) -> Any:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_BYTES))
    quoting = {"quotechar": quote} if quote else {"quoting": csv.QUOTE_NONE}
    return csv.reader(
        lines, delimiter=one_character(delimiter), escapechar=escape, **more | quoting
    )
