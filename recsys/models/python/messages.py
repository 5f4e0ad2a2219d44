"""The user's class is sent the tables of `Data` when it asks, and the parts of each `Batch`."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from recsys.compute.grouping import group
from recsys.log import Events, Kind, with_extras
from recsys.models.python.child.data import packed
from recsys.models.python.child.wire import Message
from recsys.ranking.scorer import RequestBlock
from recsys.training.data import Training
from recsys.training.user_history import UserHistory

_KINDS = [kind.name.lower() for kind in Kind]


def table_of(past: Training, name: str) -> Message:
    """Give the message that carries the table of `Data` with this name."""
    if name == "sequences":
        events = past.events
        _, rows = group(events.user, past.user_count, np.flatnonzero(_in_sequence(events)))
        return {"user": events.user[rows], "item": events.item[rows]}
    if name not in ("likes", "history"):
        return {"frame": _FRAMES[name](past)}
    matrix = (past.liked if name == "likes" else past.history).matrix[: past.known_users]
    return packed(name, matrix)


def _in_sequence(events: Events) -> np.ndarray:
    """A bookmark is no step of a sequence. Nor is an item that was only shown."""
    return events.consumed & (events.like | ~events.impression)


def _users(past: Training) -> pd.DataFrame:
    """Who else is in `past.users` depends on the window, so only those with events are shown."""
    return past.users[: past.known_users]


def _items(past: Training) -> pd.DataFrame:
    return with_extras(past.items.assign(in_catalogue=past.listable))


def _links(past: Training) -> pd.DataFrame:
    links, ids = past.links[past.links.user < past.known_users], past.users.user_id.array
    return pd.DataFrame({"user_id": ids.take(links.user), "scout_id": ids.take(links.scout)})


_FRAMES = {
    "user_ids": lambda past: _users(past)[["user_id"]],
    "item_ids": lambda past: past.items[["item_id"]],
    "events": lambda past: past.frame(past.events),
    "sessions": lambda past: pd.DataFrame({"session": pd.factorize(past.sessions)[0]}),
    "users": _users,
    "items": _items,
    "links": _links,
}


@dataclass(frozen=True, eq=False)
class RequestMessages:
    """These messages describe rows of `known`, which on the home page is the training data."""

    known: UserHistory
    past: Training
    period: str

    def message(self, block: RequestBlock) -> Message:
        """Give the parts of the `Batch` of these requests."""
        known, past = self._recent.only(block.rows), self.past
        (events, in_session), asked_at = known.every_event, known.request_times
        order = np.argsort(events.user, kind="stable")
        events, in_session = events[order], in_session[order]
        # New items are numbered afresh, since their numbers tell of the rest of the window.
        new = events.item >= past.item_count
        codes, new_items = pd.factorize(events.item[new])
        events.item[new] = past.item_count + codes
        users = past.users.user_id.array.take(self.known.request_users[block.rows])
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
            "in_sequence": _in_sequence(events),
            "candidates": block.candidates,
            "ranked": block.ranked,
            **_details(events, past),
            **packed("likes", known.liked.matrix),
            **packed("history", known.history.matrix),
            **packed("last", known.last_step().sign()),
        }

    def owners(self, rows: np.ndarray) -> dict[str, object]:
        """Say whose lists these are, as `ExternalScorer.unknown_items` names them."""
        known = self.known
        if not known.personal:
            return {"given_item_id": known.given_ids.take(rows)}
        return {"user": known.request_users[rows]}

    def strangers(self, rows: np.ndarray) -> np.ndarray:
        """Mark the rows that know nothing, and whose user has no training event."""
        return (self.known.request_users[rows] >= self.past.known_users) & ~self._warm[rows]

    @cached_property
    def _warm(self) -> np.ndarray:
        return self.known.warm

    @cached_property
    def _recent(self) -> UserHistory:
        return self.known.within(self.period)


def _details(events: Events, past: Training) -> Message:
    """Give the types, values and extra columns, as far as the log has them."""
    details = {
        name: getattr(events, name).copy() for name in ("type", "value") if past.events.has(name)
    }
    extras = {"extras": past.extras_of(events)} if len(past.extras) else {}
    return details | extras | {"types": [*past.event_types]}
