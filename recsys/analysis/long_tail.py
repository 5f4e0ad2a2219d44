"""This module measures how attention is spread from the most used items to the least."""

import numpy as np
import pandas as pd

from recsys.training.data import Training

BINS = 20


def long_tail(past: Training, exposure: dict[str, pd.Series]) -> pd.DataFrame:
    """Make a row for each model and equal part of the catalogue, the most used first.

    `exposure` gives, for each model, how often its top lists show each item id.
    """
    size = past.catalogue_size
    order = np.argsort(-past.event_counts[:size], kind="stable")
    part, ids = np.arange(size) * min(BINS, size) // max(size, 1), past.items.item_id.iloc[order]

    def shares(counts: np.ndarray) -> np.ndarray:
        return np.bincount(part, counts) / max(counts.sum(), 1)

    items = np.bincount(part)
    table = pd.DataFrame({"bin": np.arange(len(items)) + 1, "items": items})
    table = table.assign(catalogue_share=items / size, event_share=shares(past.event_counts[order]))
    return pd.concat(
        table.assign(model=model, exposure_share=shares(shown.reindex(ids).fillna(0).to_numpy()))
        for model, shown in exposure.items()
    )
