"""How a delimited file is written: its delimiter, its quotes, and where its header is."""

import csv
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from recsys.sources.columns import Wanted
from recsys.sources.formats.layouts import known_layout
from recsys.sources.source import Dialect

MAX_ROW_BYTES = 2**24
HEADER_CHARACTERS = 100_000
_UNIT = "\x1f"
"""Stands for a delimiter of several characters, which the readers do not take."""


@dataclass(frozen=True)
class Form:
    delimiter: str
    quote: str
    escape: str | None
    header: list[str]
    skipped: int
    """Lines before the first row."""


def find_form(lines: list[str], file_name: str, wanted: Wanted, dialect: Dialect) -> Form:
    """The header is the line that names most of the wanted columns; titles may come above it."""
    first = next(line for line in lines if line.strip())
    if not dialect.header and (layout := known_layout(file_name, first)):
        return Form(layout.delimiter, "", None, layout.header.split(), 0)
    forms = []
    for number, line in enumerate(lines, 1):
        if line.strip():
            delimiter, quote = _sniff(line.strip("\n"))
            delimiter = dialect.delimiter or ("::" if "::" in line else delimiter)
            quote = quote if dialect.quote is None else dialect.quote
            if f"{delimiter} " in line and any(
                f"{delimiter} {quote}" in one for one in lines if quote
            ):
                delimiter += " " * (line.count(delimiter) == line.count(f"{delimiter} "))
            cells = split(line.replace(delimiter, one_character(delimiter)), delimiter, quote, None)
            if dialect.header:
                skipped = number if cells == dialect.header else 0
                return Form(delimiter, quote, dialect.escape, dialect.header, skipped)
            forms.append(Form(delimiter, quote, dialect.escape, cells, number))
            if len(cells) > 1 and wanted.fits(cells):
                return forms[-1]
    return max(forms, key=lambda form: (len(wanted.find(form.header)), -form.skipped))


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
