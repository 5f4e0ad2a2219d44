"""Columns of text have the same type under pandas 2 as under pandas 3.

To pandas 2, the name `"str"` means Python objects, and converting to it turns a missing value into
the word "nan" or "None". So the source names the type as `STRING`, and leaves Arrow by `to_pandas`.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

STRING = pd.StringDtype("pyarrow", na_value=np.nan)
"""The type that pandas 3 calls `str`."""


def as_pandas(given: Any, arrow_types: bool = False) -> Any:
    """Convert a Polars or Arrow table to pandas, and a column to NumPy. Leave anything else.

    With `arrow_types` no cell is converted, so that integers with gaps keep all their digits.
    A record's fields become columns, as `user.id`.
    """
    if type(given).__module__.partition(".")[0] == "polars":
        given = (given.collect() if hasattr(given, "collect") else given).to_arrow()
    elif not isinstance(given, (pa.Table, pa.RecordBatch, pa.Array, pa.ChunkedArray)):
        return given
    if isinstance(given, (pa.Array, pa.ChunkedArray)):
        return to_pandas(given).to_numpy()
    given = pa.table(given)
    while any(pa.types.is_struct(field.type) for field in given.schema):
        given = given.flatten()
    return given.to_pandas(types_mapper=pd.ArrowDtype) if arrow_types else to_pandas(given)


def to_pandas(data: pa.Table | pa.Array | pa.ChunkedArray) -> Any:
    """Convert a table to a frame, or a column to a series, with its text as `STRING`."""
    return data.to_pandas(types_mapper={pa.string(): STRING, pa.large_string(): STRING}.get)
