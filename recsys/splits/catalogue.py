"""Which items can be shown at a pivot, and what was known of them by then."""

import numpy as np
import pandas as pd

from recsys.log import ALWAYS, NEVER, UNSEEN_CATEGORY, Events, Log


def catalogue_at(log: Log, train: Events, pivot: int) -> np.ndarray:
    """Which items are available. One that is in nobody's history needs a date that says so."""
    rows, count = log.availability, len(log.items)
    current = open_at(rows, pivot)
    allowed = present(current.item, count) | ~present(rows.item, count)
    announced = present(current.item[current.start > ALWAYS], count)
    return announced | (allowed & present(train.item[train.consumed], count))


def open_at(availability: pd.DataFrame, time: int) -> pd.DataFrame:
    return availability[(availability.start <= time) & (time < availability.end)]


def known_availability(availability: pd.DataFrame, pivot: int) -> pd.DataFrame:
    """The rows without their later dates. An item that is yet to come keeps a row, never open."""
    rows = availability.assign(
        start=availability.start.mask(availability.start > pivot, NEVER),
        end=availability.end.mask((availability.end > pivot) | (availability.start > pivot), NEVER),
    )
    begun = rows.start < NEVER
    rows = rows[begun | ~rows.item.isin(rows.item[begun])].drop_duplicates()
    limits = (rows.start > ALWAYS) | (rows.end < NEVER) | rows.item.duplicated(keep=False)
    return rows[limits].sort_values(list(rows.columns), ignore_index=True)


def known_items(items: pd.DataFrame, train: Events) -> pd.DataFrame:
    """A category that comes from an item's events is not known before the first of them."""
    if UNSEEN_CATEGORY not in items:
        return items
    category = items.category.where(present(train.item, len(items)), items[UNSEEN_CATEGORY])
    return items.assign(category=category).drop(columns=UNSEEN_CATEGORY)


def present(codes: np.ndarray | pd.Series, count: int) -> np.ndarray:
    found = np.zeros(count, np.bool_)
    found[codes] = True
    return found
