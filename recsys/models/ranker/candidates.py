"""In the first stage, a blend of cheap models chooses each request's candidates.

These models are the signals. Their scores also describe the candidates to the classifier.
"""

from copy import copy
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
import pandas as pd

from recsys.compute import sparse
from recsys.compute.grouping import sums
from recsys.compute.heap import EMPTY, find_peaks, room_for_peaks
from recsys.compute.kernel import vector_kernel
from recsys.compute.sparse import entries_of, from_lists
from recsys.compute.threads import on_threads
from recsys.errors import ModelError
from recsys.log import HOUR, Events
from recsys.models.builtin.again import Again
from recsys.models.builtin.als import Als
from recsys.models.builtin.content import Content
from recsys.models.builtin.lookalike import Lookalike
from recsys.models.builtin.rp3beta import Rp3Beta
from recsys.models.builtin.scouts import Scouts
from recsys.models.builtin.sequential_rules import SequentialRules
from recsys.models.builtin.session_knn import SessionKnn
from recsys.models.builtin.together import Together
from recsys.models.builtin.trending import Trending
from recsys.models.builtin.watchlist import Watchlist
from recsys.models.model import Model
from recsys.models.ranker.features import Columns
from recsys.models.ranker.new_items import WithoutNew, fit_for_new, new_items
from recsys.ranking.lists import Layouts, Lists
from recsys.ranking.scorer import BlockScores, CombinedScorer, RequestBlock, Scorer
from recsys.ranking.selector import Selector
from recsys.surfaces import surface_named
from recsys.surfaces.requests import Requests
from recsys.training.data import Training
from recsys.training.user_history import UserHistory

_MOST_HOURS = 800_000
ENOUGH_EVENTS, LEAST_SHARE = 2_000_000, 0.2
"""A costly signal learns from this many of the latest events, or this share if that is more."""
USUAL_LIKES = 3
"""An item's mean starts from this many usual likes, so that one odd order does not decide it."""
SHELF_DEPTH = 6
_FAINTEST, _FAINT_SHARE = 1e-30, 0.002


@dataclass(frozen=True)
class Signal:
    """A signal is a cheap model, with the part that it plays in the blend."""

    model: Model
    weight: float
    """Its scores count this much in the choice of candidates."""
    proposes: float = 0
    """Its own best items are candidates too: this many, as a share of the blend's."""
    steep: bool = False
    """Its scores span orders of magnitude, so the classifier also sees their logarithms."""
    costly: bool = False
    """In a long log it learns from the latest events, and is still asked with whole histories."""
    items: Literal["all", "new", "others"] = "all"
    """It scores these items. The new ones have no event yet."""

    def fit(self, past: Training) -> Scorer:
        if self.items == "new":
            return fit_for_new(self.model, past)
        if self.items == "others":
            return WithoutNew(self.model.fit(past), new_items(past))
        events = past.events
        enough = max(ENOUGH_EVENTS, int(LEAST_SHARE * len(events)))
        older = events.count_before(events.time[-enough]) if len(events) > enough else 0
        if self.costly and older:
            return self.model.fit(replace(past, events=events[older:])).for_requests(past)
        return self.model.fit(past)


def signals_for(past: Training, scale: float) -> dict[str, Signal]:
    """Choose the signals for which the log has data. Half-lives are multiples of `scale`."""

    def windows(count: float) -> str:
        return f"{min(round(count * scale / HOUR), _MOST_HOURS)}h"

    factors = 32 if len(past.events) > ENOUGH_EVENTS else 24
    signals = {
        "trending": Signal(Trending(half_life=windows(1)), 1, proposes=0.5),
        # Pruned by columns it is weaker alone, but repeats less of what popularity already says.
        "rp3beta": Signal(Rp3Beta(neighbours=100, prune="columns"), 1, costly=True),
        "als": Signal(Als(factors=factors, epochs=5), 0.7),
    }
    if past.timed:
        recent = Rp3Beta(neighbours=100, half_life=windows(3), period=windows(15))
        signals["recent_rp3beta"] = Signal(recent, 0.5)
        rules = SequentialRules(steps=5, neighbours=50)
        signals["sequential_rules"] = Signal(rules, 0.3, costly=True)
    if past.vectors is not None or (past.items[["genres", "title", "text"]] != "").any(axis=None):
        signals["content"] = Signal(Content(terms=30), 0.2)
    if len(new_items(past)):
        signals["content"] = Signal(Content(terms=30), 0.2, items="others")
        lookalike = Lookalike(freshness_weight=0)  # The bonus is the same for all that it scores.
        signals["lookalike"] = Signal(lookalike, 0.2, proposes=0.125, items="new")
    surface = surface_named(past.surface)
    if surface.in_window:
        signals["session_knn"] = Signal(SessionKnn(), 2, proposes=0.75, steep=True)
        signals["together"] = Signal(Together(), 0.5, steep=True)
    if not surface.personal:
        return signals
    if past.shows_again:
        signals["again"] = Signal(Again(half_life=windows(20)), 3)
    if not past.events.consumed.all():
        signals["watchlist"] = Signal(Watchlist(), 1)
    if (past.links.user < past.known_users).any():
        signals["scouts"] = Signal(Scouts(half_life=windows(3)), 0.5)
    return signals


