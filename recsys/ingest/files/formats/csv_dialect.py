"""The delimiter, the quote and the header of a delimited file are found from its first lines."""

import csv
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from recsys.errors import InputError
from recsys.ingest.columns.spec import ColumnSpec
from recsys.ingest.files.formats.header import header_fit
from recsys.ingest.source import Dialect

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


def published_dialect(file_name: str, lines: list[str]) -> CsvDialect | None:
    """Recognise a file of a public data set that is published with no header."""
    line = next(filter(None, map(str.strip, lines)))[:1000]
    for name_pattern, line_pattern, delimiter, header in _HEADERLESS:
        if re.fullmatch(name_pattern, file_name) and re.fullmatch(line_pattern, line):
            return CsvDialect(delimiter, quote="", header=header.split())
    return None


def detect_dialect(lines: list[str], name: str, spec: ColumnSpec, given: Dialect) -> CsvDialect:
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
