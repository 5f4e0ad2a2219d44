"""What each event is worth, and what it weighs: `source.value` and `source.weights`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.config.options import nearest
from recsys.errors import InputError
from recsys.ingest.columns.cells import encode, is_text
from recsys.ingest.columns.names import plain
from recsys.ingest.columns.rows import RowStatus
from recsys.ingest.source import BY_SCORE, Source
from recsys.log import Log

LARGEST_VALUE = 1e15
_CURRENCY = r"(?P<currency>[A-Z]{0,2}\p{Sc}|\b[A-Z]{3}\b|zł|Kč|kr\b\.?|円|元)"
_AS_ACCOUNTS_WRITE = {
    _CURRENCY: "",
    r"[\s\p{Zs}]": "",
    r"[.,][-–]$": "",
    r"^\((.*)\)$|^(.*)-$|^–(.*)$": r"-\1\2\3",
    r"^(-?\d\d?),(\d\d),(\d{3})\b": r"\1\2\3",  # A lakh is 1,00,000.
}


def value_columns(source: Source) -> dict[str, str]:
    """The headers of the value's factors, each under a role that names the option."""
    named = source.value if isinstance(source.value, list) and source.value != BY_SCORE else []
    return {f"source.value {at}": name for at, name in enumerate(named)}


def read_values(rows: RowStatus, source: Source, notes: list[str]) -> np.ndarray | None:
    """The product of the value's columns. A row with a negative factor is a return."""
    table, roles = rows.table, value_columns(source)
    if not roles:
        return None
    value = np.ones(len(table))
    for role in roles:
        factor = _amounts(rows, role)
        rows.reject(np.isinf(factor), "unreadable value")
        rows.reject(factor < 0, "return (a negative value)", fault=False)
        np.multiply(value, factor, out=value, where=~np.isinf(factor))
    rows.reject(value > LARGEST_VALUE, "value too large to be real")
    if empty := np.count_nonzero(np.isnan(value) & rows.kept):
        notes.append(f"{table.name}: {empty:,} rows have an empty value, and are worth 0.")
    return np.nan_to_num(value, copy=False) + 0.0


def _amounts(rows: RowStatus, role: str) -> np.ndarray:
    """Numbers that may name their currency, and be negative as (3.00) or 3.00-."""
    table = rows.table
    if is_text(table.columns[role]):
        cells = encode(table.columns[role])
        text, has_digit = cells.values, pc.match_substring_regex(cells.values, r"\d")
        used = np.bincount(cells.codes[rows.kept], minlength=len(text)) > 0
        _expect_one_currency(text.filter(used & np.array(has_digit)), table.place(role))
        for pattern, usual in _AS_ACCOUNTS_WRITE.items():
            text = pc.if_else(has_digit, pc.replace_substring_regex(text, pattern, usual), text)
        if text != cells.values:
            table.columns[role] = pa.chunked_array([text.take(cells.codes)])
    return table.numbers(role, large=True)


def _expect_one_currency(text: pa.Array, place: str) -> None:
    named = pc.struct_field(pc.extract_regex(text, _CURRENCY), "currency").drop_null().unique()
    if len(named) > 1:
        raise InputError(
            f"{place}: it has amounts in {named[0]} and in {named[1]}, which cannot be added up. "
            "Write them in one currency, or choose rows with source.where."
        )


def with_worth(log: Log, source: Source, notes: list[str]) -> Log:
    """What follows from the events' types and scores."""
    events, types = log.events, log.event_types
    if source.weights:
        weights = by_type(source.weights, types, 1, "source.weights")
        events = events.assign(weight=weights.astype(np.float32)[events.type])
    if isinstance(source.value, dict):
        values = by_type(source.value, types, np.nan, "source.value")
        if left := [name for name, one in zip(types, values, strict=False) if np.isnan(one)]:
            notes.append(f"source.value does not list {', '.join(left)}, so these are worth 0.")
        events = events.assign(value=np.nan_to_num(values)[events.type])
    if source.value == BY_SCORE and np.isnan(events.score).all():
        raise InputError(
            'source.value is "rating", and the log has no scores. Name their column in '
            "source.columns.rating, or name another column in source.value."
        )
    return replace(log, events=events, graded=source.value == BY_SCORE)


def by_type(
    given: Mapping[str, float], types: Sequence[str], default: float, option: str
) -> np.ndarray:
    """An option's value for each of a log's types, and then for an event with no type."""
    if not types:
        raise InputError(
            f"{option} names types of event, and the log has none. Name their column in "
            "source.columns.kind."
        )
    values, known = {_key(name): value for name, value in given.items()}, [*map(_key, types)]
    for name in given:
        if _key(name) not in known:
            raise InputError(
                f'{option}: no event that is kept has the type "{name}". {nearest(name, [*types])}'
            )
    return np.array([*(values.get(name, default) for name in known), default], np.float64)


def _key(name: str) -> str:
    return plain(name) or name.lower()
