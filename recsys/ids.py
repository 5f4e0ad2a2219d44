"""Ids are text at the edges, and row numbers inside. This is where the one becomes the other."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

UNKNOWN = -1


def rows_of(ids: Iterable, known: Iterable) -> np.ndarray:
    """Each id's place among the `known`, which are distinct text, or `UNKNOWN`.

    >>> rows_of([7, "007", "x"], ["007", "7"]).tolist()
    [1, 0, -1]
    """
    given = pd.Index(ids)
    if isinstance(given, pd.CategoricalIndex):
        return np.append(rows_of(given.categories, known), UNKNOWN)[given.codes]
    places = known if isinstance(known, pd.Index) else pd.Index(known)
    rows = places.get_indexer(given.astype("str"))
    return np.where(given.isna(), UNKNOWN, rows)  # pandas 2 spells a missing id as "nan" or "None".
