"""CSV, TSV and `::` files. Every cell is read as text."""

import csv
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
from pyarrow import csv as arrow_csv

from recsys.errors import InputError
from recsys.sources.columns import Wanted
from recsys.sources.formats.layouts import known_layout
from recsys.sources.formats.part import HEADER_LINES, MALFORMED, Part
from recsys.sources.formats.unpacking import as_utf8
from recsys.sources.source import Dialect

BLOCK_BYTES = 2**24
"""Also the limit on the length of a row."""
_HEADER_CHARACTERS = 100_000
_UNIT = "\x1f"
"""Stands for a delimiter of several characters, which the readers do not take."""


@dataclass(frozen=True)
class _Form:
    delimiter: str
    quote: str
    escape: str | None
    header: list[str]
    skipped: int
    """Lines before the first row."""


def read_delimited(path: Path, name: str, wanted: Wanted, dialect: Dialect) -> list[Part]:
    with TemporaryDirectory() as scratch:
        text, notes = as_utf8(path, name, dialect.encoding, Path(scratch))
        with text.open(encoding="utf-8-sig", errors="replace") as file:
            lines = [file.readline(_HEADER_CHARACTERS) for _ in range(HEADER_LINES)]
        if not any(line.strip() for line in lines):
            return []
        form = _find_form(lines, path.name, wanted, dialect)
        chosen = wanted.choose(form.header, name)
        table = _read_rows(text, name, form, sorted(set(chosen.values())), lines)
    columns = {role: table[str(at)] for role, at in chosen.items()}
    if MALFORMED in table.column_names:
        columns[MALFORMED] = table[MALFORMED]
    return [Part(name, form.header, chosen, columns, form.skipped + 1, tuple(notes))]


def _find_form(lines: list[str], file_name: str, wanted: Wanted, dialect: Dialect) -> _Form:
    """The header is the line that names most of the wanted columns; titles may come above it."""
    first = next(line for line in lines if line.strip())
    if not dialect.header and (layout := known_layout(file_name, first)):
        return _Form(layout.delimiter, "", None, layout.header.split(), 0)
    forms = []
    for number, line in enumerate(lines, 1):
        if line.strip():
            delimiter, quote = _sniff(line.strip("\n"))
            delimiter = dialect.delimiter or ("::" if "::" in line else delimiter)
            quote = quote if dialect.quote is None else dialect.quote
            cells = _split(line.replace(delimiter, _single(delimiter)), delimiter, quote, None)
            if dialect.header:
                skipped = number if cells == dialect.header else 0
                return _Form(delimiter, quote, dialect.escape, dialect.header, skipped)
            forms.append(_Form(delimiter, quote, dialect.escape, cells, number))
            if len(wanted.find(cells)) > 1 and wanted.fits(cells):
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


def _single(delimiter: str) -> str:
    return delimiter if len(delimiter.encode()) == 1 else _UNIT


def _split(line: str, delimiter: str, quote: str, escape: str | None) -> list[str]:
    quoting = csv.QUOTE_MINIMAL if quote else csv.QUOTE_NONE
    reader = csv.reader(
        [line],
        delimiter=_single(delimiter),
        quotechar=quote or None,
        escapechar=escape,
        quoting=quoting,  # type: ignore[arg-type]
        skipinitialspace=True,
    )
    return next(reader, [])


def _read_rows(path: Path, name: str, form: _Form, places: list[int], lines: list[str]) -> pa.Table:
    kept = [str(at) for at in places]
    if not any(lines[form.skipped :]) and form.skipped < HEADER_LINES:
        return pa.table({column: pa.array([], pa.string()) for column in kept})
    content: Path | pa.Buffer = path
    if _single(form.delimiter) != form.delimiter:
        content = pa.py_buffer(path.read_bytes().replace(form.delimiter.encode(), _UNIT.encode()))
    try:
        return _parse(content, form, kept, None)
    except pa.ArrowInvalid:
        ragged: list[arrow_csv.InvalidRow] = []
        table = _parse(content, form, kept, ragged)
        return _with_ragged(table, ragged, name, form, places)


def _parse(
    content: Path | pa.Buffer, form: _Form, kept: list[str], ragged: list | None
) -> pa.Table:
    def set_aside(row: arrow_csv.InvalidRow) -> str:
        (ragged if ragged is not None else []).append(row)
        return "skip"

    return arrow_csv.read_csv(
        pa.input_stream(content, compression=None),
        arrow_csv.ReadOptions(
            column_names=[str(at) for at in range(len(form.header))],
            skip_rows=form.skipped,
            block_size=BLOCK_BYTES,
            use_threads=ragged is None,  # Arrow numbers rows only on one thread.
        ),
        arrow_csv.ParseOptions(
            delimiter=_single(form.delimiter),
            quote_char=form.quote or False,
            escape_char=form.escape or False,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=None if ragged is None else set_aside,
        ),
        arrow_csv.ConvertOptions(
            column_types=dict.fromkeys(kept, pa.string()), include_columns=kept
        ),
    )


def _with_ragged(
    table: pa.Table, ragged: list[arrow_csv.InvalidRow], name: str, form: _Form, places: list[int]
) -> pa.Table:
    """Put back rows of another width. Empty cells at the end may be missing or spare."""
    width, rows = len(form.header), []
    for row in ragged:
        if form.quote and "\n" in row.text.strip() and row.text.count(form.quote) % 2:
            raise InputError(
                f"{name}: row {row.number} opens a quote that it does not close, which would "
                'swallow the rows after it. Close it, or set source.quote to "" or source.escape.'
            )
        rows.append(_split(row.text, form.delimiter, form.quote, form.escape) + [""] * width)
    mended = {str(at): pa.array([cells[at] for cells in rows], pa.string()) for at in places}
    mended[MALFORMED] = pa.array([any(map(str.strip, cells[width:])) for cells in rows], pa.bool_())
    table = table.append_column(MALFORMED, pa.repeat(False, len(table)))
    was_ragged = np.zeros(len(table) + len(rows), bool)
    was_ragged[[row.number - form.skipped - 1 for row in ragged]] = True
    order = np.empty(len(was_ragged), np.int64)
    order[np.argsort(was_ragged, kind="stable")] = np.arange(len(order))
    return pa.concat_tables([table, pa.table(mended)]).take(order)
