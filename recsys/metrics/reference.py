"""What lists are judged against. It is the same for every model of a context."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from recsys.splits.contents import contents_of, release_years
from recsys.splits.context import Context


class MissingInputError(Exception):
    """A metric's input is missing, so it is left out. The message is the reason."""


@dataclass(frozen=True, eq=False)
class Reference:
    truth: csr_array
    """Test users × items."""
    items: pd.DataFrame
    """As in a log. The first `catalogue_size` are the catalogue."""
    catalogue_size: int
    event_counts: np.ndarray
    """Each item's non-bookmark training events."""
    liked: csr_array
    """Test users × items: their liked pairs in training."""

    @classmethod
    def of(cls, context: Context) -> Self:
        past = context.past
        counts = np.pad(past.event_counts, (0, len(context.items) - past.item_count))
        liked = context.widen(past.liked.matrix[context.users])
        return cls(context.truth, context.items, past.catalogue_size, counts, liked)

    @cached_property
    def truth_size(self) -> np.ndarray:
        return np.diff(self.truth.indptr)

    @cached_property
    def contents(self) -> csr_array:
        flags, names = contents_of(self.items)
        if len(names) < 2 and not (self.items.genres != "").any():
            raise MissingInputError("the items have no genres, and only one category")
        return flags

    @cached_property
    def profiles(self) -> csr_array:
        """Test users × genres: how many of their liked items have the genre."""
        return self.liked @ self.contents

    @cached_property
    def release_years(self) -> np.ndarray:
        years = release_years(self.items)
        if np.isnan(years).all():
            raise MissingInputError("the items have no release dates")
        return years
