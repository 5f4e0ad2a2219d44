"""A study can name every model that is listed here."""

from typing import Any

from recsys.models.builtin.again import Again
from recsys.models.builtin.als import Als
from recsys.models.builtin.as_shown import AsShown
from recsys.models.builtin.biases import Biases
from recsys.models.builtin.content import Content
from recsys.models.builtin.ease import Ease
from recsys.models.builtin.item_knn import ItemKnn
from recsys.models.builtin.lists import ListsModel
from recsys.models.builtin.lookalike import Lookalike
from recsys.models.builtin.most_liked import MostLiked
from recsys.models.builtin.popular import Popular
from recsys.models.builtin.previous_content import PreviousContent
from recsys.models.builtin.random import Random
from recsys.models.builtin.rp3beta import Rp3Beta
from recsys.models.builtin.sar import Sar
from recsys.models.builtin.scouts import Scouts
from recsys.models.builtin.sequential_rules import SequentialRules
from recsys.models.builtin.session_knn import SessionKnn
from recsys.models.builtin.svd import Svd
from recsys.models.builtin.together import Together
from recsys.models.builtin.trending import Trending
from recsys.models.builtin.user_mean import UserMean
from recsys.models.builtin.watchlist import Watchlist
from recsys.models.combined.blend import Blend
from recsys.models.combined.switch import Switch
from recsys.models.model import Model
from recsys.models.python.model import Python
from recsys.models.ranker.model import Ranker
from recsys.surfaces import SurfaceName, all_surfaces, surface_named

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
    Lookalike,
    Together,
    SequentialRules,
    SessionKnn,
    Rp3Beta,
    Ease,
    Sar,
    Ranker,
    UserMean,
    Biases,
    Svd,
    AsShown,
    Blend,
    Switch,
    Python,
    ListsModel,
]


_BY_NAME: dict[str, Any] = {model.model_fields["name"].default: model for model in MODELS}


def default_models(shows_again: bool, surface: SurfaceName | None = None) -> list[Model]:
    """Give the models of a study that lists none."""
    place = surface_named(surface)
    names = ["random", "popular", *place.default_models, "ranker"]
    names += ["again"] if shows_again and place.personal else []
    return [_BY_NAME[name]() for name in names]


USUAL_NAMES = sorted(
    {one.name for place in all_surfaces() for one in default_models(True, place.name)}
)
