"""The product page and the basket both start from the distinct items of each session."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from recsys.compute.sparse import entries_of
from recsys.surfaces.window_requests import LARGEST_SESSION
from recsys.training.catalogue import present
from recsys.training.pairs import history_of, standing_likes
from recsys.training.timeline import Timeline


@dataclass(frozen=True, eq=False)
class SessionItems:
    """There is an entry for each session and item that it has in the window, by session."""

    session: np.ndarray
    """Each entry has the number of its session among the window's."""
    first: np.ndarray
    """The session first has the item at this row of the timeline."""
    deciding: np.ndarray
    """This row of the timeline decides whether the item is liked: the latest score does."""
    liked: np.ndarray
    """An entry is true if its deciding event is a like."""
    targeted: np.ndarray
    """An entry is true if the events of a target type leave the item liked."""
    last_like: np.ndarray
    """The item's last like of a target type is at this row of the timeline."""
    session_start: np.ndarray
    """Each session, and not each entry, has its first row of the window here."""
    large: int
    """So many sessions have over `LARGEST_SESSION` items, and no entry."""

    @classmethod
    def of(cls, timeline: Timeline, window: np.ndarray) -> Self:
        _, starts, session = np.unique(
            timeline.session[window], return_index=True, return_inverse=True
        )
        events = replace(timeline.events[window], user=session.astype(np.int32))
        pairs = history_of(events, len(starts), timeline.item_count)
        sizes = np.diff(pairs.starts)
        owner = np.repeat(np.arange(len(sizes)), sizes)
        pair, _ = entries_of(pairs.matrix, session, events.item)
        first, last_like = np.full(len(owner), len(timeline.events)), np.zeros(len(owner), int)
        np.minimum.at(first, pair[events.consumed], window[events.consumed])
        likes, liked = events.like & events.target, events.like[pairs.event]
        np.maximum.at(last_like, pair[likes], window[likes])
        targeted = present(
            pair[standing_likes(events, len(starts), timeline.item_count)], len(owner)
        )
        small = sizes[owner] <= LARGEST_SESSION
        columns = owner, first, window[pairs.event], liked, targeted, last_like
        large = int(np.count_nonzero(sizes > LARGEST_SESSION))
        return cls(*(column[small] for column in columns), window[starts], large)  # type: ignore[call-arg, arg-type]
