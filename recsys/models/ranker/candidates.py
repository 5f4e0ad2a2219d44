"""The first stage: a blend of the cheap models chooses each request's candidates."""

from copy import copy
from dataclasses import dataclass
from typing import Self

import numpy as np

from recsys.compute import sparse
from recsys.compute.heap import find_peaks, room_for_peaks
from recsys.compute.kernel import vector_kernel
from recsys.compute.threads import on_threads
from recsys.models.ranker.facts import Columns
from recsys.models.ranker.signals import Signal
from recsys.models.ranker.worth import ExpectedGain
from recsys.ranking.layouts import Layouts
from recsys.ranking.scorer import Scorer
from recsys.ranking.selector import Selector
from recsys.training.data import Training
from recsys.training.user_history import UserHistory

SHELF_DEPTH = 6
_FAINTEST, _FAINT_SHARE = 1e-30, 0.002


@dataclass(frozen=True, eq=False)
class CandidateBlock:
    """For a block of users. `row`, `item` and each of `signals` have an entry for a candidate."""

    blend: np.ndarray
    """Users × catalogue."""
    row: np.ndarray
    item: np.ndarray
    signals: Columns


@dataclass(frozen=True, eq=False)
class _Part:
    """What one signal adds to the blend: each user's positive scores times their factor."""

    scores: np.ndarray
    factor: np.ndarray

    def at(self, row: np.ndarray, item: np.ndarray) -> np.ndarray:
        row = np.minimum(row, len(self.scores) - 1)
        return self.scores[row, item].clip(0) * self.factor[row]


class CandidateGenerator(Scorer):
    """The weighted sum of the signals, each as a share of its best score for the user."""

    def __init__(
        self,
        past: Training,
        signals: dict[str, Signal],
        candidates: int,
        worth: ExpectedGain | None = None,
        period: str = "all",
    ) -> None:
        self._size, self._signals, self._period = past.catalogue_size, signals, period
        fitted = on_threads(lambda signal: signal.fit(past), signals.values())
        self._scorers = dict(zip(signals, fitted, strict=True))
        self._selector = Selector(past, candidates, Layouts(per_category=SHELF_DEPTH).page(past))
        self._proposers = {
            name: Selector(past, int(candidates * signal.proposes))
            for name, signal in signals.items()
            if signal.proposes
        }
        self.worth = worth
        self.known: UserHistory = past
        self.block = self._selector.block

    def for_requests(self, known: UserHistory) -> Self:
        other, known = copy(self), known.within(self._period)
        other._scorers = {name: one.for_requests(known) for name, one in self._scorers.items()}
        other._proposers = {name: one.for_requests(known) for name, one in self._proposers.items()}
        other._selector, other.known = self._selector.for_requests(known), known
        other.worth = self.worth and self.worth.for_requests(known)
        return other

    def scores(self, users: np.ndarray) -> np.ndarray:
        return self._valued(self.candidates(users).blend)

    def candidates(self, users: np.ndarray) -> CandidateBlock:
        """The best of the blend, overall and on each shelf, and the best of some signals."""
        blend, parts = self._blended(users)
        lists = self._selector.lists_of(blend, users)
        own = [one.lists_of(parts[name].scores, users).top for name, one in self._proposers.items()]
        own += [self._selector.lists_of(self._valued(blend), users).top] if self.worth else []
        items = np.sort(np.hstack([lists.top, lists.page.reshape(len(users), -1), *own]), axis=1)
        row, place = np.nonzero(np.diff(items, prepend=-1))
        item = items[row, place]
        signals = {"blend": np.sqrt(blend[row, item])}
        signals |= {name: np.sqrt(part.at(row, item)) for name, part in parts.items()}
        for name in [name for name, signal in self._signals.items() if signal.steep]:
            signals[f"log_{name}"] = np.log(signals[name] ** 2 + _FAINT_SHARE)
            signals[f"best_{name}"] = -np.log(parts[name].factor.clip(max=1e3))[row]
        return CandidateBlock(blend, row, item, signals)

    def reasons(self, past: Training, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """Those of the signal that adds most to the item."""
        reasons, most = np.full(items.shape, "", object), np.zeros(items.shape, np.float32)
        for name, part in self._blended(users)[1].items():
            added = part.at(np.arange(len(users))[:, None], items)
            theirs = self._scorers[name].reasons(past, users, items)
            reasons, most = np.where(added > most, theirs, reasons), np.maximum(added, most)
        return reasons

    def _valued(self, blend: np.ndarray) -> np.ndarray:
        return blend * self.worth.of_items[: self._size].astype(np.float32) if self.worth else blend

    def _blended(self, users: np.ndarray) -> tuple[np.ndarray, dict[str, _Part]]:
        hidden, parts = sparse.parts(self.known.hidden)[:2], {}
        blend = np.zeros((len(users), self._size), np.float32)
        peaks = room_for_peaks(self._size, np.float32)
        for name, scorer in self._scorers.items():
            signal, scores = self._signals[name], scorer.scores(users)
            if signal.model.personalised:
                _hide(scores, users.astype(np.int32), *hidden)
            parts[name] = _Part(scores, np.empty(len(scores), np.float32))
            _add_shares(scores, np.float32(signal.weight), peaks, parts[name].factor, blend)
        return blend, parts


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