class ExpectedGain:
    """A like is worth the item's mean gain, moved towards that of the user's own likes of it."""

    def __init__(self, past: Training) -> None:
        if not (past.graded or past.events.has("value")):
            raise ModelError("its aim needs source.value.")
        self._graded = past.graded
        counted, gains = self._gains(past.events)
        self._usual = float(gains[counted].mean()) if gains.any() else 1.0
        totals, counts = (sums(past.events.item, one, past.item_count) for one in (gains, counted))
        self.of_items = (totals / self._usual + USUAL_LIKES) / (counts + USUAL_LIKES)
        """Each item has its mean gain, as a multiple of the usual like's."""
        self._know(past)

    def for_requests(self, known: UserHistory) -> Self:
        other = copy(self)
        other._know(known)
        return other

    def of(self, request_users: np.ndarray, items: np.ndarray) -> np.ndarray:
        totals, counts = self._totals[request_users, items], self._counts[request_users, items]
        return (self.of_items[items] + totals) / (1 + counts)

    def _know(self, known: UserHistory) -> None:
        counted, gains = self._gains(known.events)
        self._counts, self._totals = known.totals(counted), known.totals(gains / self._usual)

    def _gains(self, events: Events) -> tuple[np.ndarray, np.ndarray]:
        """Mark the events that have a gain, and give it. The others have 0."""
        gains = events.score if self._graded else events.value
        counted = events.like & events.target & ~np.isnan(gains)
        return counted, np.where(counted, gains, 0).clip(0)


@dataclass(frozen=True, eq=False)
class CandidateBlock:
    """A block of users has these candidates, in order of user and then of item."""

    blend: np.ndarray
    """The blend's scores are users × catalogue, or × places if the requests are limited."""
    shortlist: np.ndarray
    """Users × places. These are the candidates, with negative numbers in the empty places."""
    row: np.ndarray
    """Each candidate is for this row of `blend`."""
    item: np.ndarray
    """Each candidate has the number of its item."""
    column: np.ndarray
    """Each candidate is in this column of `blend`."""
    signals: Columns
    """Each of these features has a value for each candidate."""


@dataclass(frozen=True, eq=False)
class _Part:
    """A signal adds each user's positive scores, times that user's factor, to the blend."""

    scores: np.ndarray
    factor: np.ndarray

    def at(self, row: np.ndarray, item: np.ndarray) -> np.ndarray:
        row = np.minimum(row, len(self.scores) - 1)
        return self.scores.take(row * self.scores.shape[1] + item).clip(0) * self.factor[row]


