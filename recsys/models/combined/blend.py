"""The model `blend` is reciprocal rank fusion (Cormack, Clarke and Büttcher, 2009)."""

from collections.abc import Mapping
from typing import Annotated, ClassVar, Literal, Self

import numpy as np
from pydantic import Field
from scipy.sparse import csr_array

from recsys.compute.sparse import from_lists
from recsys.models.combined.members import MemberLists
from recsys.models.model import MemberDepth, Model
from recsys.ranking.scorer import BlockScores, RequestBlock, Scorer
from recsys.training.data import Training
from recsys.training.user_history import UserHistory

RANK_OFFSET = 60


class Blend(Model):
    """Merge the lists of other models: an item gains more, the higher that each of them puts it."""

    name: Literal["blend"] = "blend"
    of: dict[str, Annotated[float, Field(gt=0, le=1e6)]] = Field(min_length=1, max_length=100)
    """The label of each model, with its weight, as in {"als": 2, "popular": 1}."""
    depth: MemberDepth = 100
    """How many of each model's best items count."""

    personalised: ClassVar[bool] = False

    def parts(self, depth: int = 0) -> dict[str, int]:
        return dict.fromkeys(self.of, self.depth)

    def fit(self, past: Training) -> Scorer:
        raise TypeError("A blend is made from its members' lists: use recsys.evaluate.")


class RankFusion(Scorer):
    """The item at rank r gets weight / (60 + r) from each member that gave it a score.

    The members have ranked every request already, so `users` are the requests' numbers here.
    """

    def __init__(self, blend: Blend, members: Mapping[str, MemberLists], past: Training) -> None:
        self._blend, self._members, self._width = blend, members, past.item_count

    def for_requests(self, known: UserHistory) -> Self:
        return self

    @property
    def reacts(self) -> bool:
        return any(member.reacts for member in self._members.values())

    def answer(self, block: RequestBlock) -> BlockScores:
        if block.candidates is None:
            return BlockScores(self.scores(block.numbers))
        rows = np.arange(len(block))[:, None]
        return BlockScores(self._sums(block.numbers)[rows, block.candidates].toarray())

    def scores(self, users: np.ndarray) -> np.ndarray:
        return self._sums(users).toarray()

    def _sums(self, users: np.ndarray) -> csr_array:
        """Sums are made in float64 and then rounded, so that their order breaks no tie."""
        first, *others = (self._points(label, users) for label in self._members)
        total = sum(others, first)
        total.data = total.data.astype(np.float32)
        return total

    def reasons(self, past: Training, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """Give the reason of the member that adds most to the item."""
        reasons, most = np.full(items.shape, "", object), np.zeros(items.shape)
        for label, member in self._members.items():
            added = self._points(label, users)[np.arange(len(users))[:, None], items].toarray()
            reasons = np.where(added > most, member.reasons(users, items), reasons)
            most = np.maximum(added, most)
        return reasons

    def _points(self, label: str, numbers: np.ndarray) -> csr_array:
        lists, best = self._members[label].lists, np.s_[numbers, : self._blend.depth]
        assert lists.scored is not None
        items = np.where(lists.scored[best] & (lists.top[best] < self._width), lists.top[best], -1)
        points = self._blend.of[label] / (RANK_OFFSET + np.arange(1, items.shape[1] + 1))
        return from_lists(items, self._width, np.broadcast_to(points, items.shape))
