"""Requests as they are put to a class that reacts: the parts of a `Batch`."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from recsys.compute.grouping import group, ranges
from recsys.log import Events, Kind
from recsys.models.python.child.matrices import packed
from recsys.models.python.child.wire import Message
from recsys.surfaces.requests import RequestHistory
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
        known, past = self._only(rows), self.past
        asked_at, item_ids = np.full(len(rows), past.pivot), past.items.item_id
        if isinstance(known, RequestHistory):
            (events, in_session), item_ids = known.every_event, known.requests.items.item_id
            asked_at = known.requests.time if known.personal else asked_at
        else:
            events, in_session = known.events, known.in_session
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
            "new_items": item_ids.array.take(new_items).tolist(),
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
        if isinstance(known, RequestHistory) and not known.personal:
            return {"given_item_id": known.requests.given_ids.take(rows)}
        return {"user": known.request_users[rows]}

    def strangers(self, rows: np.ndarray) -> np.ndarray:
        """Which are of a user with no training event, and know nothing."""
        known = self.known
        new = known.request_users[rows] >= self.past.known_users
        return new & ~known.requests.warm[rows] if isinstance(known, RequestHistory) else new

    def _only(self, rows: np.ndarray) -> UserHistory:
        if isinstance(self.known, RequestHistory):
            return self.known.requests[rows].known.within(self.period)
        recent, (starts, by_user) = self._recent, self._by_user
        asker, at = ranges(starts[rows], starts[rows + 1])
        events: Events = replace(recent.events[by_user[at]], user=asker)
        return replace(recent, events=events, users=recent.users.iloc[rows, :1])

    @cached_property
    def _recent(self) -> Training:
        return self.past.within(self.period)

    @cached_property
    def _by_user(self) -> tuple[np.ndarray, np.ndarray]:
        events = self._recent.events
        return group(events.user, self.past.user_count, np.arange(len(events), dtype=np.int32))


def _details(events: Events, past: Training) -> Message:
    """Those that the log has."""
    details = {
        name: getattr(events, name).copy() for name in ("type", "value") if past.events.has(name)
    }
    extras = {"extras": past.extras_of(events)} if len(past.extras) else {}
    return details | extras | {"types": [*past.event_types]}
