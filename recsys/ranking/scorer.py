"""A scorer is a fitted model: it gives every item a score for each request."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from recsys.training.data import Training
from recsys.training.user_history import UserHistory


@dataclass(frozen=True, eq=False)
class RequestBlock:
    """A scorer is asked about these requests at once."""

    rows: np.ndarray
    """Each request is this row of what the scorer knows."""
    numbers: np.ndarray
    """Each request has this number among all the requests."""
    candidates: np.ndarray | None = None
    """Requests × places. Only these items may be shown, and a tie goes to the earlier place. An
    empty place is negative. None allows the catalogue."""
    ranked: bool = False
    """If this is true, a candidate's place is its rank in another model's list."""

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, some: np.ndarray | list[int]) -> Self:
        candidates = None if self.candidates is None else self.candidates[some]
        return replace(
            self, rows=self.rows[some], numbers=self.numbers[some], candidates=candidates
        )


def of_candidates(scores: np.ndarray, candidates: np.ndarray | None) -> np.ndarray:
    """Pick the candidates' scores from those of all items. With no candidates, give them all."""
    return scores if candidates is None else np.take_along_axis(scores, candidates, axis=1)


class BlockScores(NamedTuple):
    """This is a scorer's answer to a block of requests."""

    scores: np.ndarray
    """The columns are the places of the block's candidates or, if it has none, the items."""
    shortlist: np.ndarray | None = None
    """Requests × places. A model with a first stage of its own chose these candidates."""


def of_distinct(
    scores_of: Callable[[np.ndarray], np.ndarray], candidates: np.ndarray
) -> BlockScores:
    """Answer from the scores of only those items that are some request's candidates."""
    items, columns = np.unique(candidates, return_inverse=True)
    return BlockScores(of_candidates(scores_of(items), columns.reshape(candidates.shape)))


class Scorer(ABC):
    """A model's `fit` returns a scorer. Only `scores` has to be written."""

    reason: str = "ranked here by the model"
    """This says why an item is shown, where the scorer can say nothing more particular."""
    notes: Sequence[str] = ()
    """The run says these sentences about the fit, for example that the catalogue was capped."""
    diagnostics: Mapping[str, Any] = {}
    """The report shows these figures about the fit."""
    reused_seconds: float = 0.0
    """The fit took over work that an earlier one had done in this time, which counts as its own."""

    @abstractmethod
    def scores(self, users: np.ndarray) -> np.ndarray:
        """Give users × items, as float32 or float64, with at least the catalogue's columns.

        A single row stands for every user. Several threads call this at once, and a user's scores
        must not depend on who else is in the block.
        """

    def answer(self, block: RequestBlock) -> BlockScores:
        """Score what the block's requests may be shown. A scorer can spare itself the rest."""
        return BlockScores(of_candidates(self.scores(block.rows), block.candidates))

    def for_requests(self, known: UserHistory) -> "Scorer":
        """Give the scorer whose `users` are the rows of a batch of requests.

        By default a request gets its user's scores at the pivot, whatever else it knows.
        """
        return _AtThePivot(self, known.request_users)

    @property
    def reacts(self) -> bool:
        """A scorer reacts to what a request knows if it has its own `for_requests`."""
        return type(self).for_requests is not Scorer.for_requests

    def expect(self, depth: int) -> None:  # noqa: B027
        """Learn, before `scores` is called, how many of a user's best items may be shown."""

    def reasons(self, past: Training, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """Explain each of `items`, which is users × places. An item with no score gets "".

        Several threads call this at once. An empty place is negative, and its reason is not used.
        """
        scores = self.scores(users)
        shown = np.take_along_axis(scores, items, axis=1)
        tied_at_zero = (shown == 0) & (np.count_nonzero(scores == 0, axis=1, keepdims=True) > 1)
        return np.where(tied_at_zero | (shown == -np.inf), "", np.array(self.reason, object))

    def noting(self, note: str, when: bool | np.bool_ = True) -> Self:
        """Add a sentence to the `notes` if the condition holds."""
        if when:
            self.notes = [*self.notes, note]
        return self


class CombinedScorer(Scorer):
    """A combined scorer makes its scores from those of its members, which follow each batch."""

    def __init__(self, members: Mapping[str, Scorer]) -> None:
        self.members = members

    def for_requests(self, known: UserHistory) -> Self:
        other = copy(self)
        other.members = {name: one.for_requests(known) for name, one in self.members.items()}
        return other

    @property
    def reacts(self) -> bool:
        return any(member.reacts for member in self.members.values())

    def expect(self, depth: int) -> None:
        for member in self.members.values():
            member.expect(depth)


class _AtThePivot(Scorer):
    def __init__(self, scorer: Scorer, request_users: np.ndarray) -> None:
        self._scorer, self._request_users = scorer, request_users

    def expect(self, depth: int) -> None:
        """Leave room for items hidden since the pivot. A fixed room tells nothing of the window."""
        self._scorer.expect(depth + 256)

    def scores(self, users: np.ndarray) -> np.ndarray:
        distinct, which = np.unique(self._request_users[users], return_inverse=True)
        scores = self._scorer.scores(distinct)
        return scores if len(scores) == 1 else scores[which]
