"""This module counts the clicks at each position, which shows how much being on top is worth."""

import numpy as np
import pandas as pd

from recsys.log import Events


def clicks_by_position(events: Events) -> pd.DataFrame:
    """Make a row for each position. A click is a like of a type that can be truth."""
    shown = events.consumed & ~events.undated & ~np.isnan(events.position)
    clicked = pd.Series((events.like & events.target)[shown])
    table = clicked.groupby(events.position[shown]).agg(shown="size", clicks="sum")
    return table.assign(
        click_rate=table.clicks / table.shown,
        share_of_clicks=table.clicks / max(table.clicks.sum(), 1),
    ).reset_index(names="position")
