"""CSV, TSV and `::` files. Every cell is read as text."""

import csv
import re
from collections.abc import Generator, Iterator
from functools import cache, partial
from io import StringIO
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from recsys.errors import InputError
from recsys.ingest.columns.cells import TEXT
from recsys.ingest.columns.spec import ColumnSpec
from recsys.ingest.files.formats.decoding import as_utf8
from recsys.ingest.files.formats.form import (
    MAX_ROW_BYTES,
    CsvDialect,
    cell_reader,
    find_form,
    one_character,
    split,
)
from recsys.ingest.files.formats.header import HEADER_LINES
from recsys.ingest.files.formats.layouts import known_layout
from recsys.ingest.files.formats.part import MALFORMED, FilePart, RowBatch
from recsys.ingest.source import Dialect

BATCH_BYTES = 2**24
QUICK_BLOCK_BYTES = 2**20
_TOP_CHARACTERS = 2**22
_STRETCHES, _STRETCH_BYTES = 32, 2**14
_NO_ROW = re.compile(r"\s*(```|~~~|\(\d+ rows?( affected)?\))\s*")
"""What ends a table that was copied from Markdown or from a database's console."""


def read_delimited(
    path: Path, name: str, wanted: ColumnSpec, dialect: Dialect
) -> Iterator[FilePart]:
    layout = None if dialect.header else known_layout(path)
    with TemporaryDirectory() as scratch:
        published_in = layout.encoding if layout else None
        text, notes = as_utf8(path, name, dialect.encoding, Path(scratch), published_in)
        with text.open(encoding="utf-8-sig", errors="replace") as file:
            lines = file.read(_TOP_CHARACTERS).split("\n", HEADER_LINES)[:HEADER_LINES]
        if not any(line.strip() for line in lines):
            return
        if layout:
            form = CsvDialect(layout.delimiter, "", None, layout.header.split(), 0)
        else:
            form = find_form(lines, name, wanted, dialect)
        some = cache(partial(_some_rows, text, form))
        yield FilePart(
            name,
            form.header,
            sample=lambda at: pa.array([row[at] if at < len(row) else "" for row in some()], TEXT),
            read=partial(_read_batches, text, name, form, lines),
            first_row=form.skipped + 1,
            notes=tuple(notes),
        )


