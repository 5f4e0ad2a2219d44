"""Users' attributes in the types that they would have if nobody had joined since the pivot."""

import pandas as pd

from recsys.ingest.columns.cells import ABSENT
from recsys.ingest.tables.side_tables import typed_attribute


def typed_by_first(users: pd.DataFrame, count: int) -> pd.DataFrame:
    """The first `count` users decide. A later user's value that does not fit is unknown."""
    return users.assign(**{name: _typed(users[name], count) for name in users.columns[1:]})


def _typed(column: pd.Series, count: int) -> pd.Series:
    known, later = column[:count], column[count:]
    if not pd.api.types.is_numeric_dtype(column):
        if known.dropna().drop_duplicates().str.lower().isin(ABSENT).all():
            return column.where(column.index >= count)
        known = typed_attribute(known)
        if not pd.api.types.is_numeric_dtype(known):
            return column
        later = pd.to_numeric(later.str.replace(",", "."), errors="coerce")
    if known.isna().all():
        return column.astype("str")
    numbers = pd.concat([known.astype(float), later.astype(float)])
    whole = numbers.where((numbers % 1 == 0) & (numbers.abs() < 2**63))
    return whole.astype("Int64") if whole[:count].count() == known.count() else numbers
