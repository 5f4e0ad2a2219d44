"""A catalogue's genres, categories and descriptions, whose cells may each hold a list."""

import ast
import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from recsys.ingest.columns.cells import TEXT, encode
from recsys.ingest.columns.table import SourceTable

_NO_GENRES = {"", "(no genres listed)", "\\N", "N/A", "NULL", "nan"}
_FLAGS = {"", "0", "0.0", "false", "1", "1.0", "true"}
_MIN_FLAGS = 2
_NOT_GENRES = re.compile(r"(?i)^(is|has|in|on)([_ ]|(?-i:[A-Z]))|active|availab|stock|delet|enabl")


def named_genres(table: SourceTable) -> pd.Series:
    text = table.text("genres")
    marks = (mark for mark in "|;," if pc.any(pc.match_substring(text, mark)).as_py())
    mark = next(marks, " " if table.headers.get("genres", "").endswith(":token_seq") else "|")

    def joined(cell: str) -> str:
        names = _listed(cell)
        names = cell.split(mark) if names == [cell] else names
        names = [name.strip().replace("|", "/") for name in names]
        return "|".join(dict.fromkeys(name for name in names if name not in _NO_GENRES))

    return _each(text, joined)


def flagged_genres(
    table: SourceTable, names: list[str], kept: np.ndarray, notes: list[str]
) -> pd.Series:
    """Genres from those of the named columns that hold 0 and 1, in their order."""
    flags = {}
    for name in names:
        cells = encode(table.columns.pop(name))
        used = cells.values.take(np.unique(cells.codes[kept])[: len(_FLAGS) * 2])
        words = set(pc.utf8_lower(used).to_pylist())
        if words <= _FLAGS and words != {""} and not _NOT_GENRES.search(name):
            flags[name.replace("|", "/")] = cells.matching(r"(?i)^(1|1\.0|true)$")
    genres = pd.Series("", range(len(table)), "str")
    if len(flags) < _MIN_FLAGS:
        return genres
    for name, flagged in flags.items():
        genres = genres.where(~flagged, genres + f"|{name}")
    listed = ", ".join(list(flags)[:5]) + ", ..." * (len(flags) > 5)
    notes.append(f"{table.name}: its {len(flags)} columns of 0 and 1 are the genres ({listed}).")
    return genres.str[1:]


def united(genres: pd.Series) -> str:
    """The genres of an item that has a row for each. Sorted, since rows have no order."""
    return "|".join(
        dict.fromkeys(name for cell in sorted(genres) for name in cell.split("|") if name)
    )


def categories(table: SourceTable) -> pd.Series:
    return _one_spelling(_each(table.text("category"), _category))


def descriptions(table: SourceTable) -> pd.Series:
    return _each(table.text("description"), lambda text: " ".join(_listed(text)))


def _each(text: pa.Array, convert: Callable[[str], str]) -> pd.Series:
    cells = encode(text)
    converted = pa.array(map(convert, cells.values.to_pylist()), TEXT)
    return converted.take(cells.codes).to_pandas()


def _listed(text: str) -> list[str]:
    """The entries of a list as JSON, Python, NumPy or PostgreSQL writes it, or else the text."""
    if re.fullmatch(r"""(?s)(['"]).*\1, ?(['"]).*\2|'[^']*'""", text):
        text = f"[{text}]"
    if text.startswith("[") and text.endswith("]"):
        # NumPy prints no commas, and Python would join its strings into one.
        with_commas = re.sub(r"""(?<=['"])\s+(?=['"])""", ", ", text)
        for parse, written in ((json.loads, text), (ast.literal_eval, with_commas)):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                return list(_entries(parse(written)))
    if text.startswith("{") and text.endswith("}") and ":" not in text:
        return [entry.strip('"') for entry in re.findall(r'"[^"]*"|[^,]+', text[1:-1])]
    return [text]


def _entries(value: object) -> Iterator[str]:
    if isinstance(value, list | tuple):
        for entry in value:
            yield from _entries(entry)
    elif value is not None:
        yield str(value.get("name", "") if isinstance(value, dict) else value)


def _category(text: str) -> str:
    return "" if text in _NO_GENRES else next(iter(_listed(text)), "")


def _one_spelling(names: pd.Series) -> pd.Series:
    """Film, FILM and film. are one shelf, spelt as most items spell it."""
    counts = names.value_counts().sort_index(ascending=False).sort_values(kind="stable")
    keys = counts.index.str.normalize("NFKC").str.casefold().str.rstrip(".")
    commonest = dict(zip(keys, counts.index, strict=True))
    return names.map(pd.Series(keys.map(commonest), counts.index, "str"))
