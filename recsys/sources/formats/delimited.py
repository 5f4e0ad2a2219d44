"""CSV, TSV and `::` files. Every cell is read as text."""

import csv
from contextlib import suppress
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from recsys.errors import InputError
from recsys.sources.columns import Wanted
from recsys.sources.formats.decoding import as_utf8
from recsys.sources.formats.form import (
    HEADER_CHARACTERS,
    MAX_ROW_BYTES,
    Form,
    cell_reader,
    find_form,
    one_character,
    split,
)
from recsys.sources.formats.part import HEADER_LINES, MALFORMED, Part
from recsys.sources.source import Dialect

QUICK_BLOCK_BYTES = 2**20


def read_delimited(path: Path, name: str, wanted: Wanted, dialect: Dialect) -> list[Part]:
    with TemporaryDirectory() as scratch:
        text, notes = as_utf8(path, name, dialect.encoding, Path(scratch))
        with text.open(encoding="utf-8-sig", errors="replace") as file:
            lines = [file.readline(HEADER_CHARACTERS) for _ in range(HEADER_LINES)]
        if not any(line.strip() for line in lines):
            return []
        form = find_form(lines, path.name, wanted, dialect)
        chosen = wanted.choose(form.header, name)
        table = _read_rows(text, name, form, sorted(set(chosen.values())), lines)
    columns = {role: table[str(at)] for role, at in chosen.items()}
    if (mark := one_character(form.delimiter)) != form.delimiter and form.quote:
        columns = {
            role: pc.replace_substring(cells, mark, form.delimiter)
            for role, cells in columns.items()
        }
    if MALFORMED in table.column_names:
        columns[MALFORMED] = table[MALFORMED]
    return [Part(name, form.header, chosen, columns, form.skipped + 1, tuple(notes))]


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
    rows = [
        split(row.text, form.delimiter, form.quote, form.escape) + [""] * width for row in ragged
    ]
    mended = {str(at): pa.array([cells[at] for cells in rows], pa.string()) for at in places}
    mended[MALFORMED] = pa.array([any(map(str.strip, cells[width:])) for cells in rows], pa.bool_())
    table = table.append_column(MALFORMED, pa.repeat(False, len(table)))
    was_ragged = np.zeros(len(table) + len(rows), bool)
    was_ragged[[row.number - form.skipped - 1 for row in ragged]] = True
    order = np.empty(len(was_ragged), np.int64)
    order[np.argsort(was_ragged, kind="stable")] = np.arange(len(order))
    return pa.concat_tables([table, pa.table(mended)]).take(order)
