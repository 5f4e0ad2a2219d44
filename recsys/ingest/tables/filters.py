"""This module sets aside the events that the study leaves out, and those that are returns."""

import operator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.errors import InputError
from recsys.ingest.columns.cells import NEGATIVE, TEXT, EncodedColumn
from recsys.ingest.columns.roles import filter_columns
from recsys.ingest.columns.table import OptionColumn, SourceTable
from recsys.ingest.columns.times import BAD_TIME, read_times
from recsys.ingest.source import Condition, Source
from recsys.ingest.tables.rejects import RowStatus

_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


def apply_filters(rows: RowStatus, item: EncodedColumn, source: Source) -> None:
    """Reject rows by `source.where`, by `source.exclude_items`, and for a negative quantity."""
    table = rows.table
    for text, column in zip(source.where, filter_columns(source), strict=True):
        met, unreadable = _meets(table, column, text, source.zone)
        rows.reject(unreadable, f"unreadable for {text}")
        rows.reject(~met, f"not {text}", fault=False)
    rows.reject(item.among(source.exclude_items), "excluded item", fault=False)
    # A misspelt id leaves in what the study meant to leave out.
    if unseen := _unseen(source.exclude_items, item):
        table.notes.append(f"No event has {', '.join(unseen[:5])}, of source.exclude_items.")
    if "quantity" in table:
        returned = table.encoded("quantity").matching(NEGATIVE)
        rows.reject(returned, "return (a negative quantity)", fault=False)


def _unseen(ids: list[str], item: EncodedColumn) -> list[str]:
    seen = set(item.values.filter(pc.is_in(item.values, pa.array(ids, TEXT))).to_pylist())
    return [one for one in ids if one not in seen]


def _meets(
    table: SourceTable, column: OptionColumn, text: str, zone: str
) -> tuple[np.ndarray, np.ndarray]:
    """Mark the rows that meet the condition `text`, and those whose cell cannot be compared."""
    condition = Condition.parse(text)
    if compare := _ORDERINGS.get(condition.operator):
        try:
            bound = float(condition.values[0])
        except ValueError:
            moment = read_times(pa.array(condition.values), f'source.where "{text}"', zone)[0]
            if moment <= BAD_TIME:
                raise InputError(f'source.where: "{text}" needs a number or a date.') from None
            times = table.times(column, zone)
            return compare(times, moment) & (times > BAD_TIME), times == BAD_TIME
        numbers = table.numbers(column)
        return compare(numbers, bound), np.isinf(numbers)
    cells = table.encoded(column)
    if condition.operator.endswith("starts with"):
        found = cells.rows(pc.starts_with(cells.values, condition.values[0]))
    else:
        values = pa.array(condition.values, cells.values.type)
        found = cells.rows(pc.is_in(_comparable(cells.values), _comparable(values)))
    negated = condition.operator.startswith(("not", "!"))
    return found != negated, np.zeros(len(found), bool)


def _comparable(text: pa.Array) -> pa.Array:
    """Spell TRUE as true and 1.0 as 1, so that it does not matter which program saved the file."""
    return pc.replace_substring_regex(pc.utf8_lower(text), r"^(-?\d+)[.,]0+$", r"\1")
