"""Which rows meet a condition of `source.where`."""

import operator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.errors import InputError
from recsys.ingest.columns.cells import encode
from recsys.ingest.columns.table import SourceTable
from recsys.ingest.columns.times import BAD_TIME, read_times
from recsys.ingest.conditions import Condition

_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


def meets(table: SourceTable, text: str, zone: str) -> tuple[np.ndarray, np.ndarray]:
    """The rows that meet a condition, and those whose cell cannot be compared."""
    condition = Condition.parse(text)
    if compare := _ORDERINGS.get(condition.operator):
        try:
            bound = float(condition.values[0])
        except ValueError:
            moment = read_times(pa.array(condition.values), f'source.where "{text}"', zone)[0]
            if moment <= BAD_TIME:
                raise InputError(f'source.where: "{text}" needs a number or a date.') from None
            times = table.times(text, zone)
            return compare(times, moment) & (times > BAD_TIME), times == BAD_TIME
        numbers = table.numbers(text)
        return compare(numbers, bound), np.isinf(numbers)
    cells = encode(table.columns.pop(text))
    if condition.operator.endswith("starts with"):
        found = cells.rows(pc.starts_with(cells.values, condition.values[0]))
    else:
        values = pa.array(condition.values, cells.values.type)
        found = cells.rows(pc.is_in(_comparable(cells.values), _comparable(values)))
    negated = condition.operator.startswith(("not", "!"))
    return found != negated, np.zeros(len(found), bool)


def _comparable(text: pa.Array) -> pa.Array:
    """TRUE is true and 1.0 is 1, whichever program saved the file."""
    return pc.replace_substring_regex(pc.utf8_lower(text), r"^(-?\d+)[.,]0+$", r"\1")
