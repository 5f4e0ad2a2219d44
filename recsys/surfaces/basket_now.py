"""Requests that are made up at the pivot, for today's list of a product or a basket."""

import numpy as np

from recsys.log import NO_SESSION, NO_TYPE, Events, Kind
from recsys.surfaces.requests import WindowRequests
from recsys.surfaces.surface import RequestIndex, RequestSet
from recsys.training.data import Training
from recsys.training.timeline import Timeline


def basket_now(past: Training, users: np.ndarray, items: np.ndarray) -> WindowRequests:
    """Each user likes the items in one step of a new session, on the surface of `past`."""
    theirs, count = past.events[np.isin(past.events.user, users)], len(users) * len(items)
    best = np.fmax.reduce(past.events.score)
    added = {"user": users.repeat(len(items)), "item": np.tile(items, len(users))}
    same: dict[str, object] = {
        "time": past.pivot,
        "kind": Kind.INTERACTION if np.isnan(best) else Kind.REVIEW,
    }
    same |= {"score": best, "like": True, "undated": False, "held_out": False}
    same |= {"type": NO_TYPE, "value": np.nan, "weight": 1, "target": True, "extra": -1}
    same |= {"session": theirs.session.max(initial=NO_SESSION) + 1}
    columns = {
        name: np.r_[column, np.full(count, (added | same)[name], column.dtype)]
        for name, column in (theirs.columns() | {"session": theirs.session}).items()
    }
    line = Timeline.of(Events.of(**columns), past.user_count, past.item_count, past.session_gap)
    row, ends = line.starts[users + 1] - len(items), np.arange(len(users) + 1) * len(items)
    step, none = np.c_[ends[:-1], ends[1:]], np.zeros(len(users), int)
    moments = RequestIndex(
        row=row,
        first=line.starts[users],
        stop=row,
        step=step,
        truth=np.zeros_like(step),
        item=none + (items[0] if past.surface == "similar_items" else -1),
        size=none,
        place=none + len(items),
    )
    rows = (row[:, None] + np.arange(len(items))).ravel()
    return WindowRequests(
        past, users, past.surface, line, RequestSet(moments, rows, rows[:0]), past.items
    )
