"""The model `session_knn` goes by the sessions that are most like the request's."""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field
from scipy.sparse import csr_array

from recsys.compute import heap
from recsys.compute.grouping import owners, ranges, sums
from recsys.compute.kernel import vector_kernel
from recsys.compute.sparse import Parts, differences, parts, reciprocal, scaled
from recsys.models.model import Decaying, Search
from recsys.models.scorers import ProfileScorer
from recsys.models.steps import session_weights, steps_back
from recsys.ranking.scorer import BlockScores, RequestBlock, Scorer
from recsys.training.data import Training
from recsys.training.user_history import UserHistory

Arrays = tuple[np.ndarray, ...]
_UNIT = 2.0**-52
"""Weights are added up in whole units, so a request's sums follow exactly from the last one's."""
_EXACT = 2.0**-15
"""Similarities from this to 1 add up exactly in float64, so they can be taken off again."""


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
        self._keep, self._width = options.neighbours, past.item_count
        self._items, by_item = parts(places, np.int32), places.T.tocsr()
        latest = np.minimum(np.diff(by_item.indptr), min(options.sessions, places.shape[0]))
        compared = by_item.indices[ranges(by_item.indptr[:-1], by_item.indptr[:-1] + latest)[1]]
        self._index = np.r_[0, np.cumsum(latest)], compared.astype(np.uint32)
        self._one_step = sums(owners(places.indptr), places.data, places.shape[0]) == 0
        distances = np.arange(places.data.max(initial=0) + 1)
        self._fade = np.exp(-distances / options.neighbour_decay).astype(np.float32)
        self._session_weight = (session_weight * _UNIT).astype(np.float32)

    def scores(self, users: np.ndarray) -> np.ndarray:
        return self.answer(RequestBlock(users, users)).scores

    def answer(self, block: RequestBlock) -> BlockScores:
        users, items = block.rows.astype(np.int32), block.candidates
        items = np.empty((len(users), 0), np.int32) if items is None else items
        (changes, whole), count = differences(self.profiles, users), len(self._session_weight)
        met = np.zeros(count, np.int64), np.zeros(count, np.bool_), np.empty(count + 1, np.uint32)
        found = np.empty(count + 1, np.float32), np.empty(count + 1, np.int32)
        shape = len(users), min(self._keep, count)
        nearest: Arrays = np.zeros(shape, np.float32), np.zeros(shape, np.int32)
        _find_nearest(changes, whole, self._index, self._session_weight, met, found, nearest)
        scores = np.empty((len(users), items.shape[1] or self._width), np.float32)
        sessions, nearest = (*self._items, self._one_step), (*nearest, whole)
        rows = np.zeros(self._width, np.float32), *np.zeros((2, self._width)), *np.zeros((2, count))
        _score(
            self.profiles, users, self._index, sessions, self._fade, nearest, items, rows, scores
        )
        return BlockScores(scores)


@vector_kernel
def _find_nearest(
    changes: Parts,
    whole: np.ndarray,
    index: Arrays,
    session_weight: np.ndarray,
    met: Arrays,
    found: Arrays,
    nearest: Arrays,
) -> None:
    """Fill in each request's similarities and neighbours, from the `differences` of the profiles.

    `met` has each session's common weight in units, whether it is listed, and that list.
    """
    (common, listed, sessions), count, keep = met, 0, nearest[0].shape[1]
    for line in range(len(whole)):
        if whole[line]:
            for session in sessions[:count]:
                common[session], listed[session] = 0, False
            count = 0
        for at in range(changes[0][line], changes[0][line + 1]):
            item, weight = changes[1][at], np.int64(changes[2][at] / _UNIT)
            for session in index[1][index[0][item] : index[0][item + 1]]:
                common[session] += weight
                sessions[np.uint64(count)] = session
                count, listed[session] = count + (not listed[session]), True
        # The last request's worst neighbour is a good guess at what this one's must beat.
        bar = np.float32(0 if whole[line] or not keep else 0.8 * nearest[0][line - 1, keep - 1])
        above = _above(bar, sessions[:count], common, session_weight, found)
        if above < keep and bar > 0:
            above = _above(np.float32(0), sessions[:count], common, session_weight, found)
        if above >= keep:
            heap.best_first(found[0][:above], found[1][:above], keep)
        for at in range(min(above, keep)):
            nearest[0][line, at], nearest[1][line, at] = found[0][at], found[1][at]


