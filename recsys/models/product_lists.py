"""Lists made elsewhere for each product, such as a table of "also bought"."""

from collections.abc import Iterable
from copy import copy
from typing import Self

import numpy as np
import pandas as pd

from recsys.compute.sparse import tally
from recsys.errors import ModelError
from recsys.ids import rows_of
from recsys.models.external import no_match
from recsys.serving.scorer import Scorer
from recsys.splits.known import Known
from recsys.splits.requests import KnownToRequests
from recsys.splits.training import Training


class ProductLists(Scorer):
    """The given item's listed items come first, in their order, and then the fallback order.

    `given_ids` and `item_ids` have an entry for each place, and each product's best comes first.
    """

    def __init__(self, past: Training, given_ids: Iterable, item_ids: Iterable) -> None:
        places = pd.DataFrame({"given_item_id": given_ids, "item_id": item_ids}).drop_duplicates()
        given, self._products = pd.factorize(places.given_item_id)
        item, known = rows_of(places.item_id, past.items.item_id), past.items.item_id
        if len(item) and item.max() < 0:
            raise ModelError(no_match("item", item_ids, known))
        if len(item) and rows_of(self._products, known).max() < 0:
            raise ModelError(no_match("given item", given_ids, known))
        self._outside, self.seconds = places[item < 0], {}
        left = (places.groupby(given).cumcount(ascending=False) + 1).to_numpy(np.float32)
        # The last row is empty, for the products that have no list.
        shape, usable = (len(self._products) + 1, past.item_count), item >= 0
        self._table = tally(given[usable], item[usable], shape, left[usable])
        self._rows = np.full(past.user_count, -1)
        self._unlisted: set[str] = set()

    def knowing(self, known: Known) -> Self:
        assert isinstance(known, KnownToRequests)
        other, ids = copy(self), known.requests.given_ids
        other._rows = rows_of(ids, self._products)
        self._unlisted.update(ids[other._rows < 0])
        return other

    def scores(self, users: np.ndarray) -> np.ndarray:
        return self._table[self._rows[users]].toarray()

    def unknown_items(self) -> pd.DataFrame:
        return self._outside

    def remarks(self, users: np.ndarray, top: np.ndarray) -> list[str]:
        counts = {
            "given items with no list": len(self._unlisted),
            "unknown items": len(self._outside),
        }
        said = "; ".join(f"{name}: {count:,}" for name, count in counts.items() if count)
        return [f"{said}."] if said else []
