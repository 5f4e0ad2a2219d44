"""The model `session_knn` goes by the sessions that are most like the request's."""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field
from scipy.sparse import csr_array

from recsys.compute import heap
from recsys.compute.kernel import vector_kernel
from recsys.compute.sparse import Parts, parts, reciprocal, scaled
from recsys.models.model import Decaying, Search
from recsys.models.scorers import ProfileScorer
from recsys.models.steps import session_weights, steps_back
from recsys.ranking.scorer import BlockScores, RequestBlock, Scorer
from recsys.training.data import Training
from recsys.training.user_history import UserHistory


class SessionKnn(Decaying):
    """Recommend what was liked in the sessions most like this one (STAN: Garg et al., 2019).

    An item that is d steps before the session's last weighs exp(-d / `own_decay`). A training
    session's similarity is the weight of the items that it likes too, over the root of the product
    of the two sizes, times its decay by `half_life`. Each neighbour gives each of its likes
    similarity × exp(-d / `neighbour_decay`), d steps from the latest of those common items.
    """

    name: Literal["session_knn"] = "session_knn"
    neighbours: Annotated[int, Search(50, 2000, log=True)] = Field(500, ge=1, le=10_000)
    """How many of the most similar sessions have a say."""
    sessions: int = Field(1000, ge=1)
    """How many of each item's latest sessions are compared."""
    own_decay: Annotated[float, Search(0.5, 20, log=True)] = Field(2.5, gt=0)
    """Over how many steps an item of this session fades to 37%."""
    neighbour_decay: Annotated[float, Search(0.5, 50, log=True)] = Field(5, gt=0)
    """The same for a neighbour's items, on either side of the common one."""

    def fit(self, past: Training) -> Scorer:
        recent = past.within(self.period)
        events, likes = recent.events, np.flatnonzero(recent.events.like)
        # The latest session is the first, so it leads each item's list and wins ties.
        firsts, session = np.unique(-recent.sessions[likes], return_inverse=True)
        shape = len(firsts), past.item_count
        places = steps_back(session, events.item[likes], events.time[likes], shape)
        session_weight = self.weights(past, events.time[-firsts]) / np.sqrt(np.diff(places.indptr))
        return _Neighbours(self, past, places, session_weight)

    def profile(self, known: UserHistory) -> Parts:
        """Weigh the items of each request's session, over the root of their number."""
        weights = session_weights(known.within(self.period).latest, self.own_decay)
        return parts(scaled(weights, reciprocal(np.sqrt(np.diff(weights.indptr)))))


class _Neighbours(ProfileScorer):
    """`places` is sessions × items, with the steps from each like to its session's last."""

    reason = "liked in visits like this one"

    def __init__(
        self, options: SessionKnn, past: Training, places: csr_array, session_weight: np.ndarray
    ) -> None:
        super().__init__(options.profile, options.profile(past))
        self._options, self._width = options, past.item_count
        self._items, self._index = parts(places, np.int32), parts(places.T.tocsr(), np.int32)
        distances = np.arange(places.data.max(initial=0) + 1)
        self._fade = np.exp(-distances / options.neighbour_decay).astype(np.float32)
        self._session_weight = session_weight.astype(np.float32)

    def scores(self, users: np.ndarray) -> np.ndarray:
        return self.answer(RequestBlock(users, users)).scores

    def answer(self, block: RequestBlock) -> BlockScores:
        users, count, keep = block.rows, len(self._session_weight), self._options.neighbours
        items = (
            np.empty((len(users), 0), np.int32) if block.candidates is None else block.candidates
        )
        scores = np.empty((len(users), items.shape[1] or self._width), np.float32)
        sessions, anchors = np.empty((2, count), np.int32)
        _score(
            self.profiles,
            users.astype(np.int32),
            self._index,
            min(self._options.sessions, count),
            self._items,
            self._session_weight,
            self._fade,
            np.zeros(count, np.int32),
            (sessions, anchors, np.empty((count, 2), np.float32)),
            (np.empty(keep, np.float32), np.empty(keep, np.int32)),
            (items, np.zeros(self._width, np.float32)),
            scores,
        )
        return BlockScores(scores)


@vector_kernel
def _score(
    profiles: Parts,
    users: np.ndarray,
    index: Parts,
    latest: int,
    items: Parts,
    session_weight: np.ndarray,
    fade: np.ndarray,
    slot_of: np.ndarray,
    met: Parts,
    nearest: tuple[np.ndarray, np.ndarray],
    limit: tuple[np.ndarray, np.ndarray],
    scores: np.ndarray,
) -> None:
    """`limit` has each user's candidates, or none for all items, and a row to sum them in."""
    (sessions, anchors, weights), (similarities, chosen) = met, nearest
    for line in range(len(users)):
        count = _meet(profiles, users[line], index, latest, slot_of, met)
        if count <= len(chosen):
            for slot in range(count):
                chosen[slot] = sessions[slot]
                similarities[slot] = weights[slot, 0] * session_weight[sessions[slot]]
        else:
            heap.clear(similarities, chosen)
            for slot in range(count):
                similarity = weights[slot, 0] * session_weight[sessions[slot]]
                heap.offer(similarities, chosen, similarity, np.int64(sessions[slot]))  # type: ignore[arg-type]
        candidates = limit[0][line]
        total = limit[1] if len(candidates) else scores[line]
        for item in range(0 if len(candidates) else len(total)):
            total[item] = 0
        for item in candidates:
            total[item] = 0
        for rank in range(min(count, len(chosen))):
            session = chosen[rank]
            anchor = anchors[slot_of[session] - 1]
            for at in range(items[0][session], items[0][session + 1]):
                total[items[1][at]] += similarities[rank] * fade[abs(items[2][at] - anchor)]
        for place in range(len(candidates)):
            scores[line, place] = total[candidates[place]]
        for slot in range(count):
            slot_of[sessions[slot]] = 0


@vector_kernel
def _meet(
    profiles: Parts, user: int, index: Parts, latest: int, slot_of: np.ndarray, met: Parts
) -> int:
    """List the sessions that share an item with the user's, and say how many there are.

    Each gets the place in it of the heaviest common item, and the common items' total and greatest
    weight. `slot_of` a session is its place in the list, from 1.
    """
    (sessions, anchors, weights), count = met, 0
    for own in range(profiles[0][user], profiles[0][user + 1]):
        item, weight = profiles[1][own], profiles[2][own]
        for at in range(index[0][item], min(index[0][item + 1], index[0][item] + latest)):
            session = index[1][at]
            if slot_of[session] == 0:
                sessions[count], weights[count, 0], weights[count, 1] = session, 0, -1
                count += 1
                slot_of[session] = count
            slot = slot_of[session] - 1
            weights[slot, 0] += weight
            if weight > weights[slot, 1]:
                anchors[slot], weights[slot, 1] = index[2][at], weight
    return count