@vector_kernel
def _above(
    bar: np.float32, sessions: np.ndarray, common: np.ndarray, weight: np.ndarray, found: Arrays
) -> int:
    """Put the sessions whose similarity is above the bar in `found`, and count them."""
    count = 0
    for session in sessions:
        similarity = np.float32(common[session]) * weight[session]
        found[0][np.uint64(count)], found[1][np.uint64(count)] = similarity, session
        count += similarity > bar
    return count


@vector_kernel
def _score(
    profiles: Parts,
    users: np.ndarray,
    index: Arrays,
    sessions: Arrays,
    fade: np.ndarray,
    nearest: Arrays,
    candidates: np.ndarray,
    rows: Arrays,
    scores: np.ndarray,
) -> None:
    """Score each user's candidates, or all items if there are none.

    The sums are made in float64, where the order of the neighbours is lost in the final rounding.
    Unless a request is `whole`, the sums of sessions of one step are `kept` from the one before.
    """
    (starts, items, places, one_step), (own, total, kept, due, given) = sessions, rows
    similarities, neighbours, whole = nearest
    for line in range(len(users)):
        follows = not whole[line]
        entries = range(profiles[0][users[line]], profiles[0][users[line] + 1])
        for at in entries:
            own[profiles[1][at]] = profiles[2][at]
        for item in candidates[line]:
            total[item] = 0
        for rank in range(neighbours.shape[1]):
            similarity, session = similarities[line, rank], neighbours[line, rank]
            if similarity == 0:
                break
            likes = slice(starts[session], starts[session + 1])
            if follows and one_step[session] and similarity >= _EXACT:
                due[session] = similarity
            elif one_step[session]:
                for item in items[likes]:
                    total[np.uint32(item)] += similarity
            else:
                anchor = places[likes][_heaviest_common(session, items[likes], own, index)]
                for at in range(likes.start, likes.stop):
                    total[np.uint32(items[at])] += similarity * fade[abs(places[at] - anchor)]
        for at in entries:
            own[profiles[1][at]] = 0
        _keep_up(neighbours[max(line - 1, 0) : line + 1], starts, items, due, given, kept)
        for place, item in enumerate(candidates[line]):
            scores[line, place] = total[item] + kept[item]
        for item in range(0 if candidates.shape[1] else len(total)):
            scores[line, item], total[item] = total[item] + (kept[item] if follows else 0), 0


@vector_kernel
def _keep_up(
    neighbours: np.ndarray,
    starts: np.ndarray,
    items: np.ndarray,
    due: np.ndarray,
    given: np.ndarray,
    kept: np.ndarray,
) -> None:
    """Change what the last two requests' neighbours have `given` their items to what is `due`."""
    for sessions in neighbours:
        for session in sessions:
            change, given[session] = due[session] - given[session], due[session]
            if change:
                for item in items[starts[session] : starts[session + 1]]:
                    kept[np.uint32(item)] += change
    for session in neighbours[-1]:
        due[session] = 0


@vector_kernel
def _heaviest_common(session: int, items: np.ndarray, own: np.ndarray, index: Arrays) -> int:
    """Find the request's heaviest item, of those for which the session is compared."""
    best, heaviest = 0, np.float32(0)
    for at in range(len(items)):
        item = np.uint32(items[at])
        if own[item] > heaviest and session <= index[1][index[0][item + 1] - 1]:
            best, heaviest = at, own[item]
    return best
