"""A slate is what one user was shown at one time. A model must put its liked items first."""

from dataclasses import replace

import numpy as np

from recsys.compute.grouping import ranges
from recsys.compute.sparse import from_rows
from recsys.log import Events, Kind
from recsys.surfaces.next_item import at_steps
from recsys.surfaces.surface import WindowSurface, Wording
from recsys.surfaces.window_requests import LARGEST_SESSION, RequestSet
from recsys.training.timeline import Timeline, changes


class Slate(WindowSurface):
    """There is one request for each slate with a liked item and one that is not."""

    name = "slate"
    sequential = True
    has_slates = True
    baseline = "most_liked"
    default_models = ("most_liked", "as_shown", "item_knn", "als", "trending")
    wording = Wording(
        place="the order of what was shown",
        how="Take the items that a user was shown at one time, which are a slate. A model puts "
        "them in order, and does well if those that the user liked come first.",
        truth="Liked",
        knows="The model also knows what that user has done since the test date, but nothing newer "
        "about other users. No model is told the positions in which items were shown.",
        hidden=("Nothing is hidden, and a later showing never undoes a like.",) * 2,
        ranks="Every model orders only the items of each slate. Those that the catalogue lacks "
        "come last, except in as_shown.",
        outside="which every model but as_shown puts last",
        no_page="a slate is a single list",
        warm="users with a history",
        no_request="no slate of its window has both a liked item and one that is not. A slate "
        "is the rows of one user at one time, each with a click or a score",
    )

    def seen_as(self, events: Events) -> Events:
        return events.assign(impression=np.broadcast_to(np.True_, len(events)))

    def within(self, events: Events, pool: np.ndarray) -> Events:
        """An item outside the pool leaves its slate, in which a bookmark has no part."""
        return events.assign(kind=np.where(pool[events.item], events.kind, np.int8(Kind.BOOKMARK)))

    def find(self, timeline: Timeline, window: np.ndarray, repeats: bool) -> RequestSet:
        events, step_start = timeline.events, timeline.step_start
        rows = window[events.consumed[window]]
        # Several rows of one item are one entry of the slate, which any of them can make liked.
        entries = np.flatnonzero(changes(step_start[rows], events.item[rows]))
        likes = events.like[rows] & events.target[rows] & timeline.kept[rows]
        liked = np.logical_or.reduceat(likes, entries)
        position = np.fmin.reduceat(events.position[rows], entries)
        rows = rows[entries]
        starts = np.flatnonzero(changes(step_start[rows]))
        sizes, hits = np.diff(starts, append=len(rows)), np.add.reduceat(liked, starts, dtype=int)
        mixed = (hits > 0) & (hits < sizes)
        made = mixed & (sizes <= LARGEST_SESSION)
        _, chosen = ranges(starts[made], (starts + sizes)[made])
        found = at_steps(timeline, rows[chosen[liked[chosen]]], repeats=True)
        bounds, items = np.r_[0, np.cumsum(sizes[made])], events.item[rows[chosen]]
        slates = from_rows(bounds, items, position[chosen], timeline.item_count).sorted_indices()
        return replace(found, slates=slates, large_sessions=int(mixed.sum() - made.sum()))


SURFACE = Slate()