class CandidateGenerator(CombinedScorer):
    """The blend is a weighted sum of the signals, each as a share of its best for the user."""

    def __init__(
        self,
        past: Training,
        signals: dict[str, Signal],
        candidates: int,
        expected_gain: ExpectedGain | None = None,
        period: str = "all",
    ) -> None:
        self._size, self._signals, self._period = past.catalogue_size, signals, period
        fitted = on_threads(lambda signal: signal.fit(past), signals.values())
        super().__init__(dict(zip(signals, fitted, strict=True)))
        self._selector = Selector(past, candidates, Layouts(per_category=SHELF_DEPTH).page(past))
        self._proposers = {
            name: Selector(past, max(int(candidates * signal.proposes), 1))
            for name, signal in signals.items()
            if signal.proposes
        }
        self.expected_gain = expected_gain
        self.known: UserHistory = past
        self.block = self._selector.block

    def for_requests(self, known: UserHistory) -> Self:
        known = known.within(self._period)
        other = super().for_requests(known)
        other._proposers = {name: one.for_requests(known) for name, one in self._proposers.items()}
        other._selector, other.known = self._selector.for_requests(known), known
        other.expected_gain = self.expected_gain and self.expected_gain.for_requests(known)
        return other

    def scores(self, users: np.ndarray) -> np.ndarray:
        return self._valued(self.candidates(users).blend)

    def answer(self, block: RequestBlock) -> BlockScores:
        found = self.candidates(block.rows, block.candidates)
        return BlockScores(self._valued(found.blend, block.candidates), found.shortlist)

    def allowed(self, batch: Requests, some: slice) -> RequestBlock:
        """Give some requests of the batch that it knows, with the items that they may be shown."""
        return self._selector.block_of(batch, batch.rows, some)

    def distinct_pages(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Find one of the requests for each product and offer, and each request's among those."""
        offer_of = self._selector.past.offer.to(self.known.request_users[rows])[1]
        pages = np.c_[pd.factorize(self.known.given_ids[rows])[0], offer_of]
        _, firsts, which = np.unique(pages, return_index=True, return_inverse=True, axis=0)
        return firsts, which.ravel()

    def candidates(self, users: np.ndarray, among: np.ndarray | None = None) -> CandidateBlock:
        """Take the best of the blend, overall and on each shelf, and the best of some signals.

        If the requests are limited to some items, only those `among` them are scored.
        """

        def best(selector: Selector, scores: np.ndarray) -> Lists:
            return selector.lists_of(scores, users, among)

        blend, parts = self._blended(users, among)
        lists = best(self._selector, blend)
        own = [best(one, parts[name].scores).top for name, one in self._proposers.items()]
        if self.expected_gain:
            own.append(best(self._selector, self._valued(blend, among)).top)
        items = np.sort(np.hstack([lists.top, lists.page.reshape(len(users), -1), *own]), axis=1)
        items[np.diff(items, prepend=-1) == 0] = EMPTY
        row, place = np.nonzero(items >= 0)
        item = items[row, place]
        column = item if among is None else _places(among, row, item)
        signals = {"blend": np.sqrt(blend[row, column])}
        signals |= {name: np.sqrt(part.at(row, column)) for name, part in parts.items()}
        for name in [name for name, signal in self._signals.items() if signal.steep]:
            signals[f"log_{name}"] = np.log(signals[name] ** 2 + _FAINT_SHARE)
            signals[f"best_{name}"] = -np.log(parts[name].factor.clip(max=1e3))[row]
        return CandidateBlock(blend, items, row, item, column, signals)

    def reasons(self, past: Training, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """Give the reason of the signal that adds most to the item."""
        reasons, most = np.full(items.shape, "", object), np.zeros(items.shape, np.float32)
        for name, part in self._blended(users)[1].items():
            added = part.at(np.arange(len(users))[:, None], items)
            theirs = self.members[name].reasons(past, users, items)
            reasons, most = np.where(added > most, theirs, reasons), np.maximum(added, most)
        return reasons

    def _valued(self, blend: np.ndarray, among: np.ndarray | None = None) -> np.ndarray:
        if not self.expected_gain:
            return blend
        return blend * self.expected_gain.of_items[
            slice(self._size) if among is None else among
        ].astype(np.float32)

    def _blended(
        self, users: np.ndarray, among: np.ndarray | None = None
    ) -> tuple[np.ndarray, dict[str, _Part]]:
        hidden, parts = sparse.parts(self.known.hidden)[:2], {}
        width = self._size if among is None else among.shape[1]
        blend, peaks = np.zeros((len(users), width), np.float32), room_for_peaks(width, np.float32)
        for name, scorer in self.members.items():
            signal, scores = (
                self._signals[name],
                scorer.answer(RequestBlock(users, users, among))[0],
            )
            if among is not None:
                scores = np.where(among >= 0, scores, np.float32(0))
            elif signal.model.personalised:
                _hide(scores, users.astype(np.int32), *hidden)
            parts[name] = _Part(scores, np.empty(len(scores), np.float32))
            _add_shares(scores, np.float32(signal.weight), peaks, parts[name].factor, blend)
        return blend, parts


def _places(among: np.ndarray, row: np.ndarray, item: np.ndarray) -> np.ndarray:
    """Give each item's place in its row of `among`."""
    places = from_lists(
        among, among.max(initial=0) + 1, np.indices(among.shape)[1]
    ).sorted_indices()
    return places.data[entries_of(places, row, item)[0]]


@vector_kernel
def _hide(scores: np.ndarray, users: np.ndarray, starts: np.ndarray, items: np.ndarray) -> None:
    for line in range(len(users)):
        for item in items[starts[users[line]] : starts[users[line] + 1]]:
            scores[line, np.uint32(item)] = 0


@vector_kernel
def _add_shares(
    scores: np.ndarray, weight: np.float32, peaks: np.ndarray, factor: np.ndarray, blend: np.ndarray
) -> None:
    """Find each row's `factor`, and add the row while it is in the cache."""
    for user in range(len(blend)):
        row, total = min(user, len(scores) - 1), blend[user]
        theirs = scores[row][: len(total)]
        if row == user:
            find_peaks(theirs, peaks)
            best = np.float32(_FAINTEST)
            for peak in peaks:
                best = max(best, peak)
            factor[row] = weight / best
        share = factor[row]
        for item in range(len(total)):
            total[item] += max(theirs[item], np.float32(0)) * share
