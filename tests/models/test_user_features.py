import numpy as np
import pandas as pd
import pytest

from recsys.library.logs import read_log
from recsys.models.user_features import user_features
from recsys.periods import instant
from recsys.splits.context import context_between
from tests.logs import context_of


@pytest.fixture(scope="module")
def movielens(shared):
    log = read_log(shared / "data/ml-100k")
    pivot, end = instant("1998-02-28T21:22:14", "UTC"), instant("1998-05-01", "UTC")
    return context_between(log, "cut", pivot, end, False).past


def test_none_has_a_row_for_everyone_and_no_column(movielens):
    assert user_features(movielens, "none").shape == (movielens.user_count, 0)


def test_metadata_is_age_gender_occupation_and_the_start_of_the_zip_code(movielens):
    table = user_features(movielens, "metadata").set_index(movielens.users.user_id)
    expected = {"age": 24, "gender": "M", "occupation": "technician", "zip_code": "857"}
    assert table.loc["1"].to_dict() == expected


def test_pca_is_the_singular_vectors_of_attributes_and_liked_genres(movielens):
    people, known = movielens.users, movielens.known_users
    genres = movielens.liked.matrix @ movielens.items.genres.str.get_dummies().to_numpy()
    flags = pd.get_dummies(people[["gender", "occupation"]])
    values = np.c_[people.age.to_numpy(float), flags, genres].astype(float)
    scaled = (values - values[:known].mean(axis=0)) / values[:known].std(axis=0)
    axes = np.linalg.svd(scaled[:known], full_matrices=False)[2][:5]
    assert abs(user_features(movielens, "pca").to_numpy()) == pytest.approx(abs(scaled @ axes.T))


@pytest.mark.parametrize("kind", ["metadata", "pca"])
def test_people_who_come_after_the_pivot_change_no_one_else(kind):
    users = pd.DataFrame(
        {"user_id": [*"abcz"], "age": [20, None, 50, 99], "plan": ["free", "paid", None, "gold"]}
    )
    events = [("a", "x", 1), ("b", "x", 1), ("b", "y", 2), ("c", "y", 2), ("a", "y", 6)]
    without = user_features(context_of(events, 5, users=users).past, kind)
    joined = user_features(context_of([*events, ("z", "x", 6)], 5, users=users).past, kind)
    assert len(joined) == 4 and without.shape[1] == 2
    pd.testing.assert_frame_equal(joined[:3], without, check_exact=True)


def test_columns_that_name_people_are_left_out():
    names = [f"u{number}" for number in range(30)]
    users = pd.DataFrame({"user_id": names, "email": names, "Postcode": 75011, "empty": None})
    past = context_of([(name, "x", 1) for name in names], 5, users=users).past
    assert user_features(past, "metadata").to_dict("list") == {"Postcode": ["750"] * 30}
    assert user_features(past, "pca").shape == (30, 0)
