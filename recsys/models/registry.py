"""Every model that a study can name."""

from typing import Any

from recsys.models.again import Again
from recsys.models.als import Als
from recsys.models.biases import Biases
from recsys.models.content import Content
from recsys.models.ease import Ease
from recsys.models.item_knn import ItemKnn
from recsys.models.lists import ListsModel
from recsys.models.model import Model
from recsys.models.most_liked import MostLiked
from recsys.models.own.model import Python
from recsys.models.popular import Popular
from recsys.models.previous_content import PreviousContent
from recsys.models.random import Random
from recsys.models.ranker.two_stage import TwoStage
from recsys.models.rp3beta import Rp3Beta
from recsys.models.sar import Sar
from recsys.models.scouts import Scouts
from recsys.models.sequential_rules import SequentialRules
from recsys.models.session_knn import SessionKnn
from recsys.models.svd import Svd
from recsys.models.together import Together
from recsys.models.trending import Trending
from recsys.models.user_mean import UserMean
from recsys.models.watchlist import Watchlist
from recsys.splits.surfaces import HOME, Surface

MODELS: list[type[Model]] = [
    Random,
    Popular,
    MostLiked,
    PreviousContent,
    ItemKnn,
    Als,
    Trending,
    Again,
    Watchlist,
    Scouts,
    Content,
    Together,
    SequentialRules,
    SessionKnn,
    Rp3Beta,
    Ease,
    Sar,
    TwoStage,
    UserMean,
    Biases,
    Svd,
    Python,
    ListsModel,
]


_USUAL: dict[Surface, list[type[Model]]] = {
    "home": [MostLiked, PreviousContent, ItemKnn, Als, Trending],
    "next_item": [PreviousContent, SequentialRules, SessionKnn, ItemKnn, Als, Trending],
    "similar_items": [Together, PreviousContent, ItemKnn, Trending],
    "basket": [Together, SessionKnn, ItemKnn, Als, Trending],
}
USUAL_NAMES = sorted(
    {kind.model_fields["name"].default for some in _USUAL.values() for kind in some}
    | {"random", "popular", "ranker", "again"}
)


def default_models(shows_again: bool, surface: Surface = HOME) -> list[Model]:
    kinds: list[Any] = [Random, Popular, *_USUAL[surface], TwoStage]
    kinds += [Again] if shows_again and surface != "similar_items" else []
    return [kind() for kind in kinds]
