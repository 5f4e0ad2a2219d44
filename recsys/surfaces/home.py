"""On the home page, each user gets one list at the pivot, and it is judged on the whole window."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from recsys.compute.sparse import from_rows, tally
from recsys.log import Events, Log
from recsys.surfaces.requests import JudgedRequests
from recsys.surfaces.surface import Surface, WindowCount, Wording
from recsys.training.catalogue import places
from recsys.training.data import Training
from recsys.training.timeline import firsts_of_pairs
from recsys.training.user_history import standing_dislikes, standing_likes


@dataclass(frozen=True, eq=False)
class HomeRequests(JudgedRequests):
    """Each user who likes something in the window asks once. Their history is hidden."""

    test: Events
    truth_by_user: csr_array
    """Users × items. A user's entries are their likes in the window, less the hidden items."""

    def truth(self) -> csr_array:
        return self.truth_by_user[self.user].sorted_indices()

    def truth_events(self) -> Events:
        request = places(self.user, self.past.user_count)[self.test.user]
        return replace(self.test, user=request)[request >= 0]

    def disliked(self) -> csr_array | None:
        if all(np.isnan(events.score).all() for events in (self.test, self.past.events)):
            return None
        shape = self.truth_by_user.shape
        events = self.test[standing_dislikes(self.test, *shape)]
        return tally(events.user, events.item, shape)[self.user]


class Home(Surface[HomeRequests]):
    """The home page has one request for each user."""

    name = "home"
    default_models = ("most_liked", "previous_content", "item_knn", "als", "trending")
    wording = Wording(
        place="the home page",
        how="Each user gets one list, which is judged on what they go on to like.",
        truth="Went on to like",
        knows="Users with no history are tested too.",
        unit="user",
        tested="test user",
        warm="users with a history",
        cold="users with no history",
        warm_user="a history",
    )

    def requests(
        self, past: Training, test: Events, items: pd.DataFrame, pool: np.ndarray | None = None
    ) -> HomeRequests:
        test = test if pool is None else self.within(test, pool)
        shape, hidden = (past.user_count, len(items)), past.hidden
        likes = test[standing_likes(test, *shape)]
        liked = tally(likes.user, likes.item, shape)
        truth = liked - liked.multiply(
            from_rows(hidden.indptr, hidden.indices, hidden.data, len(items))
        )
        users = np.flatnonzero(np.diff(truth.indptr)).astype(np.int32)
        return HomeRequests(past, users, items, test, truth)

    def counter(self, log: Log) -> Callable[[int, int], WindowCount]:
        events, users, items = log.events, len(log.users), len(log.items)
        first_of_pair = firsts_of_pairs(events, users, items, events.consumed & events.target)
        first_of_user = np.full(users, len(events))
        np.minimum.at(first_of_user, events.user[events.consumed], np.flatnonzero(events.consumed))

        def count(pivot: int, end: int) -> WindowCount:
            start, stop = events.count_before(pivot), events.count_before(end)
            dated = start + np.flatnonzero(~events.undated[start:stop])
            pairs = first_of_pair[dated[standing_likes(events[dated], users, items)]]
            new = pairs[pairs >= start]
            strict, lenient = (np.unique(events.user[firsts]) for firsts in (new, pairs))
            warm = [int((first_of_user[tested] < start).sum()) for tested in (strict, lenient)]
            tested = (len(strict), len(lenient))
            return WindowCount(len(pairs), len(pairs) - len(new), tested, (warm[0], warm[1]))

        return count


SURFACE = Home()