def _some_rows(path: Path, form: CsvDialect) -> list[list[str]]:
    """The rows of stretches all over the file. One that starts inside a cell has other widths."""
    size, mark = path.stat().st_size, one_character(form.delimiter)
    step = max(size // _STRETCHES, _STRETCH_BYTES)
    rows: list[list[str]] = []
    with path.open("rb") as file:
        for start in range(0, size, step):
            file.seek(start)
            text = (file.read(_STRETCH_BYTES) + file.readline(_STRETCH_BYTES)).decode(
                errors="replace"
            )
            lines = [*StringIO(text.replace(form.delimiter, mark), None)][
                1 if start else form.skipped :
            ]
            rows += cell_reader(
                lines, form.delimiter, form.quote, form.escape, skipinitialspace=True
            )
    width = len(form.header)
    return [row for row in rows if len(row) > 1 and not any(row[width:]) and row != form.header]


def _read_batches(
    path: Path, name: str, form: CsvDialect, lines: list[str], places: list[int]
) -> Iterator[RowBatch]:
    if not any(lines[form.skipped :]) and form.skipped < HEADER_LINES:
        yield RowBatch({at: pa.chunked_array([], pa.string()) for at in places})
    elif not (yield from _line_by_line(path, form, places)):
        _refuse_open_quotes(path, name, form)
        yield from _cell_by_cell(path, form, places)


def _line_by_line(
    path: Path, form: CsvDialect, places: list[int]
) -> Generator[RowBatch, None, bool]:
    """Most files have one whole row on each line, and are read several times as fast for it.

    It stops, and returns false, at a block that shows this one to be otherwise.
    """
    size, start, skipped = path.stat().st_size, 0, form.skipped
    with path.open("rb") as file:
        while block := file.read(BATCH_BYTES):
            rest = file.readline(MAX_ROW_BYTES)
            # A quote that is still open swallows this empty line, and so shows in the count.
            spare = b"\n" if (rest or block).endswith(b"\n") else b""
            block = _with_one_mark(b"".join([block, rest, spare]), form)
            count = np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")) + (not spare)
            try:
                options = _options(form, places, skipped, None)
                table = arrow_csv.read_csv(pa.py_buffer(block), *options)
            except pa.ArrowInvalid:
                return False
            if skipped + len(table) != count:
                return False
            table = table.slice(0, len(table) - len(spare))
            yield _batch(table, form, start, file.tell() / size)
            start, skipped = start + len(table), 0
    return True


def _cell_by_cell(path: Path, form: CsvDialect, places: list[int]) -> Iterator[RowBatch]:
    """Cells may span lines, and rows may have other widths than the header."""
    content: Path | pa.Buffer = path
    if one_character(form.delimiter) != form.delimiter:
        content = pa.py_buffer(_with_one_mark(path.read_bytes(), form))
    ragged: list[arrow_csv.InvalidRow] = []
    size, start = path.stat().st_size, 0
    options = _options(form, places, form.skipped, ragged)
    with arrow_csv.open_csv(pa.input_stream(content, compression=None), *options) as reader:
        for blocks, rows in enumerate(reader, 1):
            first, count = form.skipped + start + 1, 0
            while count < len(ragged) and ragged[count].number <= first + len(rows) + count:
                count += 1
            table = _with_ragged(pa.table(rows), ragged[:count], first, form, places)
            del ragged[:count]
            yield _batch(table, form, start, min(blocks * MAX_ROW_BYTES / size, 1))
            start += len(table)
        last = _with_ragged(
            reader.schema.empty_table(), ragged, form.skipped + start + 1, form, places
        )
        yield _batch(last, form, start, 1)


def _with_one_mark(text: bytes, form: CsvDialect) -> bytes:
    mark = one_character(form.delimiter)
    return text if mark == form.delimiter else text.replace(form.delimiter.encode(), mark.encode())


def _batch(table: pa.Table, form: CsvDialect, start: int, progress: float) -> RowBatch:
    columns = {int(at): table[at] for at in table.column_names}
    if (mark := one_character(form.delimiter)) != form.delimiter and form.quote:
        for at in columns.keys() - {MALFORMED}:
            columns[at] = pc.replace_substring(columns[at], mark, form.delimiter)
    return RowBatch(columns, start, progress)


def _refuse_open_quotes(path: Path, name: str, form: CsvDialect) -> None:
    """A cell may span lines, but one whose quote is not properly closed has swallowed rows."""
    with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        lines = (line.replace(form.delimiter, one_character(form.delimiter)) for line in file)
        rows = islice(lines, form.skipped, None)
        reader = cell_reader(rows, form.delimiter, form.quote, form.escape, strict=True)
        while True:
            start = reader.line_num + 1
            try:
                if (cells := next(reader, None)) is None:
                    return
                swallowed = reader.line_num > start and _are_rows(cells, form)
            except csv.Error:
                swallowed = reader.line_num > start
            if swallowed:
                raise InputError(
                    f"{name}: line {form.skipped + start} opens a quote that it does not close, "
                    "which would swallow the rows after it. Close it or, if cells are never "
                    'quoted, set source.quote to "".'
                )


def _are_rows(cells: list[str], form: CsvDialect) -> bool:
    """A later row's inch mark can close an open quote. Prose has commas, but seldom tabs."""
    mark = one_character(form.delimiter)
    widths = {line.count(mark) + 1 for line in mark.join(cells).splitlines()}
    return mark not in ",; " and widths == {len(form.header)}


def _options(
    form: CsvDialect, places: list[int], skipped: int, ragged: list | None
) -> tuple[Any, ...]:
    """With a list for `ragged` rows, which is slower, cells may also span lines."""

    def set_aside(row: arrow_csv.InvalidRow) -> str:
        (ragged if ragged is not None else []).append(row)
        return "skip"

    kept = [str(at) for at in places]
    return (
        arrow_csv.ReadOptions(
            column_names=[str(at) for at in range(len(form.header))],
            skip_rows=skipped,
            block_size=QUICK_BLOCK_BYTES if ragged is None else MAX_ROW_BYTES,
            use_threads=ragged is None,  # Arrow numbers rows only on one thread.
        ),
        arrow_csv.ParseOptions(
            delimiter=one_character(form.delimiter),
            quote_char=form.quote or False,
            escape_char=form.escape or False,
            newlines_in_values=ragged is not None,
            ignore_empty_lines=False,
            invalid_row_handler=None if ragged is None else set_aside,
        ),
        arrow_csv.ConvertOptions(
            column_types=dict.fromkeys(kept, pa.string()), include_columns=kept
        ),
    )


def _with_ragged(
    table: pa.Table,
    ragged: list[arrow_csv.InvalidRow],
    first: int,
    form: CsvDialect,
    places: list[int],
) -> pa.Table:
    """Put back rows of another width. Empty cells at the end may be missing or spare.

    `first` is the number of the first of all these rows.
    """
    table = table.append_column(str(MALFORMED), pa.repeat(False, len(table)))
    if not ragged:
        return table
    width = len(form.header)
    lines = ("" if _NO_ROW.fullmatch(row.text) else row.text for row in ragged)
    rows = [split(line, form.delimiter, form.quote, form.escape) + [""] * width for line in lines]
    mended = {str(at): pa.array([cells[at] for cells in rows], pa.string()) for at in places}
    mended[str(MALFORMED)] = pa.array(
        [any(map(str.strip, cells[width:])) for cells in rows], pa.bool_()
    )
    was_ragged = np.zeros(len(table) + len(rows), bool)
    was_ragged[[row.number - first for row in ragged]] = True
    order = np.empty(len(was_ragged), np.int64)
    order[np.argsort(was_ragged, kind="stable")] = np.arange(len(order))
    return pa.concat_tables([table, pa.table(mended)]).take(order)
