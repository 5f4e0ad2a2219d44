"""Requests as they are put to a class that reacts: the parts of a `Batch`."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from recsys.log import Events, Kind
from recsys.models.python.child.matrices import packed
from recsys.models.python.child.wire import Message
from recsys.training.data import Training
from recsys.training.user_history import UserHistory

_KINDS = [kind.name.lower() for kind in Kind]


@dataclass(frozen=True, eq=False)
class Questions:
    """The rows of `known`, which is the training data itself on the home page."""

    known: UserHistory
    past: Training
    period: str

    def of(self, known: UserHistory) -> Self:
        return replace(self, known=known)

    def message(self, rows: np.ndarray) -> Message:
        known, past = self._recent.only(rows), self.past
        (events, in_session), asked_at = known.every_event, known.request_times
        order = np.argsort(events.user, kind="stable")
        events, in_session = events[order], in_session[order]
        # New items are numbered afresh, since their numbers tell of the rest of the window.
        new = events.item >= past.item_count
        codes, new_items = pd.factorize(events.item[new])
        events.item[new] = past.item_count + codes
        users = past.users.user_id.array.take(self.known.request_users[rows])
        return {
            "users": users.tolist() if known.personal else None,
            "asked_at": asked_at,
            "timed": bool(past.timed),
            "request": events.user,
            "item": events.item,
            "new_items": known.item_ids.array.take(new_items).tolist(),
            "time": events.time + (asked_at - past.pivot)[events.user],
            "kind": events.kind,
            "kinds": _KINDS,
            "rating": events.score,
            "like": events.like,
            "in_session": in_session,
            **_details(events, past),
            **packed("likes", known.liked.matrix),
            **packed("history", known.history.matrix),
            **packed("last", known.last_step().sign()),
        }

    def owners(self, rows: np.ndarray) -> dict[str, object]:
        """Whose lists these are, as `Scorer.unknown_items` names them."""
        known = self.known
        if not known.personal:
            return {"given_item_id": known.given_ids.take(rows)}
        return {"user": known.request_users[rows]}

    def strangers(self, rows: np.ndarray) -> np.ndarray:
        """Which are of a user with no training event, and know nothing."""
        return (self.known.request_users[rows] >= self.past.known_users) & ~self._warm[rows]

    @cached_property
    def _warm(self) -> np.ndarray:
        return self.known.warm

    @cached_property
    def _recent(self) -> UserHistory:
        return self.known.within(self.period)


def _details(events: Events, past: Training) -> Message:
    """Those that the log has."""
    details = {
        name: getattr(events, name).copy() for name in ("type", "value") if past.events.has(name)
    }
    extras = {"extras": past.extras_of(events)} if len(past.extras) else {}
    return details | extras | {"types": [*past.event_types]}
