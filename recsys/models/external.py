"""What models share when they were trained, or made their lists, outside the pipeline."""

from collections.abc import Iterable
from typing import ClassVar

import numpy as np
import pandas as pd
from pydantic import ConfigDict, Field

from recsys.compute.sparse import from_rows
from recsys.config.mentions import example
from recsys.errors import InputError, ModelError
from recsys.ids import rows_of
from recsys.models.model import Model
from recsys.serving.scorer import Scorer
from recsys.splits.calendar import Moment, instant
from recsys.splits.split import Cut
from recsys.splits.training import Training
from recsys.store.tables import Table


class ExternalModel(Model):
    """A model that may know more than the training events that it is given."""

    trained_until: Moment | None = None
    """It learnt only from events before this moment. Earlier pivots are refused."""

    fits_here: ClassVar[bool] = False

    def check_contexts(self, cuts: list[Cut], zone: str) -> None:
        """Refuse contexts whose test events the model may have learnt from."""
        if self.trained_until is None:
            return
        until = instant(self.trained_until, zone)
        if early := [cut.name for cut in cuts if cut.pivot is None or cut.pivot < until]:
            raise InputError(
                f'Model "{self.title}" was trained until {self.trained_until}, so it may have seen '
                f"the test events of {', '.join(early[:10])}. Test at pivots from then on, or "
                "train it for each context on what `recsys split` exports."
            )


class Fetched(Model):
    """Takes the place of a service's model in one context, once its lists are here."""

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


def check_contexts(models: Iterable[Model], cuts: list[Cut], zone: str) -> None:
    """To be called before any model is fitted."""
    for model in models:
        if isinstance(model, ExternalModel):
            model.check_contexts(cuts, zone)


class ListScorer(Scorer):
    """Each user's listed items come first, in their order, and then the fallback order.

    `user_ids` and `item_ids` have an entry for each place, and each user's best comes first.
    """

    def __init__(self, past: Training, user_ids: Iterable, item_ids: Iterable) -> None:
        self._past, self.seconds = past, {}
        user, _ = _numbers(user_ids, past.users.user_id)
        item, spelling = _numbers(item_ids, past.items.item_id)
        if len(item) and item.max() < 0:
            raise ModelError(no_match("item", item_ids, past.items.item_id))
        if len(user) and user.max() < 0:
            raise ModelError(no_match("user", user_ids, past.users.user_id))
        rows = np.flatnonzero(user >= 0)
        rows = rows[np.argsort(user[rows], kind="stable")]
        self._user, self._item = user[rows], item[rows]
        outside = rows[self._item < 0]
        self._outside = {"user": user[outside], "item_id": pd.Series(item_ids).array.take(outside)}
        self._repeat = pd.Index(self._user << 32 | spelling[rows]).duplicated()
        self._unknown = (self._item < 0) | (self._item >= past.catalogue_size)
        usable = ~self._repeat & ~self._unknown
        starts = np.searchsorted(self._user[usable], np.arange(past.user_count + 1))
        places_left = starts[self._user[usable] + 1] - np.arange(starts[-1])
        self._table = from_rows(
            starts, self._item[usable], places_left.astype(np.float32), past.item_count
        )

    def scores(self, users: np.ndarray) -> np.ndarray:
        return self._table[users].toarray()

    def unknown_items(self) -> pd.DataFrame:
        return pd.DataFrame(self._outside)

    def account(self, users: np.ndarray, top: np.ndarray) -> dict[str, int]:
        """How far the users' top lists are from those that were given."""
        theirs = np.isin(self._user, users)
        table, hidden = self._table[users], self._past.hidden[users]
        in_history = table.multiply(hidden).count_nonzero(axis=1)
        own = np.diff(table.indptr) - in_history
        return {
            "unserved users": len(users) - len(np.unique(self._user[theirs])),
            "slots filled from the fallback order": int(
                np.maximum((top >= 0).sum(axis=1) - own, 0).sum()
            ),
            "unknown items": int((theirs & self._unknown & ~self._repeat).sum()),
            "repeats": int((theirs & self._repeat).sum()),
            "items in the history": int(in_history.sum()),
        }

    def remarks(self, users: np.ndarray, top: np.ndarray) -> list[str]:
        users, firsts = np.unique(users, return_index=True)
        top = top[firsts]
        counts = [f"{name}: {count:,}" for name, count in self.account(users, top).items() if count]
        return [f"of {len(users):,} test users' lists, {'; '.join(counts)}."] if counts else []


def _numbers(ids: Iterable, known: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """Each id's row in `known` or -1, and a number that tells unknown ids apart too."""
    codes, distinct = pd.factorize(pd.Series(ids), use_na_sentinel=False)
    return rows_of(distinct, known).astype(np.int64)[codes], codes


def no_match(noun: str, ids: Iterable, known: pd.Series) -> str:
    return (
        f'none of its {noun} ids, such as "{example(next(iter(ids)), noun)}", is in the log, whose '
        f'ids look like "{example(known.iloc[0], noun)}". Write ids in the same way in both.'
    )
