"""This module gives each event its value and its weight: `source.value` and `source.weights`."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from recsys.compute.grouping import counts
from recsys.config.options import nearest
from recsys.errors import InputError
from recsys.frames import to_pandas
from recsys.ingest.columns.cells import (
    NEGATIVE,
    EncodedColumn,
    encode,
    is_missing,
    is_text,
    read_numbers,
)
from recsys.ingest.columns.clues import ADJUSTMENT, PRICE, REVENUE
from recsys.ingest.columns.names import normalize
from recsys.ingest.columns.roles import value_columns
from recsys.ingest.columns.table import ColumnKey, SourceTable
from recsys.ingest.source import BY_SCORE, Source
from recsys.ingest.tables.rejects import RowStatus
from recsys.log import Kind, Log

_LARGEST_VALUE = 1e15
_CURRENCY_WORDS = (
    r"euros?|dollars?|pounds?|rupees?|rupiah|pesos?|reais|yen|yuan|won|lei|usd|eur|gbp|inr|"
    r"zł|kč|руб|грн|лв|ksh|dhs?|s?fr|rs|rp|rm|kr|kn|ft|tk|tl|р|円|元|원|đ"
)
_CURRENCY = (
    rf"(?P<currency>[A-Z]{{0,2}}\p{{Sc}}|\b[A-Z]{{3}}\b|(?i:{_CURRENCY_WORDS})\.?|^[A-Z]{{3}}|^R)"
)
_ACCOUNTING_FORMS = {
    _CURRENCY: "",
    r"[\s\p{Zs}]": "",
    r"[.,/][-–]$": "",
    r"^\((.*)\)$|^(.*)-$|^–(.*)$": r"-\1\2\3",
    r"^(-?\d\d?),(\d\d),(\d{3})\b": r"\1\2\3",  # A lakh is 1,00,000.
}
_MOST_TYPES_SHOWN = 6


@dataclass(frozen=True)
class Amounts:
    """The rows' quantities and values are read first, since a return is judged unlike an event."""

    value: np.ndarray | None
    """Each row has the product of the columns of `source.value`, without its sign. It is NaN if a
    cell is empty, and infinite if one is unreadable."""
    quantity: np.ndarray | None
    """Each row has its quantity, with its sign, or NaN. Only a log with returns needs them."""
    returned: np.ndarray
    """This is true for each row with a negative quantity, or a negative factor of its value."""
    currencies: dict[str, EncodedColumn]
    """Each row has a currency, or "", by the place of each column that may name one."""


def read_amounts(table: SourceTable, source: Source) -> Amounts:
    """Multiply the columns of `source.value`, and find the returns."""
    factors, returned, currencies = value_columns(source), np.zeros(len(table), bool), {}
    value = np.ones(len(table) if factors else 0)
    for column in factors:
        if is_text(table.columns[column]):
            currencies[table.place(column)] = _strip_currency(table, column)
        factor = table.numbers(column, large=True)
        returned |= factor < 0
        unreadable = np.isinf(factor) | np.isinf(value)
        with np.errstate(invalid="ignore", over="ignore"):
            value *= np.abs(factor, out=factor)
        value[unreadable] = np.inf
    quantity = None
    if "quantity" in table:
        returned |= encode(table.columns["quantity"]).matching(NEGATIVE)
        quantity = _quantities(table) if returned.any() else None
        del table.columns["quantity"]
    return Amounts(value if factors else None, quantity, returned, currencies)


def _quantities(table: SourceTable) -> np.ndarray:
    if is_text(table.columns["quantity"]):
        _strip_currency(table, "quantity")
    quantity = read_numbers(
        table.columns["quantity"], table.place("quantity"), table.dialect.decimal
    )
    return np.where(np.isinf(quantity), np.nan, quantity)


def _strip_currency(table: SourceTable, column: ColumnKey) -> EncodedColumn:
    """Rewrite amounts such as $3, (3.00) or 3.00- as plain numbers, and give their currencies."""
    cells = encode(table.columns[column])
    text, has_digit = cells.values, pc.match_substring_regex(cells.values, r"\d")
    named = pc.struct_field(pc.extract_regex(text, _CURRENCY), "currency").fill_null("")
    for pattern, usual in _ACCOUNTING_FORMS.items():
        text = pc.if_else(has_digit, pc.replace_substring_regex(text, pattern, usual), text)
    if text != cells.values:
        table.columns[column] = pa.chunked_array([text.take(cells.codes)])
    return EncodedColumn(cells.codes, pc.if_else(has_digit, named, ""))


def checked_values(
    amounts: Amounts, rows: RowStatus, source: Source
) -> tuple[np.ndarray | None, str]:
    """Reject the rows whose value is unusable, and give the values with their currency, or "".

    Amounts in several currencies stop the run.
    """
    table, value, named, stated = rows.table, amounts.value, list[str](), list[str]()
    if value is None:
        return None, ""
    rows.reject(np.isinf(value), "unreadable value")
    rows.reject(value > _LARGEST_VALUE, "value too large to be real")
    worth = rows.kept & (value > 0)
    for place, cells in amounts.currencies.items():
        if len(named := _currencies(cells, worth)) > 1:
            raise _mixed(
                place, named, "Write them in one currency, or choose rows with source.where."
            )
        stated += named
    if "currency" in table and len(named := _currencies(table.encoded("currency"), worth)) > 1:
        where = json.dumps(
            [*source.where, f"{table.headers['currency']} == {named[0]}"], ensure_ascii=False
        )
        raise _mixed(
            table.place("currency"),
            named,
            f"To keep the commonest, set source.where: {where}. If source.value is in one "
            "currency all the same, as with a column of rates, set source.columns.currency: none.",
        )
    if empty := np.count_nonzero(np.isnan(value) & rows.kept & ~amounts.returned):
        table.notes.append(f"{table.name}: {empty:,} rows have an empty value, and are worth 0.")
    return np.nan_to_num(value, copy=False), next(iter(named + stated), "")


def _currencies(cells: EncodedColumn, chosen: np.ndarray) -> list[str]:
    """Name the currencies of the chosen rows, the commonest first."""
    sizes = counts(cells.codes, chosen, len(cells.values))
    named = (sizes > 0) & ~np.array(is_missing(cells.values))
    names = to_pandas(cells.values.filter(named)).str.rstrip(".")
    by_name = pd.DataFrame({"name": names, "rows": sizes[named]}).groupby(
        names.str.upper(), sort=False
    )
    found = by_name.agg({"name": "first", "rows": "sum"})
    return [*found.sort_values("rows", ascending=False, kind="stable").name]


def _mixed(place: str, named: list[str], cure: str) -> InputError:
    return InputError(
        f"{place}: it has amounts in {named[0]} and in {named[1]}, which cannot be added up. {cure}"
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
