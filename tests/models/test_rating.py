import numpy as np
import pytest

from recsys.errors import ModelError
from recsys.metrics.rating import rating_errors
from recsys.models.builtin.biases import Biases
from recsys.models.builtin.svd import Svd
from recsys.models.builtin.user_mean import UserMean
from recsys.models.run import recommend
from recsys.ranking.lists import Layouts
from tests.logs import context_of, events_of

ROWS = [
    ("u", "a", 1, 8),
    ("u", "b", 1, 10),
    ("v", "a", 1, 3),
    ("u", "c", 6, 6),
    ("new", "new", 6, 3),
]


def test_user_mean_falls_back_on_everyones_mean():
    ratings = recommend(UserMean(), context_of(ROWS, 5), Layouts()).ratings
    assert dict(zip(ratings.user_id, ratings.predicted, strict=True)) == pytest.approx(
        {"u": 9, "new": 7}
    )
    assert rating_errors(ratings) == [
        ("rmse", pytest.approx(np.sqrt((9 + 16) / 2)), 2),
        ("mae", pytest.approx(3.5), 2),
    ]


@pytest.mark.parametrize("model", [Biases(), Svd()])
def test_a_cold_pair_gets_the_mean(model):
    ratings = recommend(model, context_of(ROWS, 5), Layouts()).ratings.set_index("user_id")
    assert ratings.predicted["new"] == pytest.approx(7)
    assert 7 < ratings.predicted["u"] <= 10


def test_a_log_with_no_scores_fails_the_model_alone():
    context = context_of(events_of(*ROWS).drop(columns=["rating", "kind"]), 5)
    with pytest.raises(ModelError, match="have none"):
        recommend(Svd(), context, Layouts())
