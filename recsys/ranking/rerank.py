"""Re-ranking trades some of any model's accuracy for variety, or for less popular items."""

from typing import Self

import numpy as np
from pydantic import Field

from recsys.compute.kernel import vector_kernel
from recsys.compute.sparse import Parts, parts
from recsys.config.options import Options
from recsys.ranking.lists import Page
from recsys.ranking.scorer import BlockScores, CombinedScorer, RequestBlock, Scorer, of_candidates
from recsys.ranking.selector import Selector
from recsys.training.catalogue import contents_of
from recsys.training.user_history import UserHistory

_LARGEST = 1e300


class Rerank(Options):
    """Choose again, one item at a time, among the model's best."""

    diversity: float = Field(0, ge=0, le=1)
    """From 0 to 1: how much to avoid the genres of the items higher in the list."""
    popularity_penalty: float = Field(0, ge=0, le=1)
    """From 0 to 1: how much to avoid items with many events."""
    depth: int = Field(100, ge=2, le=1000)
    """How many of the model's best items compete for the top list, and for each shelf."""

    def around(self, scorer: Scorer, selector: Selector) -> Scorer:
        """Wrap the scorer so that it gives `selector` the re-ranked lists."""
        wanted = self.diversity or self.popularity_penalty
        return _Reranked(scorer, selector, self) if wanted else scorer


class _Reranked(CombinedScorer):
    """Maximal marginal relevance (Carbonell and Goldstein, 1998), with a term for popularity.

    Relevance comes from the rank, since scores have no common scale. The chosen items get scores
    above all others: first the top list's, then those of each shelf.
    """

    def __init__(self, scorer: Scorer, selector: Selector, options: Rerank) -> None:
        past, page = selector.past, selector.page
        super().__init__({"model": scorer})
        self._depth = max(options.depth, selector.k, page.width)
        self._pools = Selector(past, self._depth, Page(page.shelves, self._depth, 1))
        self._places = selector.k, page.width * page.max_clicks
        self._weights = float(options.diversity), float(options.popularity_penalty)
        genres, names = contents_of(past.items)
        self._genres, self._genre_count = parts(genres), len(names)
        self._popularity = np.log1p(past.event_counts)

    def for_requests(self, known: UserHistory) -> Self:
        other = super().for_requests(known)
        other._pools = self._pools.for_requests(known)
        return other

    def expect(self, depth: int) -> None:
        super().expect(max(depth, self._pools.depth))

    def scores(self, users: np.ndarray) -> np.ndarray:
        return self.answer(RequestBlock(users, users)).scores

    def answer(self, block: RequestBlock) -> BlockScores:
        own, shortlist = self.members["model"].answer(block)
        pools = self._pools.lists_of(own, block.rows, block.candidates)
        scores = np.full((len(block), len(self._popularity)), -np.inf)
        if block.candidates is None:
            scores[:, : own.shape[1]] = own[:, : scores.shape[1]]
        else:
            row, _ = filled = np.nonzero(block.candidates >= 0)
            scores[row, block.candidates[filled]] = own[filled]
        np.minimum(scores, _LARGEST, out=scores)
        step = np.maximum(scores.max(axis=1, initial=1), 1)
        candidates = np.concatenate([pools.top[:, None], pools.page], axis=1)
        scratch = np.empty((2, self._depth)), np.zeros(self._genre_count, np.bool_)
        described = self._genres, self._popularity, self._weights
        _rerank(scores, step, candidates, pools.fallback, self._places, *described, *scratch)
        return BlockScores(of_candidates(scores, block.candidates), shortlist)


@vector_kernel
def _rerank(
    scores: np.ndarray,
    step: np.ndarray,
    candidates: np.ndarray,
    fallback: np.ndarray,
    places: tuple[int, int],
    genres: Parts,
    popularity: np.ndarray,
    weights: tuple[float, float],
    scratch: np.ndarray,
    flags: np.ndarray,
) -> None:
    """`candidates` is users × pools × depth. A user's first pool is the top list's."""
    merit, closest, depth = scratch[0], scratch[1], candidates.shape[2]
    for user in range(len(scores)):
        row = scores[user]
        for number in range(0 if fallback[user] else candidates.shape[1]):
            pool = candidates[user, number, : _filled(candidates[user, number])]
            _rate(pool, popularity, weights[1], merit, closest)
            for place in range(min(places[min(number, 1)], len(pool))):
                at = _next(pool, row, step[user], merit, closest, weights[0])
                if row[pool[at]] <= step[user]:
                    row[pool[at]] = step[user] * ((2 if number else 4) * depth - place)
                merit[at] = -np.inf
                if weights[0]:
                    _approach(pool, pool[at], genres, flags, closest)


@vector_kernel
def _filled(pool: np.ndarray) -> int:
    count = 0
    for item in pool:
        count += item >= 0
    return count


@vector_kernel
def _rate(
    pool: np.ndarray, popularity: np.ndarray, penalty: float, merit: np.ndarray, closest: np.ndarray
) -> None:
    least, most = np.inf, -np.inf
    for item in pool:
        least, most = min(least, popularity[item]), max(most, popularity[item])
    for at in range(len(pool)):
        popular = (popularity[pool[at]] - least) / (most - least) if most > least else 0.0
        merit[at], closest[at] = (1 - penalty) * (1 - at / len(pool)) - penalty * popular, 0


@vector_kernel
def _next(
    pool: np.ndarray,
    row: np.ndarray,
    step: float,
    merit: np.ndarray,
    closest: np.ndarray,
    diversity: float,
) -> int:
    """Find the best item left. A shelf starts with its items of the top list, in their order."""
    best, highest = 0, -np.inf
    for at in range(len(pool)):
        if merit[at] > -np.inf:
            gain = (1 - diversity) * merit[at] - diversity * closest[at]
            gain = row[pool[at]] if row[pool[at]] > step else gain
            if gain > highest:
                best, highest = at, gain
    return best


@vector_kernel
def _approach(
    pool: np.ndarray, chosen: int, genres: Parts, flags: np.ndarray, closest: np.ndarray
) -> None:
    """Raise each candidate's similarity to the list to its Jaccard index with `chosen`."""
    theirs = genres[1][genres[0][chosen] : genres[0][chosen + 1]]
    for genre in theirs:
        flags[genre] = True
    for at in range(len(pool)):
        own, shared = genres[1][genres[0][pool[at]] : genres[0][pool[at] + 1]], 0
        for genre in own:
            shared += flags[genre]
        union = len(own) + len(theirs) - shared
        closest[at] = max(closest[at], shared / union if union else 1.0)
    for genre in theirs:
        flags[genre] = False
