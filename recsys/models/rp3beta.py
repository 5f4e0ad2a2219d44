from typing import Annotated, Literal

from pydantic import Field

from recsys.compute.sparse import reciprocal, scaled, strongest_products
from recsys.models.model import Collaborative, Search
from recsys.models.scorers import SumOfRows
from recsys.serving.scorer import Scorer
from recsys.splits.training import Training


class Rp3Beta(Collaborative):
    """A random walk from the user's likes, through other users, to items (Paudel et al., 2016).

    table[a, b] is the chance of stepping from a to a user who liked it and on to b, divided by
    b's likes to the power of `beta`.
    """

    name: Literal["rp3beta"] = "rp3beta"
    beta: Annotated[float, Search(0, 1)] = Field(0.3, ge=0, le=2)
    """How hard popular items are held back."""
    neighbours: Annotated[int, Search(50, 2000, log=True)] = Field(300, ge=1, le=5000)
    """For each item, how many of the items that lead to it are kept."""

    def fit(self, past: Training) -> Scorer:
        likes = self.likes(past)
        per_item = reciprocal(likes.sum(axis=0))
        arrivals = scaled(likes, reciprocal(likes.sum(axis=1))).T.tocsr()
        sources = strongest_products(arrivals, likes, self.neighbours, per_item, diagonal=True)
        return SumOfRows(likes, scaled(sources, per_item**self.beta).T.tocsr())
