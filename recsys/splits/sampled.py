"""Test events drawn at random, evenly from every stratum."""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from recsys.compute.grouping import group
from recsys.compute.hashing import hash_ids
from recsys.config.options import nearest
from recsys.errors import InputError
from recsys.log import Log
from recsys.splits.fingerprint import hash_events
from recsys.splits.holdout import Holdout
from recsys.splits.split import ONE_OR_MANY

ACTIVITY = "activity"


class Sampled(Holdout):
    """Test events are drawn at random, and evenly from every stratum."""

    share: float = Field(0.2, gt=0, lt=1)
    """The share of the events to test on, if there are no folds."""
    folds: int | None = Field(None, ge=2, le=100)
    """Cross-validate: every event is tested in one of this many contexts."""
    seed: int = Field(0, ge=0, lt=2**32)
    """Another seed draws other events."""

    @property
    def names(self) -> list[str]:
        return [f"fold-{fold + 1}" for fold in range(self.folds)] if self.folds else [self.kind]

    def strata(self, log: Log) -> np.ndarray:
        """Give each user the number of their stratum."""
        return np.zeros(len(log.users), np.int32)

    def divide(self, log: Log, fold: int) -> tuple[np.ndarray, np.ndarray]:
        """Shuffle within each stratum, line the strata up, and take events at even steps."""
        events, strata = log.events, self.strata(log)
        users = hash_ids(log.users.user_id) + np.uint64(self.seed)
        draws = hash_events(events, users, hash_ids(log.items.item_id), judged=False)
        shuffled = np.argsort(draws, kind="stable").astype(np.int32)
        _, rows = group(strata[events.user], strata.max() + 1, shuffled[~events.undated[shuffled]])
        test = np.zeros(len(events), np.bool_)
        if self.folds:
            test[rows[fold :: self.folds]] = True
        else:
            count = round(len(rows) * self.share)
            test[rows[(2 * np.arange(count) + 1) * len(rows) // (2 * max(count, 1))]] = True
        return ~test, test


class RandomSplit(Sampled):
    """Test on events drawn at random. This ignores the timeline."""

    kind: Literal["random"] = "random"


class Stratified(Sampled):
    """Draw test events at random, so that both parts hold the same mix of users."""

    kind: Literal["stratified"] = "stratified"
    by: Annotated[list[str], ONE_OR_MANY] = Field([ACTIVITY], min_length=1, max_length=20)
    """Columns of the users table, or `activity`, which divides each user's own events."""

    def strata(self, log: Log) -> np.ndarray:
        activity = np.bincount(log.events.user, minlength=len(log.users))
        users = log.users.assign(**({} if ACTIVITY in log.users else {ACTIVITY: activity}))
        for column in self.by:
            if column not in users:
                cure = nearest(column, [*users.columns[1:]])
                raise InputError(f'split.by: the users have no column "{column}". {cure}')
        keys = [*self.by, "user_id"] if ACTIVITY in self.by else self.by
        return users.groupby(list(dict.fromkeys(keys)), dropna=False).ngroup().to_numpy(np.int32)
