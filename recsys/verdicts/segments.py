"""Groups of test users, told apart by training data alone."""

import numpy as np
import pandas as pd

from recsys.splits.context import Context


def segments_of(context: Context) -> pd.DataFrame:
    """A row for each test user, and a column for each way of grouping them."""
    return pd.DataFrame({"history": pd.Categorical(np.where(context.warm, "warm", "cold"))})
