"""Every model that a study can name."""

from recsys.models.als import Als
from recsys.models.item_knn import ItemKnn
from recsys.models.model import Model
from recsys.models.most_liked import MostLiked
from recsys.models.popular import Popular
from recsys.models.previous_content import PreviousContent
from recsys.models.random import Random

MODELS: list[type[Model]] = [
    Random,
    Popular,
    MostLiked,
    PreviousContent,
    ItemKnn,
    Als,
]


def default_models(repeats: bool) -> list[Model]:
    return [Random(), Popular(), MostLiked(), PreviousContent(), ItemKnn(), Als()]
