"""For the next item, a request is made whenever a user likes something, from all before it."""

import numpy as np

from recsys.surfaces.surface import WindowSurface, Wording
from recsys.surfaces.window_requests import LONGEST_RUN, RequestIndex, RequestSet
from recsys.training.timeline import Timeline, changes


class NextItem(WindowSurface):
    """There is one request for each user and time of a like. Its truth is that time's likes."""

    name = "next_item"
    sequential = True
    default_models = (
        "previous_content",
        "sequential_rules",
        "session_knn",
        "item_knn",
        "als",
        "trending",
    )
    wording = Wording(
        place="the next item",
        how="Each time that a user likes something, a model sees what they had done until then, "
        "and its list is judged on that like.",
        truth="Liked next",
        hit="the item that the user liked next",
        knows="The model also knows what that user has done since the test date, but nothing newer "
        "about other users. Users with no history are tested too.",
        warm="users with a history",
    )

    def find(self, timeline: Timeline, window: np.ndarray, repeats: bool) -> RequestSet:
        events, step_start = timeline.events, timeline.step_start
        likes = window[events.like[window] & events.target[window] & timeline.kept[window]]
        likes = likes[changes(step_start[likes], events.item[likes])]
        if not repeats:
            likes = likes[~timeline.had_before(likes, step_start[likes])]
        return at_steps(timeline, likes, repeats)


def at_steps(timeline: Timeline, likes: np.ndarray, repeats: bool) -> RequestSet:
    """Make a request at each step that has some of the rows `likes`, which are its truth."""
    events, step_start = timeline.events, timeline.step_start
    firsts = np.flatnonzero(changes(step_start[likes]))
    truth, row = np.c_[firsts, np.r_[firsts, len(likes)][1:]], likes[firsts]
    user, stop, no_item = events.user[row], step_start[row], np.full(len(row), -1)
    late = np.arange(len(row)) - np.searchsorted(user, user) >= LONGEST_RUN
    index = RequestIndex(
        row=row,
        history_start=np.where(late, stop - LONGEST_RUN, timeline.starts[user]),
        history_stop=stop,
        hidden_stop=timeline.starts[user] if repeats else stop,
        step=np.zeros_like(truth),
        truth=truth,
        given_item=no_item,
        missing_item=no_item,
        truth_size=np.diff(truth)[:, 0],
        place=timeline.place[row],
    )
    return RequestSet(index, step_rows=likes[:0], truth_rows=likes, occasion=step_start)


SURFACE = NextItem()
