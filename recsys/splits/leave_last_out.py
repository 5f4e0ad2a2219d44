from typing import Literal

import numpy as np

from recsys.log import Log
from recsys.splits.holdout import Holdout
from recsys.splits.split import dated_times


class LeaveLastOut(Holdout):
    """Test on what each user did last. Other users' later events stay in training."""

    kind: Literal["leave_last_out"] = "leave_last_out"

    def divide(self, log: Log, fold: int) -> tuple[np.ndarray, np.ndarray]:
        """Events at one time have no order, so all those at a user's last time are held out."""
        dated_times(log)
        events, limits = log.events, np.iinfo(np.int64)
        usable = events.consumed & ~events.undated
        first, last = np.full(len(log.users), limits.max), np.full(len(log.users), limits.min)
        np.minimum.at(first, events.user[usable], events.time[usable])
        np.maximum.at(last, events.user[usable], events.time[usable])
        held = events.time >= np.where(first < last, last, limits.max)[events.user]
        return ~held, held & usable
