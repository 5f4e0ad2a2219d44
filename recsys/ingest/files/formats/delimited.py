"""This module reads CSV, TSV and `::` files. Every cell is read as text.

The delimiter, the quote and the header are found from the first lines. The file is then read on the
assumption that each line is one whole row, which is several times as fast. If a block shows
otherwise, the reading starts again, cell by cell.
"""

import csv
import re
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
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
from recsys.ingest.columns.spec import SAMPLE_ROWS, ColumnSpec
from recsys.ingest.files.formats.part import HEADER_LINES, MALFORMED, FilePart, RowBatch, header_fit
from recsys.ingest.files.formats.unpacking import as_utf8
from recsys.ingest.source import Dialect

BATCH_BYTES = 2**24
QUICK_BLOCK_BYTES = 2**20
_TOP_CHARACTERS = 2**22
_STRETCHES, _STRETCH_BYTES = 32, 2**14
_NO_ROW = re.compile(r"\s*(```|~~~|\(\d+ rows?( affected)?\))\s*")
"""These lines end a table that was copied from Markdown or from a database's console."""
MAX_ROW_BYTES = 2**24
_DELIMITERS = ",|;\t"
_SNIFFED_CHARACTERS = 10_000
_QUOTED_CELL = re.compile(rf"""(?:^|[{_DELIMITERS}]) ?(['"]).*?\1(?= *(?:$|[{_DELIMITERS}]))""")
_UNIT_SEPARATOR = "\x1f"

_GENRES = (
    "unknown Action Adventure Animation Children's Comedy Crime Documentary Drama Fantasy "
    "Film-Noir Horror Musical Mystery Romance Sci-Fi Thriller War Western"
)
_RATINGS = "user_id item_id rating timestamp"
_REVIEWER, _ASIN, _STARS = r"A[0-9A-Z]{8,27}", r"(B[0-9A-Z]{9}|\d{9}[\dX])", r"[1-5](\.0)?,\d+"
_HEADERLESS = (
    # MovieLens 100K
    (r"u\.data|u\w\.(base|test)", r"\d+(\t\d+){3}", "\t", _RATINGS),
    (r"u\.item", r"\d+\|.*", "|", f"item_id title release_date video url {_GENRES}"),
    (r"u\.user", r"\d+\|.*", "|", "user_id age gender occupation zip_code"),
    # MovieLens 1M and 10M, and MovieTweetings
    (r".*", r"\d+::\w+::[\d.]+::\d{9,10}", "::", _RATINGS),
    (r".*", r"\d+::[MF]::\d+::\d+::.*", "::", "user_id gender age occupation zip_code"),
    (r"users.*", r"\d+::\d+", "::", "user_id twitter_id"),
    (r".*", r"\d+::.*\(\d{4}\)::[^:]*", "::", "item_id title genres"),
    # Amazon's ratings: 2014 has the reviewer first, and 2018 the product
    (r".*", f"{_REVIEWER},{_ASIN},{_STARS}", ",", _RATINGS),
    (r".*", f"{_ASIN},{_REVIEWER},{_STARS}", ",", "item_id user_id rating timestamp"),
    # MIND
    (r"behaviors\.tsv", r"\d+\tU\d+\t.*", "\t", "impression_id user_id time history item_id"),
)
"""Each row gives patterns for a file's name and first line, then its delimiter and its columns."""


@dataclass(frozen=True)
class CsvDialect:
    """A dialect holds all that is needed to split one delimited file into cells."""

    delimiter: str
    quote: str
    escape: str | None = None
    header: Sequence[str] = ()
    skipped: int = 0
    """So many lines, the header included, come before the first row."""

    @property
    def mark(self) -> str:
        """The parsers split on one byte, so this byte replaces a longer delimiter such as `::`."""
        return self.delimiter if len(self.delimiter.encode()) == 1 else _UNIT_SEPARATOR

    def reader(self, lines: Iterable[str], **options: Any) -> Any:
        """Return a `csv.reader` of the lines, with any further `options` of that function."""
        csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_BYTES))
        mark = self.mark
        marked = (line.replace(self.delimiter, mark) for line in lines)
        options |= {"quotechar": self.quote} if self.quote else {"quoting": csv.QUOTE_NONE}
        return csv.reader(marked, delimiter=mark, escapechar=self.escape, **options)

    def split(self, line: str) -> list[str]:
        """Return the cells of one line."""
        return next(self.reader([line], skipinitialspace=True), [])


