"""The model `rp3beta` walks at random between items and users."""

from typing import Annotated, Literal

from pydantic import Field

from recsys.compute.sparse import reciprocal, scaled, strongest_products
from recsys.models.model import Collaborative, Search
from recsys.models.scorers import SumOfRows
from recsys.ranking.scorer import Scorer
from recsys.training.data import Training


class Rp3Beta(Collaborative):
    """A random walk from the user's likes, through other users, to items (Paudel et al., 2016).

    table[a, b] is the chance of stepping from a to a user who liked it and on to b, divided by
    b's likes to the power of `beta`.
    """

    name: Literal["rp3beta"] = "rp3beta"
    beta: Annotated[float, Search(0, 1)] = Field(0.3, ge=0, le=2)
    """How hard popular items are held back."""
    neighbours: Annotated[int, Search(20, 1000, log=True)] = Field(200, ge=1, le=5000)
    """How many entries of the table each item keeps."""
    prune: Literal["rows", "columns"] = "rows"
    """Whether each row of the table keeps its largest entries, or each column, as in irspack."""

    def fit(self, past: Training) -> Scorer:
        likes = self.likes(past)
        leaving = reciprocal(likes.sum(axis=0))
        arriving = leaving**self.beta
        by_item = scaled(likes, reciprocal(likes.sum(axis=1))).T.tocsr()
        # The walks are symmetric but for these two weights, so a column is found as a row is.
        own, others = (leaving, arriving) if self.prune == "rows" else (arriving, leaving)
        kept = strongest_products(by_item, likes, self.neighbours, others, diagonal=True)
        table = scaled(kept, own)
        return SumOfRows(self.likes, likes, table if self.prune == "rows" else table.T.tocsr())
