"""The model `scouts` goes by the people whom a user follows."""

from typing import Literal

import numpy as np
from scipy.sparse import csr_array

from recsys.compute.sparse import largest_terms, tally
from recsys.models.model import Collaborative
from recsys.models.scorers import SumOfRows, phrases
from recsys.ranking.scorer import Scorer
from recsys.training.data import Training
from recsys.training.user_history import UserHistory


class Scouts(Collaborative):
    """Recommend what the people whom the user follows liked."""

    name: Literal["scouts"] = "scouts"

    def fit(self, past: Training) -> Scorer:
        links = past.links[past.links.user != past.links.scout]
        shape = (past.user_count, past.user_count)
        follows = tally(links.user.to_numpy(), links.scout.to_numpy(), shape).sign()

        def followed(known: UserHistory) -> csr_array:
            return follows[known.request_users] * known.personal

        note = "Nobody is known to follow anyone, so it gives the fallback order."
        return _Votes(followed, follows, self.likes(past)).noting(note, links.empty)


class _Votes(SumOfRows):
    def reasons(self, past: Training, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        _, scouts = largest_terms(self.profiles, users, self._table, items, past.item_count)
        several = phrases("liked by {} scouts", scouts)
        return np.where(scouts > 1, several, np.where(scouts == 1, "liked by 1 scout", ""))
