"""This module reads a column's cells as text, ids or numbers.

Work on text is done once for each distinct value, through an `EncodedColumn`.
"""

import re
import unicodedata
from collections.abc import Collection
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.compute.threads import take
from recsys.errors import InputError

TEXT = pa.large_string()
PACKED = pa.dictionary(pa.uint32(), TEXT)
"""`pack` gives text of this type, in which each chunk holds each of its texts once and no other."""
MISSING_VALUES = ("", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "\\n", "-", "?", "<na>")
"""People and programs write a missing number or date in these ways. An id is never read so."""
ROUNDED_ID = r"^\d(?:[.,]\d+)?[eE]\+\d\d$"
"""This matches an id that was held as a float and lost digits, such as 9.78014E+12."""
UNCLOSED_QUOTE = r"[\r\n].*[,;\t|]"
"""This matches a cell that holds the rows after it, as when a quote is left open."""
NEGATIVE = r"^[€$£]?\s*[-−–(]\s*[€$£]?\s*0*[.,]?0*[1-9]|[1-9]([\d.,]*\d)?-$"
"""This matches a negative amount, such as -3, ($3.00) or 3.00-."""
_EXPONENT = r"^\d(?:\.(\d+))?e\+(\d\d)$"
"""A capital E is left out: a spreadsheet or `as_text` wrote it, and digits were lost."""
_NUMBER_WORDS = {
    "−": "-",
    "(?i)^(t|y|true|yes|oui|ja|liked?|(thumbs?[-_]?)?up|👍)$": "1",
    "(?i)^(f|n|false|no|non|nein|disliked?|(thumbs?[-_]?)?down|👎)$": "0",
    r"(?i)(\d)((outof5)?stars?)$": r"\1",
}

Column: TypeAlias = pa.ChunkedArray | pa.Array


@dataclass(frozen=True)
class EncodedColumn:
    """A dictionary-encoded column holds each distinct text once, and a code for each row.

    The cells `b, a, b` have the codes `[0, 1, 0]` and the values `["b", "a"]`.
    """

    codes: np.ndarray
    """Each row has its position in `values`, as int32 of shape (rows,)."""
    values: pa.Array
    """The distinct texts are trimmed, which can make two of them equal. An empty cell is ""."""

    def rows(self, chosen: pa.Array) -> np.ndarray:
        """Mark the rows whose value is true in `chosen`, which has a flag for each of `values`."""
        flags = chosen.to_numpy(zero_copy_only=False)
        return flags[self.codes] if flags.any() else np.zeros(len(self.codes), bool)

    def among(self, texts: Collection[str]) -> np.ndarray:
        """Mark the rows that hold one of these texts."""
        return self.rows(pc.is_in(self.values, pa.array(list(texts), TEXT)))

    def spelt(self, ids: Collection[str]) -> list[str]:
        """Spell a study's ids as `read_ids` stored them here: 7.0 is 7, unless 7.0 was kept."""
        given = pa.array(list(ids), TEXT)
        return pc.if_else(pc.is_in(given, self.values), given, canonical_ids(given)).to_pylist()

    def matching(self, pattern: str) -> np.ndarray:
        """Mark the rows in which a regular expression finds a match."""
        return self.rows(pc.match_substring_regex(self.values, pattern))

    def text(self) -> pa.Array:
        """Give each row's text."""
        return self.values.take(self.codes)


def writable(column: Column, dtype: type) -> np.ndarray:
    """Copy a column into NumPy once. Arrow's own conversion is read-only, so it takes two."""
    chunks = column.chunks if isinstance(column, pa.ChunkedArray) else [column]
    chunks = chunks or [pa.array([], column.type)]
    return np.concatenate([chunk.to_numpy(zero_copy_only=False) for chunk in chunks], dtype=dtype)


def is_number(column: Column) -> bool:
    return pa.types.is_integer(column.type) or pa.types.is_floating(column.type)


