"""The ranker takes the catalogue's items that have no event yet from `lookalike`.

Its windows hold too few hits on such items to teach their order. So the classifier decides which
places they get, and `lookalike` decides which of them gets each place.
"""

import numpy as np
from scipy.sparse import csr_array

from recsys.models.model import Model
from recsys.models.scorers import SparseScores
from recsys.ranking.scorer import CombinedScorer, Scorer
from recsys.training.catalogue import present
from recsys.training.data import Training


def new_items(past: Training) -> np.ndarray:
    """Give the items that their dates alone have brought into the catalogue."""
    if not (len(past.availability) or past.lists_released):
        return np.empty(0, np.int64)
    return np.flatnonzero(~present(past.events.item, past.item_count)[: past.catalogue_size])


def fit_for_new(model: Model, past: Training) -> Scorer:
    """Fit a model that scores only the new items. If there are none, its fit is spared."""
    if len(new := new_items(past)):
        return _OnlyNew(model.fit(past), new)
    return SparseScores(lambda known: csr_array((known.user_count, past.item_count)), past, "")


class WithoutNew(CombinedScorer):
    """The `new` items score 0, and the others as the member has them."""

    def __init__(self, scorer: Scorer, new: np.ndarray) -> None:
        super().__init__({"whole": scorer})
        self._new = new

    def scores(self, users: np.ndarray) -> np.ndarray:
        scores = self.members["whole"].scores(users)
        scores[:, self._new] = 0
        return scores

    def reasons(self, past: Training, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        return self.members["whole"].reasons(past, users, items)


class _OnlyNew(WithoutNew):
    """Only the new items score. The blend drops negative scores, so theirs are made positive."""

    def scores(self, users: np.ndarray) -> np.ndarray:
        scores = self.members["whole"].scores(users)
        positive = np.logaddexp(np.float32(0), scores[:, self._new])
        scores[:] = 0
        scores[:, self._new] = positive
        return scores


def in_order_of(chance: np.ndarray, row: np.ndarray, score: np.ndarray) -> np.ndarray:
    """Deal out the chances of each row's candidates again, the highest to the best `score`."""
    dealt = np.empty_like(chance)
    dealt[np.lexsort((-score, row))] = chance[np.lexsort((-chance, row))]
    return dealt
