"""Lists are shown in two layouts: one top list, and a page of shelves."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from recsys.config.options import Options, nearest
from recsys.errors import InputError
from recsys.training.data import Training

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
        busiest = past.busiest_categories[:DEFAULT_SHELVES]
        shelves = list(dict.fromkeys(self.shelves)) or (busiest if len(busiest) > 1 else [])
        return Page(shelves, self.per_category, self.max_clicks)


@dataclass(frozen=True)
class Page:
    """A page has a shelf for each of some categories, and `width` items on a shelf."""

    shelves: list[str]
    """These are the categories. The list is empty if there is no page."""
    width: int = 1
    max_clicks: int = 0

    def shelf_of(self, items: pd.DataFrame) -> np.ndarray:
        """Give each item's shelf, or -1 if it is on none."""
        texts = (pa.array(names, pa.large_string()) for names in (items.category, self.shelves))
        return np.array(pc.index_in(*texts).fill_null(-1), np.int16)
