"""The model `blend` is reciprocal rank fusion (Cormack, Clarke and Büttcher, 2009)."""

from collections.abc import Mapping
from typing import Annotated, ClassVar, Literal, Self

import numpy as np
from pydantic import Field

from recsys.compute.kernel import vector_kernel
from recsys.models.combined.members import MemberLists
from recsys.models.model import MemberDepth, Model
from recsys.ranking.lists import Lists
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
        self._members, self._width = members, past.item_count
        weights, ranks = [[blend.of[label]] for label in members], np.arange(1, blend.depth + 1)
        self._points = np.array(weights) / (RANK_OFFSET + ranks)
        self._items = np.stack([self._best(one.lists, blend.depth) for one in members.values()])

    def _best(self, lists: Lists, depth: int) -> np.ndarray:
        """Give a member's best items, with -1 in the places that it did not score."""
        assert lists.scored is not None
        top = lists.top[:, :depth]
        return np.where(lists.scored[:, :depth] & (top < self._width), top, -1)

    def for_requests(self, known: UserHistory) -> Self:
        return self

    @property
    def reacts(self) -> bool:
        return any(member.reacts for member in self._members.values())

    def answer(self, block: RequestBlock) -> BlockScores:
        return BlockScores(self._sums(slice(None), block.numbers, block.candidates))

    def scores(self, users: np.ndarray) -> np.ndarray:
        return self._sums(slice(None), users, None)

    def reasons(self, past: Training, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """Give the reason of the member that adds most to the item."""
        reasons, most = np.full(items.shape, "", object), np.zeros(items.shape)
        for at, member in enumerate(self._members.values()):
            added = self._sums(slice(at, at + 1), users, items)
            reasons = np.where(added > most, member.reasons(users, items), reasons)
            most = np.maximum(added, most)
        return reasons

    def _sums(self, members: slice, numbers: np.ndarray, among: np.ndarray | None) -> np.ndarray:
        """Add up some members' points for these requests, for all items or for those `among`."""
        wanted = (
            np.empty((0, 0), np.int32) if among is None else np.array(among, np.int32, order="C")
        )
        scores = np.zeros(
            (len(numbers), self._width) if among is None else wanted.shape, np.float32
        )
        given = self._items[members], self._points[members]
        _add_points(*given, numbers.astype(np.int64), wanted, np.zeros(self._width), scores)
        return scores


@vector_kernel
def _add_points(
    items: np.ndarray,
    points: np.ndarray,
    numbers: np.ndarray,
    wanted: np.ndarray,
    total: np.ndarray,
    scores: np.ndarray,
) -> None:
    """`items` is members × requests × ranks. Sums are rounded last, so no order breaks a tie."""
    for row, number in enumerate(numbers):
        for member in range(len(items)):
            for rank, item in enumerate(items[member, number]):
                if item >= 0:
                    total[item] += points[member, rank]
        for place in range(wanted.shape[1]):
            if 0 <= wanted[row, place] < len(total):
                scores[row, place] = total[wanted[row, place]]
        for member in range(len(items)):
            for item in items[member, number]:
                if item >= 0 and total[item]:
                    if not len(wanted):
                        scores[row, item] = total[item]
                    total[item] = 0
