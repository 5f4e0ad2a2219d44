"""The two ways in which lists are shown: one top list, and a page of shelves."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from pydantic import Field

from recsys.config.options import Options, nearest
from recsys.errors import InputError
from recsys.splits.training import Training

TOP, PAGE = "top", "per_category"
DEFAULT_SHELVES = 8


class Layouts(Options):
    """How people meet the lists."""

    top: int = Field(25, ge=1, le=1000)
    """Items in the top list, categories mixed."""
    per_category: int = Field(5, ge=1, le=100)
    """Items on each shelf of the page."""
    max_clicks: int = Field(10, ge=1, le=1000)
    """Clicks on "refresh" after which a user gives up."""
    shelves: list[str] = Field([], max_length=1000)
    """The page's categories. Empty: the 8 with the most events."""

    def check_shelves(self, items: pd.DataFrame) -> None:
        categories = sorted(items.category.unique())
        for shelf in self.shelves:
            if shelf not in categories:
                cure = nearest(shelf, categories[:200])
                raise InputError(f'layouts.shelves: no item has the category "{shelf}". {cure}')

    def page(self, past: Training) -> "Page":
        shelves = list(dict.fromkeys(self.shelves)) or _busiest_categories(past)
        return Page(shelves, self.per_category, self.max_clicks)


@dataclass(frozen=True)
class Page:
    shelves: list[str]
    """Empty if there is no page."""
    width: int = 1
    max_clicks: int = 0

    def shelf_of(self, items: pd.DataFrame) -> np.ndarray:
        """Each item's shelf, or -1 if it is on none."""
        return pd.Index(self.shelves, dtype="str").get_indexer(items.category).astype(np.int16)


def _busiest_categories(past: Training) -> list[str]:
    real = (past.event_counts > 0) | (np.arange(past.item_count) < past.catalogue_size)
    events = pd.Series(past.event_counts)[real].groupby(past.items.category[real]).sum()
    busiest = events.sort_values(ascending=False, kind="stable").index[:DEFAULT_SHELVES]
    return list(busiest) if len(busiest) > 1 else []
