"""This module decides what equal rows amount to: `source.duplicates`.

Equal rows are always one event. Those of different files are copies, as when daily drops overlap.
Those of one file may be copies too, or a row for each unit that was sold.
"""

import numpy as np
import pandas as pd

from recsys.errors import InputError
from recsys.ingest.columns.roles import value_columns
from recsys.ingest.columns.table import SourceTable
from recsys.ingest.source import Source
from recsys.text import percent

MOST_VALUE_DROPPED = 0.01
"""If equal rows within one file hold more than this share of the value, the study must decide."""


def distinct_rows(rows: pd.DataFrame, table: SourceTable) -> pd.DataFrame:
    """Merge equal rows, whose index is their position in the table.

    Each gets `copies`, which is the most that one file has of it, and its first `row`.
    """
    if rows.empty:
        return rows.assign(copies=1, row=0)
    keys, file = [*rows], np.searchsorted(table.starts, rows.index, "right")
    by_file = rows.assign(file=file, row=rows.index).groupby([*keys, "file"], dropna=False).row
    merged = by_file.agg(copies="size", row="min").groupby(keys, dropna=False)
    return merged.agg({"copies": "max", "row": "min"}).reset_index()


def ask_about_duplicates(
    dropped: float, counted: float, source: Source, table: SourceTable
) -> None:
    """Stop if the value that would be `dropped` is much beside that which is `counted`."""
    if dropped > MOST_VALUE_DROPPED * (total := dropped + counted):
        headers = [f'"{key.header}"' for key in value_columns(source)]
        named = f" in {' and '.join(headers)}" * bool(headers)
        raise InputError(
            f"{table.name}: rows that repeat another of the same file hold "
            f"{percent(dropped / total)} of the value{named}. If each is a unit that was sold, set "
            "source.duplicates: add. If they are copies by mistake, set source.duplicates: drop."
        )