def read_delimited(path: Path, name: str, spec: ColumnSpec, given: Dialect) -> Iterator[FilePart]:
    """Open a delimited file as one part, or as none if the file is blank."""
    with TemporaryDirectory() as scratch:
        text, notes = as_utf8(path, name, given.encoding, Path(scratch))
        with text.open(encoding="utf-8-sig", errors="replace") as file:
            lines = file.read(_TOP_CHARACTERS).split("\n", HEADER_LINES)[:HEADER_LINES]
        if not any(line.strip() for line in lines):
            return
        published = None if given.header else _published_dialect(path.name, lines)
        dialect = published or _detect_dialect(lines, name, spec, given)
        rows = cache(partial(_sample_rows, text, dialect))
        yield FilePart(
            name,
            dialect.header,
            sample=lambda at: pa.array([row[at] if at < len(row) else "" for row in rows()], TEXT),
            read=partial(_read_batches, text, name, dialect, lines),
            first_row=dialect.skipped + 1,
            notes=() if published else notes,  # MovieLens is known to be in cp1252.
        )


def _sample_rows(path: Path, dialect: CsvDialect) -> list[list[str]]:
    """Read stretches from all over the file, and keep the rows that fit the header.

    A stretch may start inside a quoted cell, and then gives rows of other widths.
    """
    size, width = path.stat().st_size, len(dialect.header)
    most = SAMPLE_ROWS // _STRETCHES if size > _STRETCHES * _STRETCH_BYTES else None
    rows: list[list[str]] = []
    with path.open("rb") as file:
        for start in range(0, size, max(size // _STRETCHES, _STRETCH_BYTES)):
            file.seek(start)
            stretch = file.read(_STRETCH_BYTES) + file.readline(_STRETCH_BYTES)
            lines = StringIO(stretch.decode(errors="replace"), newline=None).readlines()
            some = dialect.reader(lines[1 if start else dialect.skipped :], skipinitialspace=True)
            rows += islice(some, most)
    return [row for row in rows if len(row) > 1 and not any(row[width:]) and row != dialect.header]


def _read_batches(
    path: Path, name: str, dialect: CsvDialect, lines: list[str], places: list[int]
) -> Iterator[RowBatch]:
    if not any(lines[dialect.skipped :]) and dialect.skipped < HEADER_LINES:
        yield RowBatch({at: pa.chunked_array([], pa.string()) for at in places})
    elif not (yield from _line_by_line(path, dialect, places)):
        _refuse_open_quotes(path, name, dialect)
        yield from _cell_by_cell(path, dialect, places)


def _line_by_line(
    path: Path, dialect: CsvDialect, places: list[int]
) -> Generator[RowBatch, None, bool]:
    """Yield batches while each line is one whole row, and return whether that held to the end."""
    size, start, skipped = path.stat().st_size, 0, dialect.skipped
    with path.open("rb") as file:
        while block := file.read(BATCH_BYTES):
            rest = file.readline(MAX_ROW_BYTES)
            # A quote that is still open swallows this empty line, and so shows in the count.
            spare = b"\n" if (rest or block).endswith(b"\n") else b""
            block = _with_mark(b"".join([block, rest, spare]), dialect)
            count = np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")) + (not spare)
            try:
                table = arrow_csv.read_csv(pa.py_buffer(block), *_options(dialect, places, skipped))
            except pa.ArrowInvalid:
                return False
            if skipped + len(table) != count:
                return False
            table = table.slice(0, len(table) - len(spare))
            yield _batch(table, dialect, start, file.tell() / size)
            start, skipped = start + len(table), 0
    return True


def _cell_by_cell(path: Path, dialect: CsvDialect, places: list[int]) -> Iterator[RowBatch]:
    """Yield the batches of a file whose cells may span lines, and whose rows may be ragged."""
    content: Path | pa.Buffer = path
    if dialect.mark != dialect.delimiter:
        content = pa.py_buffer(_with_mark(path.read_bytes(), dialect))
    ragged: list[arrow_csv.InvalidRow] = []

    def set_aside(row: arrow_csv.InvalidRow) -> str:
        ragged.append(row)
        return "skip"

    size, start = path.stat().st_size, 0
    options = _options(dialect, places, dialect.skipped, set_aside)
    with arrow_csv.open_csv(pa.input_stream(content, compression=None), *options) as reader:
        for blocks, rows in enumerate(reader, 1):
            first, count = dialect.skipped + start + 1, 0
            while count < len(ragged) and ragged[count].number <= first + len(rows) + count:
                count += 1
            table = _with_ragged(pa.table(rows), ragged[:count], first, dialect, places)
            del ragged[:count]
            yield _batch(table, dialect, start, min(blocks * MAX_ROW_BYTES / size, 1))
            start += len(table)
        empty, first = reader.schema.empty_table(), dialect.skipped + start + 1
        yield _batch(_with_ragged(empty, ragged, first, dialect, places), dialect, start, 1)


def _with_mark(text: bytes, dialect: CsvDialect) -> bytes:
    delimiter, mark = dialect.delimiter.encode(), dialect.mark.encode()
    return text if mark == delimiter else text.replace(delimiter, mark)


def _batch(table: pa.Table, dialect: CsvDialect, start: int, progress: float) -> RowBatch:
    columns = {int(at): table[at] for at in table.column_names}
    if dialect.mark != dialect.delimiter and dialect.quote:
        for at in columns.keys() - {MALFORMED}:
            columns[at] = pc.replace_substring(columns[at], dialect.mark, dialect.delimiter)
    return RowBatch(columns, start, progress)


def _refuse_open_quotes(path: Path, name: str, dialect: CsvDialect) -> None:
    """Refuse a cell that spans lines because its quote was never properly closed."""
    with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        reader = dialect.reader(islice(file, dialect.skipped, None), strict=True)
        while True:
            start = reader.line_num + 1
            try:
                if (cells := next(reader, None)) is None:
                    return
                swallowed = reader.line_num > start and _are_rows(cells, dialect)
            except csv.Error:
                swallowed = reader.line_num > start
            if swallowed:
                raise InputError(
                    f"{name}: line {dialect.skipped + start} opens a quote that it does not close, "
                    "which would swallow the rows after it. Close it or, if cells are never "
                    'quoted, set source.quote to "".'
                )


def _are_rows(cells: list[str], dialect: CsvDialect) -> bool:
    """Tell whether cells that span lines are really rows, closed by a later row's inch mark.

    Prose has commas, semicolons and spaces, so only the other delimiters are evidence.
    """
    widths = {line.count(dialect.mark) + 1 for line in dialect.mark.join(cells).splitlines()}
    return dialect.mark not in ",; " and widths == {len(dialect.header)}


def _options(
    dialect: CsvDialect, places: list[int], skipped: int, on_ragged: Callable | None = None
) -> tuple[Any, ...]:
    """Return Arrow's options. With `on_ragged`, which is slower, cells may also span lines."""
    kept = [str(at) for at in places]
    return (
        arrow_csv.ReadOptions(
            column_names=[str(at) for at in range(len(dialect.header))],
            skip_rows=skipped,
            block_size=MAX_ROW_BYTES if on_ragged else QUICK_BLOCK_BYTES,
            use_threads=not on_ragged,  # Arrow numbers rows only on one thread.
        ),
        arrow_csv.ParseOptions(
            delimiter=dialect.mark,
            quote_char=dialect.quote or False,
            escape_char=dialect.escape or False,
            newlines_in_values=bool(on_ragged),
            ignore_empty_lines=False,
            invalid_row_handler=on_ragged,
        ),
        arrow_csv.ConvertOptions(
            column_types=dict.fromkeys(kept, pa.string()), include_columns=kept
        ),
    )


def _with_ragged(
    table: pa.Table,
    ragged: list[arrow_csv.InvalidRow],
    first: int,
    dialect: CsvDialect,
    places: list[int],
) -> pa.Table:
    """Put back the rows of another width. Empty cells at the end may be missing or spare.

    `first` is the row number of the earliest row, whether it is in `table` or in `ragged`.
    """
    table = table.append_column(str(MALFORMED), pa.repeat(False, len(table)))
    if not ragged:
        return table
    width = len(dialect.header)
    lines = ("" if _NO_ROW.fullmatch(row.text) else row.text for row in ragged)
    rows = [dialect.split(line) + [""] * width for line in lines]
    mended = {str(at): pa.array([cells[at] for cells in rows], pa.string()) for at in places}
    mended[str(MALFORMED)] = pa.array([any(map(str.strip, cells[width:])) for cells in rows])
    was_ragged = np.zeros(len(table) + len(rows), bool)
    was_ragged[[row.number - first for row in ragged]] = True
    order = np.empty(len(was_ragged), np.int64)
    order[np.argsort(was_ragged, kind="stable")] = np.arange(len(order))
    return pa.concat_tables([table, pa.table(mended)]).take(order)


def _published_dialect(file_name: str, lines: list[str]) -> CsvDialect | None:
    """Recognise a file of a public data set that is published with no header."""
    line = next(filter(None, map(str.strip, lines)))[:1000]
    for name_pattern, line_pattern, delimiter, header in _HEADERLESS:
        if re.fullmatch(name_pattern, file_name) and re.fullmatch(line_pattern, line):
            return CsvDialect(delimiter, quote="", header=header.split())
    return None


def _detect_dialect(lines: list[str], name: str, spec: ColumnSpec, given: Dialect) -> CsvDialect:
    """Take the first line that names the required columns as the header. Titles may come above.

    If no line does, the closest is returned, so that the error can list the columns found.
    """
    tried = []
    for at, line in enumerate(lines):
        if line.strip():
            dialect = _dialect_of_header(line, lines, given)
            rows = _split_lines(lines, dialect)
            dialect = replace(dialect, escape=given.escape, header=rows[at], skipped=at + 1)
            if given.header:
                skipped = at + 1 if rows[at] == given.header else 0
                return replace(dialect, header=given.header, skipped=skipped)
            fits, named = header_fit(rows, at, spec)
            if fits and len(dialect.header) > 1:
                return dialect
            tried.append(((named, len(dialect.header) > 1), dialect))
    (named, _), dialect = max(tried, key=lambda one: one[0])
    if not named and spec.fits(dialect.header):
        raise InputError(
            f"{name}: it has no header, since row {dialect.skipped} is like the others. Add one "
            "or, for events, list the columns in source.header."
        )
    return dialect


def _dialect_of_header(line: str, lines: list[str], given: Dialect) -> CsvDialect:
    """Suppose that `line` is the header, and take its commonest delimiter outside quotes.

    The rows are not counted, since they would mislead: genres hold `|`, and numbers hold commas.
    """
    start = line[:_SNIFFED_CHARACTERS]
    quote = "'" if set(_QUOTED_CELL.findall(start)) == {"'"} else '"'
    delimiter = max(_DELIMITERS, key=re.sub(f"{quote}.*?{quote}", "", start).count)
    quote = quote if given.quote is None else given.quote
    if "::" in line:
        delimiter = "::"
    elif delimiter not in line and _are_spaced(line, lines, quote):
        delimiter = " "
    delimiter = given.delimiter or delimiter
    # Arrow sees a quote only right after a delimiter, so the padding of `"a", "b"` joins it.
    if quote and f"{delimiter} " in line and any(f"{delimiter} {quote}" in one for one in lines):
        delimiter += " " * (line.count(delimiter) == line.count(f"{delimiter} "))
    return CsvDialect(delimiter, quote)


def _are_spaced(line: str, lines: list[str], quote: str) -> bool:
    """Tell whether spaces separate the cells, as they do not in a title above other rows."""
    header, *rows = _split_lines([line, *filter(str.strip, lines)], CsvDialect(" ", quote))
    alike = [row for row in rows if len(row) == len(header) and not {*row[0]} & {*_DELIMITERS}]
    return len(header) > 1 and 2 * len(alike) > len(rows)


def _split_lines(lines: list[str], dialect: CsvDialect) -> list[list[str]]:
    return [dialect.split(line.strip(" ") if dialect.delimiter == " " else line) for line in lines]
