"""The model `item_knn` recommends items that the same users liked."""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from recsys.compute.grouping import sums
from recsys.compute.sparse import reciprocal, scaled, strongest_products
from recsys.models.model import Collaborative, Search
from recsys.models.scorers import SumOfRows
from recsys.ranking.scorer import Scorer
from recsys.training.data import Training


class ItemKnn(Collaborative):
    """Recommend the neighbours of what the user liked, by cosine (Deshpande and Karypis, 2004)."""

    name: Literal["item_knn"] = "item_knn"
    neighbours: Annotated[int, Search(10, 1000, log=True)] = Field(100, ge=1, le=5000)
    """How many similar items each item keeps."""

    def fit(self, past: Training) -> Scorer:
        likes = self.likes(past)
        norms = np.sqrt(sums(likes.indices, np.square(likes.data), past.item_count))
        inverse = reciprocal(norms)
        table = strongest_products(likes.T.tocsr(), likes, self.neighbours, inverse)
        return SumOfRows(self.likes, likes, scaled(table, inverse))
