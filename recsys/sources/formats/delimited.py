"""CSV, TSV and `::` files. Every cell is read as text."""

import csv
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, partial
from io import StringIO
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from recsys.errors import InputError
from recsys.sources.cells import TEXT
from recsys.sources.columns import Wanted
from recsys.sources.formats.decoding import as_utf8
from recsys.sources.formats.form import (
    MAX_ROW_BYTES,
    Form,
    cell_reader,
    find_form,
    one_character,
    split,
)
from recsys.sources.formats.header import HEADER_LINES
from recsys.sources.formats.layouts import known_layout
from recsys.sources.formats.part import MALFORMED, Part
from recsys.sources.source import Dialect

QUICK_BLOCK_BYTES = 2**20
_TOP_CHARACTERS = 2**22
_STRETCHES, _STRETCH_BYTES = 32, 2**14
_NO_ROW = re.compile(r"\s*(```|~~~|\(\d+ rows?( affected)?\))\s*")
"""What ends a table that was copied from Markdown or from a database's console."""


def read_delimited(path: Path, name: str, wanted: Wanted, dialect: Dialect) -> Iterator[Part]:
    layout = None if dialect.header else known_layout(path)
    with TemporaryDirectory() as scratch:
        published_in = layout.encoding if layout else None
        text, notes = as_utf8(path, name, dialect.encoding, Path(scratch), published_in)
        with text.open(encoding="utf-8-sig", errors="replace") as file:
            lines = file.read(_TOP_CHARACTERS).split("\n", HEADER_LINES)[:HEADER_LINES]
        if not any(line.strip() for line in lines):
            return
        if layout:
            form = Form(layout.delimiter, "", None, layout.header.split(), 0)
        else:
            form = find_form(lines, name, wanted, dialect)
        some = cache(partial(_some_rows, text, form))
        yield Part(
            name,
            form.header,
            sample=lambda at: pa.array([row[at] if at < len(row) else "" for row in some()], TEXT),
            read=partial(_read_columns, text, name, form, lines),
            first_row=form.skipped + 1,
            notes=tuple(notes),
        )


def _some_rows(path: Path, form: Form) -> list[list[str]]:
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


def _read_columns(
    path: Path, name: str, form: Form, lines: list[str], places: list[int]
) -> dict[int, pa.ChunkedArray]:
    table = _read_rows(path, name, form, places, lines)
    columns = {int(at): table[at] for at in table.column_names}
    if (mark := one_character(form.delimiter)) != form.delimiter and form.quote:
        columns |= {at: pc.replace_substring(columns[at], mark, form.delimiter) for at in places}
    return columns


def _read_rows(path: Path, name: str, form: Form, places: list[int], lines: list[str]) -> pa.Table:
    kept = [str(at) for at in places]
    if not any(lines[form.skipped :]) and form.skipped < HEADER_LINES:
        return pa.table({column: pa.array([], pa.string()) for column in kept})
    content: Path | pa.Buffer = path
    if (mark := one_character(form.delimiter)) != form.delimiter:
        content = pa.py_buffer(path.read_bytes().replace(form.delimiter.encode(), mark.encode()))
    # Most files have one whole row on each line, and are read several times as fast for it.
    with suppress(pa.ArrowInvalid):
        table = _parse(content, form, kept, None)
        if form.skipped + len(table) == _line_count(path):
            return table
        del table
    _refuse_open_quotes(path, name, form)
    ragged: list[arrow_csv.InvalidRow] = []
    return _with_ragged(_parse(content, form, kept, ragged), ragged, form, places)


def _line_count(path: Path) -> int:
    count, last = 0, b""
    with path.open("rb") as file:
        while block := file.read(2**20):
            count += int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))
            last = block[-1:]
    return count + (last != b"\n")


def _refuse_open_quotes(path: Path, name: str, form: Form) -> None:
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


def _are_rows(cells: list[str], form: Form) -> bool:
    """A later row's inch mark can close an open quote. Prose has commas, but seldom tabs."""
    mark = one_character(form.delimiter)
    widths = {line.count(mark) + 1 for line in mark.join(cells).splitlines()}
    return mark not in ",; " and widths == {len(form.header)}


def _parse(content: Path | pa.Buffer, form: Form, kept: list[str], ragged: list | None) -> pa.Table:
    """With a list for `ragged` rows, which is slower, cells may also span lines."""

    def set_aside(row: arrow_csv.InvalidRow) -> str:
        (ragged if ragged is not None else []).append(row)
        return "skip"

    return arrow_csv.read_csv(
        pa.input_stream(content, compression=None),
        arrow_csv.ReadOptions(
            column_names=[str(at) for at in range(len(form.header))],
            skip_rows=form.skipped,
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
    table: pa.Table, ragged: list[arrow_csv.InvalidRow], form: Form, places: list[int]
) -> pa.Table:
    """Put back rows of another width. Empty cells at the end may be missing or spare."""
    if not ragged:
        return table
    width = len(form.header)
    lines = ("" if _NO_ROW.fullmatch(row.text) else row.text for row in ragged)
    rows = [split(line, form.delimiter, form.quote, form.escape) + [""] * width for line in lines]
    mended = {str(at): pa.array([cells[at] for cells in rows], pa.string()) for at in places}
    mended[str(MALFORMED)] = pa.array(
        [any(map(str.strip, cells[width:])) for cells in rows], pa.bool_()
    )
    table = table.append_column(str(MALFORMED), pa.repeat(False, len(table)))
    was_ragged = np.zeros(len(table) + len(rows), bool)
    was_ragged[[row.number - form.skipped - 1 for row in ragged]] = True
    order = np.empty(len(was_ragged), np.int64)
    order[np.argsort(was_ragged, kind="stable")] = np.arange(len(order))
    return pa.concat_tables([table, pa.table(mended)]).take(order)