def is_list(column: Column) -> bool:
    return isinstance(column.type, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def is_text(column: Column) -> bool:
    return column.type in (pa.string(), TEXT)


def as_text(column: Column) -> pa.Array:
    """Give any column as trimmed text: 7.0 is "7", a list is joined by "|", and a null is ""."""
    if isinstance(column, pa.ChunkedArray):
        column = (column.cast(TEXT) if is_text(column) else column).combine_chunks()
    if pa.types.is_dictionary(column.type):
        return as_text(column.dictionary_decode())
    if pa.types.is_floating(column.type):
        column = _floats_as_text(column)
    elif pa.types.is_list(column.type) or pa.types.is_large_list(column.type):
        inner = pa.LargeListArray.from_arrays(column.offsets, as_text(column.values))
        column = pc.if_else(column.is_null(), None, pc.binary_join(inner, pa.scalar("|", TEXT)))
    is_decimal = pa.types.is_decimal(column.type)
    is_uuid = isinstance(column.type, pa.UuidType)
    try:
        column = _objects_as_text(column) if is_uuid else column.cast(TEXT)
    except pa.ArrowException:
        column = _objects_as_text(column)
    column = column.fill_null("")
    if is_decimal:
        column = pc.replace_substring_regex(column, r"^(0)E-\d+$|\.0+$", r"\1")
    if not pc.all(pc.string_is_ascii(column)).as_py():
        column = _composed(column)
    return pc.utf8_trim(column, " \t\r\n\0\u00a0\u202f\u200b\ufeff")


def _composed(text: pa.Array) -> pa.Array:
    """Give the text in Unicode's NFC. Asked for that form, Arrow before 26 decomposes instead."""
    encoded = text.dictionary_encode()
    distinct = encoded.dictionary.to_numpy(zero_copy_only=False)
    composed = pa.array([unicodedata.normalize("NFC", one) for one in distinct], TEXT)
    return composed.take(encoded.indices)


def _objects_as_text(column: pa.Array) -> pa.Array:
    cells = (cell.hex() if isinstance(cell, bytes) else cell for cell in column.to_pylist())
    return pa.array([None if cell is None else str(cell) for cell in cells], TEXT)


def _floats_as_text(column: pa.Array) -> pa.Array:
    """Write whole floats as integers, and those too large to be exact with an exponent."""
    numbers = column.to_numpy(zero_copy_only=False)
    exact = np.abs(numbers) < 2.0 ** (np.finfo(numbers.dtype).nmant + 1)
    whole = exact & (numbers == np.floor(numbers))
    integers = pa.array(np.where(whole, numbers, 0).astype(np.int64)).cast(TEXT)
    text = pc.if_else(whole, integers, pa.array(numbers, from_pandas=True).cast(TEXT))
    if (rounded := np.isfinite(numbers) & ~exact).any():
        scientific = pa.array(np.char.mod("%.16E", numbers[rounded]), TEXT)
        return pc.replace_with_mask(text, pa.array(rounded), scientific)
    return text


def encode(column: Column) -> EncodedColumn:
    """Give a column of any type as its distinct texts and a code for each row."""
    column = pa.chunked_array([column]) if isinstance(column, pa.Array) else column
    if column.type == PACKED:
        return _encode_packed(column)
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if not (is_number(column) or is_text(column)):
        column = pa.chunked_array([as_text(column)])
    if pa.types.is_signed_integer(column.type) and len(column) and not column.null_count:
        low, high = pc.min_max(column).as_py().values()
        if high - low < len(column):
            return _encode_dense(column, low, high)
    chunks = pc.dictionary_encode(column, null_encoding="encode").chunks
    if not chunks:
        return EncodedColumn(np.empty(0, np.int32), pa.array([], TEXT))
    codes = np.concatenate([chunk.indices.to_numpy() for chunk in chunks])
    return EncodedColumn(codes, as_text(chunks[-1].dictionary))


def pack(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """Dictionary-encode a batch of text, so that it takes little memory until `encode` reads it."""
    coded = text.cast(TEXT).combine_chunks().fill_null("").dictionary_encode()
    codes = coded.indices.view(pa.uint32())
    return pa.chunked_array([pa.DictionaryArray.from_arrays(codes, coded.dictionary, safe=False)])


def _encode_packed(column: pa.ChunkedArray) -> EncodedColumn:
    values = encode(pa.chunked_array([chunk.dictionary for chunk in column.chunks], TEXT))
    codes, start, first = np.empty(len(column), np.int32), 0, 0
    for chunk in column.chunks:
        codes[start : start + len(chunk)] = values.codes[first:].take(chunk.indices.to_numpy())
        start, first = start + len(chunk), first + len(chunk.dictionary)
    return EncodedColumn(codes, values.values)


def _encode_dense(column: pa.ChunkedArray, low: int, high: int) -> EncodedColumn:
    """Encode integers of a narrow range without a hash table, which is several times as fast."""
    used, codes, start = np.zeros(high - low + 1, bool), np.empty(len(column), np.int32), 0
    for chunk in column.chunks:
        offsets = chunk.to_numpy() - np.int64(low)
        used[offsets] = True
        codes[start : start + len(chunk)] = offsets
        start += len(chunk)
    if not used.all():
        codes = take(np.cumsum(used, dtype=np.int32) - 1, codes)
    return EncodedColumn(codes, as_text(pa.array(np.flatnonzero(used) + low)))


def read_ids(column: Column) -> EncodedColumn:
    """Read ids as text.

    pandas saves 7 as 7.0 if its column has gaps. So those are one id, unless another id such as 007
    or 7.5 shows that the spelling matters.
    """
    ids = encode(column)
    text = _without_formula(ids.values)
    if not pc.any(pc.match_substring_regex(text, r"^-?(0\d+|\d+\.\d*[1-9]\d*)$")).as_py():
        text = _without_point(text)
    return EncodedColumn(ids.codes, _without_exponent(text))


def canonical_ids(ids: pa.Array) -> pa.Array:
    """Give one spelling to all the texts that `read_ids` may take for one id, in any column."""
    return _without_exponent(_without_point(_without_formula(ids)))


def _without_formula(text: pa.Array) -> pa.Array:
    """Unwrap ="007", which is how a CSV file keeps a spreadsheet from dropping the zeros."""
    has_formula = pc.any(pc.starts_with(text, "=")).as_py()
    return pc.replace_substring_regex(text, r'^="(.*)"$', r"\1") if has_formula else text


def _without_point(text: pa.Array) -> pa.Array:
    has_point = _any_has(text, ".")
    return pc.replace_substring_regex(text, r"^(-?\d+)\.0+$", r"\1") if has_point else text


def _without_exponent(text: pa.Array) -> pa.Array:
    if _any_has(text, "+") and pc.any(pc.match_substring_regex(text, _EXPONENT)).as_py():
        return pa.array(map(_as_integer, text.to_pylist()), TEXT)
    return text


def _any_has(text: pa.Array, mark: str) -> bool:
    return bool(pc.any(pc.match_substring(text, mark)).as_py())


def _as_integer(text: str) -> str:
    """Spell out a whole id. NumPy saves 3 as 3.000000000000000000e+00, and R 100000 as 1e+05."""
    if found := re.fullmatch(_EXPONENT, text):
        number, decimals, exponent = float(text), len(found[1] or ""), int(found[2])
        has_all_digits = decimals >= exponent or (not decimals and exponent < 11)
        if number.is_integer() and number < 2**53 and has_all_digits:
            return str(int(number))
    return text


def is_missing(text: pa.Array) -> pa.Array:
    """Mark the texts that stand for a missing value."""
    return pc.is_in(pc.utf8_lower(text), pa.array(MISSING_VALUES, TEXT))


def read_numbers(
    column: Column, place: str, decimal: str | None = None, large: bool = False
) -> np.ndarray:
    """Read a column as float64, with NaN for an empty cell and infinity for one that is no number.

    `place` names the column in messages. Where numbers may be `large`, as prices may and scores may
    not, 1.200 is as ambiguous as 1,200.
    """
    if column.type == pa.float64() or pa.types.is_integer(column.type):
        return writable(column, np.float64)
    cells = encode(column)
    text = pc.utf8_normalize(cells.values, "NFKC")
    text = pc.replace_substring_regex(text, r"[ '’€$£]|^\+", "")
    for pattern, meaning in _NUMBER_WORDS.items():
        text = pc.replace_substring_regex(text, pattern, meaning)
    was_text = is_text(column) or column.type == PACKED
    mark = (decimal or _decimal_mark(text, place, large)) if was_text else "."
    group = "," if mark == "." else "."
    if not decimal:
        # Drops may come from several locales, and 4,5 is not thousands in any.
        text = pc.replace_substring_regex(text, rf"^(-?\d+)[{group}](\d\d?)$", rf"\1{mark}\2")
    whole = rf"(\d+|[1-9]\d{{0,2}}([{group}]\d{{3}})+)"
    number = rf"^-?({whole}([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?$"
    readable = pc.if_else(pc.match_substring_regex(text, number), text, "inf")
    readable = pc.replace_substring(pc.replace_substring(readable, group, ""), mark, ".")
    values = pc.if_else(is_missing(text), np.nan, readable.cast(pa.float64()))
    return take(values.to_numpy(), cells.codes)


def _decimal_mark(text: pa.Array, place: str, large: bool) -> str:
    """Give the mark that most unambiguous cells use, or stop if there are only ambiguous ones."""
    unclear = pc.match_substring_regex(text, r"^-?[1-9]\d{0,2}[.,]\d{3}$")
    clear = text.filter(pc.invert(unclear))
    commas, points = (
        pc.sum(pc.match_substring_regex(clear, rf"^-?[\d{group}]*[{mark}]\d+$")).as_py() or 0
        for mark, group in (",.", ".,")
    )
    doubtful = text.filter(pc.and_(unclear, pc.match_substring(text, "" if large else ",")))
    if len(doubtful) and not commas and not points:
        sign = "comma" if "," in doubtful[0].as_py() else "point"
        raise InputError(
            f"{place}: the {sign} in {doubtful[0]} could mark decimals or thousands, and no other "
            'row settles it. Set source.decimal to "," or ".".'
        )
    return "," if commas > points else "."
