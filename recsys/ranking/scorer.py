"""What a fitted model gives the selector."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd

from recsys.training.data import Training
from recsys.training.user_history import UserHistory


class AskAgainError(Exception):
    """A scorer takes back all its scores so far, and will answer in another way."""


class Scorer(ABC):
    notes: Sequence[str] = ()
    """What the run should say about this fit, such as a catalogue that was capped."""
    reason: str = "ranked here by the model"
    """Why an item is shown, where the scorer can say nothing more particular."""
    concurrent: bool = True
    """False if `scores` must be called from the thread that fitted it, one block after another."""
    diagnostics: Mapping[str, Any] = {}
    """Figures about the fit, for the report."""
    seconds: Mapping[str, float] | None = None
    """For lists that were made elsewhere: the times that are known, in place of the ones here."""
    overhead: float = 0.0
    """The seconds so far that went on starting its process and on messages. They are not timed."""
    peak_memory: int | None = None
    """In bytes, once it is closed, if it had a process of its own."""

    apart: int | None = None
    """For code that is not ours: the most requests that it is shown at once, one of each user."""

    def for_requests(self, known: UserHistory) -> "Scorer":
        """The scorer whose `users` are the rows of a batch of requests.

        This one cannot react to what they know, and gives each its user's scores at the pivot.
        """
        return AtThePivot(self, known.request_users)

    @property
    def reacts(self) -> bool:
        return type(self).for_requests is not Scorer.for_requests

    def close(self) -> None:  # noqa: B027
        """Called when no more scores are needed, whatever has happened."""

    def finish(self) -> None:  # noqa: B027
        """Called when every request has its list, to raise if they cannot be trusted."""

    def expect(self, depth: int) -> None:  # noqa: B027
        """Called before `scores`, with how many of a user's best items the selector may show."""

    @abstractmethod
    def scores(self, users: np.ndarray) -> np.ndarray:
        """Users × items, float32 or float64, with at least the catalogue's columns.

        A single row stands for every user. Several threads call this at once, and a user's scores
        must not depend on who else is in the block.
        """

    def reasons(self, past: Training, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """Text for each place of `items`, a list for each user; "" if the model gave it nothing."""
        scores = self.scores(users)
        shown = np.take_along_axis(scores, items, axis=1)
        tied_at_zero = (shown == 0) & (np.count_nonzero(scores == 0, axis=1, keepdims=True) > 1)
        return np.where(tied_at_zero | (shown == -np.inf), "", np.array(self.reason, object))

    def remarks(self, users: np.ndarray, top: np.ndarray) -> list[str]:
        """What the run should say about the top lists that these users got."""
        return []

    def unknown_items(self) -> pd.DataFrame | None:
        """`user` and `item_id` of what it has offered from outside `past.items`, best first.

        Lists for products have a `given_item_id` in place of the `user`.
        """
        return None

    def noting(self, note: str, when: bool | np.bool_ = True) -> Self:
        if when:
            self.notes = [*self.notes, note]
        return self


class AtThePivot(Scorer):
    def __init__(self, scorer: Scorer, request_users: np.ndarray) -> None:
        self._scorer, self._askers, self.concurrent = scorer, request_users, scorer.concurrent

    def expect(self, depth: int) -> None:
        """The room for what is hidden since is fixed, so it says nothing about the window."""
        self._scorer.expect(depth + 256)

    def scores(self, users: np.ndarray) -> np.ndarray:
        distinct, which = np.unique(self._askers[users], return_inverse=True)
        scores = self._scorer.scores(distinct)
        return scores if len(scores) == 1 else scores[which]
