"""An item's contents are its genres and its release date, as numbers."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from recsys.compute.sparse import tally


def contents_of(items: pd.DataFrame) -> tuple[csr_array, list[str]]:
    """Give items × genres as 0/1 flags, and the genres' names. With no genres, categories serve."""
    flags = items.genres if (items.genres != "").any() else items.category.str.replace("|", "/")
    lists = pc.split_pattern(pa.array(flags, pa.large_string()), "|")
    item, genre = np.asarray(pc.list_parent_indices(lists)), pc.list_flatten(lists).to_pandas()
    named = (genre != "").to_numpy()
    codes, names = pd.factorize(genre[named], sort=True)
    return tally(item[named], codes, (len(items), len(names))).sign(), list(names)


def release_years(items: pd.DataFrame) -> np.ndarray:
    """Give release dates as decimal years: 1 January 2013 is 2013.0, and unknown is NaN."""
    date = items.release.dt
    years = date.year + (date.day_of_year - 1) / (365 + date.is_leap_year)
    return years.to_numpy(np.float64, na_value=np.nan)
