"""The model `switch` routes each request to one of several models, by its segment."""

from collections.abc import Mapping
from typing import ClassVar, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from recsys.models.combined.members import MemberLists
from recsys.models.model import Model
from recsys.ranking.lists import Lists
from recsys.ranking.scorer import Scorer
from recsys.training.data import Training


class Switch(Model):
    """Give each segment the lists of its own model."""

    name: Literal["switch"] = "switch"
    cases: dict[str, str] = Field(min_length=1, max_length=100)
    """The label of the model for each segment: {"history=cold": "popular"} gives `popular` to users
    with no history. A request in several segments gets the model of the first."""
    otherwise: str = Field(min_length=1, max_length=200)
    """The label of the model for every other request."""

    personalised: ClassVar[bool] = False

    @model_validator(mode="after")
    def _only_routes(self) -> Self:
        if self.rerank.diversity or self.rerank.popularity_penalty:
            raise ValueError("a switch shows its members' lists as they are. Give them the rerank.")
        if odd := [case for case in self.cases if "=" not in case]:
            raise ValueError(f'the case "{odd[0]}" must be a segment, such as history=cold.')
        return self

    def parts(self, depth: int = 0) -> dict[str, int]:
        return dict.fromkeys([*self.cases.values(), self.otherwise], max(depth, 1))

    def fit(self, past: Training) -> Scorer:
        raise TypeError("A switch is made from its members' lists: use recsys.evaluate.")

    def routed(
        self, members: Mapping[str, MemberLists], in_cases: list[np.ndarray], k: int
    ) -> MemberLists:
        """Pick each request's lists, with k places. `in_cases` marks the requests of each case."""
        chosen = [members[label] for label in [*self.cases.values(), self.otherwise]]
        case = np.select(in_cases, range(len(in_cases)), len(in_cases))
        parts = [member.lists[case == at].first(k) for at, member in enumerate(chosen)]
        lists = Lists.join(parts)[np.argsort(np.argsort(case, kind="stable"))]

        def reasons(numbers: np.ndarray, items: np.ndarray) -> np.ndarray:
            texts = np.empty(items.shape, object)
            for at in np.unique(case[numbers]):
                theirs = case[numbers] == at
                texts[theirs] = chosen[at].reasons(numbers[theirs], items[theirs])
            return texts

        return MemberLists(lists, any(member.reacts for member in chosen), reasons)
