"""This module gives each event its value and its weight: `source.value` and `source.weights`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.config.options import nearest
from recsys.errors import InputError
from recsys.ingest.columns.cells import encode, is_text
from recsys.ingest.columns.clues import ADJUSTMENT, PRICE, REVENUE
from recsys.ingest.columns.names import normalize
from recsys.ingest.columns.roles import value_columns
from recsys.ingest.columns.table import OptionColumn, SourceTable
from recsys.ingest.source import BY_SCORE, Source
from recsys.ingest.tables.rejects import RowStatus
from recsys.log import Kind, Log

_LARGEST_VALUE = 1e15
_CURRENCY = r"(?P<currency>[A-Z]{0,2}\p{Sc}|\b[A-Z]{3}\b|zł|Kč|kr\b\.?|円|元)"
_ACCOUNTING_FORMS = {
    _CURRENCY: "",
    r"[\s\p{Zs}]": "",
    r"[.,][-–]$": "",
    r"^\((.*)\)$|^(.*)-$|^–(.*)$": r"-\1\2\3",
    r"^(-?\d\d?),(\d\d),(\d{3})\b": r"\1\2\3",  # A lakh is 1,00,000.
}
_MOST_TYPES_SHOWN = 6


def read_values(rows: RowStatus, source: Source) -> np.ndarray | None:
    """Multiply the columns of `source.value`. A row with a negative factor is a return."""
    table, factors = rows.table, value_columns(source)
    if not factors:
        return None
    value = np.ones(len(table))
    for column in factors:
        factor = _amounts(rows, column)
        rows.reject(np.isinf(factor), "unreadable value")
        rows.reject(factor < 0, "return (a negative value)", fault=False)
        np.multiply(value, factor, out=value, where=~np.isinf(factor))
    rows.reject(value > _LARGEST_VALUE, "value too large to be real")
    if empty := np.count_nonzero(np.isnan(value) & rows.kept):
        table.notes.append(f"{table.name}: {empty:,} rows have an empty value, and are worth 0.")
    return np.nan_to_num(value, copy=False) + 0.0


def _amounts(rows: RowStatus, column: OptionColumn) -> np.ndarray:
    """Take a column of numbers that may name their currency, and be negative as (3.00) or 3.00-."""
    table = rows.table
    if is_text(table.columns[column]):
        cells = encode(table.columns[column])
        text, has_digit = cells.values, pc.match_substring_regex(cells.values, r"\d")
        used = np.bincount(cells.codes[rows.kept], minlength=len(text)) > 0
        _expect_one_currency(text.filter(used & np.array(has_digit)), table.place(column))
        for pattern, usual in _ACCOUNTING_FORMS.items():
            text = pc.if_else(has_digit, pc.replace_substring_regex(text, pattern, usual), text)
        if text != cells.values:
            table.columns[column] = pa.chunked_array([text.take(cells.codes)])
    return table.numbers(column, large=True)


def _expect_one_currency(text: pa.Array, place: str) -> None:
    named = pc.struct_field(pc.extract_regex(text, _CURRENCY), "currency").drop_null().unique()
    if len(named) > 1:
        raise InputError(
            f"{place}: it has amounts in {named[0]} and in {named[1]}, which cannot be added up. "
            "Write them in one currency, or choose rows with source.where."
        )


def with_values_and_weights(log: Log, source: Source, notes: list[str]) -> Log:
    """Add the weights and values that follow from the events' types or scores."""
    events, types = log.events, log.event_types
    if source.weights:
        weights = by_type(source.weights, types, 1, "source.weights")
        weights /= max(source.weights.values())  # Equal ratios then round to equal numbers.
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


def suggest_options(log: Log, table: SourceTable, source: Source) -> list[str]:
    """Tell a study that sets no value or weights which of the log's columns and types it could."""
    if source.value or source.weights:
        return []
    options = []
    if factors := _likely_factors(table):
        options.append(f"source.value: [{', '.join(factors)}] with metric: value")
    if len(types := _interaction_types(log)[:_MOST_TYPES_SHOWN]) > 1:
        options.append(f"target and source.weights for the types {', '.join(types)}")
    advice = f"Every like counts the same. The study could set {', or '.join(options)}."
    return [advice] if options else []


def _likely_factors(table: SourceTable) -> list[str]:
    """Give the headers of a quantity and a price, or else of a total, or else of either one."""
    unused = [name for name in table.unused if not ADJUSTMENT.search(normalize(name))]
    total = [name for name in unused if REVENUE.search(normalize(name))][:1]
    price = [name for name in unused if PRICE.search(normalize(name))][:1]
    quantity = [table.headers["quantity"]] if "quantity" in table else []
    return quantity + price if quantity and price else total or quantity or price


def _interaction_types(log: Log) -> list[str]:
    if len(log.event_types) < 2:
        return []
    codes = log.events.type[log.events.kind == Kind.INTERACTION.value]
    return [log.event_types[code] for code in np.flatnonzero(np.bincount(codes + 1)[1:]).tolist()]


def by_type(
    given: Mapping[str, float], types: Sequence[str], default: float, option: str
) -> np.ndarray:
    """Give an option's number for each of a log's types, and last for an event with no type."""
    if not types:
        raise InputError(
            f"{option} names types of event, and the log has none. Name their column in "
            "source.columns.kind."
        )
    values = {_type_key(name): value for name, value in given.items()}
    known = [*map(_type_key, types)]
    for name in given:
        if _type_key(name) not in known:
            raise InputError(
                f'{option}: no event that is kept has the type "{name}". {nearest(name, [*types])}'
            )
    return np.array([*(values.get(name, default) for name in known), default], np.float64)


def _type_key(name: str) -> str:
    return normalize(name) or name.lower()
