"""Some models are trained, or make their lists, outside the pipeline."""

from collections.abc import Iterable
from copy import copy
from typing import ClassVar, Self

import numpy as np
import pandas as pd
from pydantic import ConfigDict, Field

from recsys.compute.sparse import from_rows, tally
from recsys.errors import InputError, ModelError
from recsys.ids import rows_of
from recsys.ingest.columns.matching import no_match
from recsys.models.model import Model
from recsys.models.run import ExternalScorer
from recsys.periods import Moment, instant
from recsys.ranking.scorer import Scorer
from recsys.splits.split import SplitPoint
from recsys.store.tables import Table
from recsys.text import tallied
from recsys.training.data import Training
from recsys.training.user_history import UserHistory


class ListScorer(Scorer, ExternalScorer):
    """Each user's listed items come first, in their order, and then the fallback order.

    `user_ids` and `item_ids` have an entry for each place, and each user's best comes first.
    """

    def __init__(self, past: Training, user_ids: Iterable, item_ids: Iterable) -> None:
        self._past, self.seconds = past, {}
        user, _ = _numbers(user_ids, past.users.user_id)
        item, spelling = _numbers(item_ids, past.items.item_id)
        _expect_a_match("item", item, item_ids, past.items.item_id)
        _expect_a_match("user", user, user_ids, past.users.user_id)
        rows = np.flatnonzero(user >= 0)
        rows = rows[np.argsort(user[rows], kind="stable")]
        self._user, self._item = user[rows], item[rows]
        outside = rows[self._item < 0]
        self._outside = {"user": user[outside], "item_id": pd.Series(item_ids).array.take(outside)}
        self._repeat = pd.Index(self._user << 32 | spelling[rows]).duplicated()
        self._unknown = (self._item < 0) | (self._item >= past.catalogue_size)
        usable = ~self._repeat & ~self._unknown
        starts = np.searchsorted(self._user[usable], np.arange(past.user_count + 1))
        places_left = (starts[self._user[usable] + 1] - np.arange(starts[-1])).astype(np.float32)
        self._table = from_rows(starts, self._item[usable], places_left, past.item_count)

    def scores(self, users: np.ndarray) -> np.ndarray:
        return self._table[users].toarray()

    def unknown_items(self) -> pd.DataFrame:
        return pd.DataFrame(self._outside)

    def remarks(self, users: np.ndarray, top: np.ndarray) -> list[str]:
        users, firsts = np.unique(users, return_index=True)
        theirs = np.isin(self._user, users)
        table, hidden = self._table[users], self._past.hidden[users]
        in_history = table.multiply(hidden).count_nonzero(axis=1)
        own = np.diff(table.indptr) - in_history
        filled = np.maximum((top[firsts] >= 0).sum(axis=1) - own, 0)
        counts = {
            "unserved users": len(users) - len(np.unique(self._user[theirs])),
            "slots filled from the fallback order": int(filled.sum()),
            "unknown items": int((theirs & self._unknown & ~self._repeat).sum()),
            "repeats": int((theirs & self._repeat).sum()),
            "items in the history": int(in_history.sum()),
        }
        said = tallied(counts)
        return [f"of {len(users):,} test users' lists, {said}."] if said else []


class ProductListScorer(Scorer, ExternalScorer):
    """The given item's listed items come first, in their order, and then the fallback order.

    `given_ids` and `item_ids` have an entry for each place, and each product's best comes first.
    """

    def __init__(self, past: Training, given_ids: Iterable, item_ids: Iterable) -> None:
        places = pd.DataFrame({"given_item_id": given_ids, "item_id": item_ids}).drop_duplicates()
        given, self._products = pd.factorize(places.given_item_id)
        item, known = rows_of(places.item_id, past.items.item_id), past.items.item_id
        _expect_a_match("item", item, item_ids, known)
        _expect_a_match("given item", rows_of(self._products, known), given_ids, known)
        self._outside, self.seconds = places[item < 0], {}
        left = (places.groupby(given).cumcount(ascending=False) + 1).to_numpy(np.float32)
        # The last row is empty, for the products that have no list.
        shape, usable = (len(self._products) + 1, past.item_count), item >= 0
        self._table = tally(given[usable], item[usable], shape, left[usable])
        self._rows = np.full(past.user_count, -1)
        self._unlisted: set[str] = set()

    def for_requests(self, known: UserHistory) -> Self:
        other, ids = copy(self), known.given_ids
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
        said = tallied(counts)
        return [f"{said}."] if said else []


def _numbers(ids: Iterable, known: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """Give each id's row in `known` or -1, and a number that tells unknown ids apart too."""
    codes, distinct = pd.factorize(pd.Series(ids), use_na_sentinel=False)
    return rows_of(distinct, known).astype(np.int64)[codes], codes


def _expect_a_match(noun: str, rows: np.ndarray, ids: Iterable, known: pd.Series) -> None:
    """Refuse `ids` of which none is `known`. `rows` has the row of each, or -1."""
    if len(rows) and rows.max() < 0:
        raise ModelError(no_match(noun, next(iter(ids)), known.iloc[0], "the log"))


class ExternalModel(Model):
    """An external model may know more than the training events that it is given."""

    trained_until: Moment | None = None
    """The end of the data on which the model was trained elsewhere. Earlier pivots are refused."""

    fits_here: ClassVar[bool] = False

    def check_contexts(self, cuts: list[SplitPoint], zone: str) -> None:
        if self.trained_until is None:
            return
        until = instant(self.trained_until, zone)
        if early := [cut.name for cut in cuts if cut.pivot is None or cut.pivot < until]:
            raise InputError(
                f'Model "{self.title}" was trained until {self.trained_until}, so it may have seen '
                f"the test events of {', '.join(early[:10])}. Test at pivots from then on, or "
                "train it for each context on what `recsys split` exports."
            )


class FetchedLists(Model):
    """Fetched lists take the place of a service's model in one context, once they are here."""

    model_config = ConfigDict(arbitrary_types_allowed=True)

    name: str = "fetched"
    lists: Table | None = None
    seconds: dict[str, float] = Field({})
    failure: str = ""

    def fit(self, past: Training) -> Scorer:
        if self.lists is None:
            raise ModelError(self.failure)
        lists = self.lists.frame()
        scorer = ListScorer(past, lists.user_id, lists.item_id)
        scorer.seconds = self.seconds
        return scorer


def check_contexts(models: Iterable[Model], cuts: list[SplitPoint], zone: str) -> None:
    """Refuse, before any model is fitted, the contexts that one of them may have seen."""
    for model in models:
        model.check_contexts(cuts, zone)
