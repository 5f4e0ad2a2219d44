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


def to_pandas(data: pa.Table | pa.Array | pa.ChunkedArray) -> Any:
    """Convert a table to a frame, or a column to a series, with its text as `STRING`."""
    return data.to_pandas(types_mapper={pa.string(): STRING, pa.large_string(): STRING}.get)
