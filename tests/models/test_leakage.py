import numpy as np
import pandas as pd
import pytest

from recsys.errors import ModelError
from recsys.models.builtin.lists import ListsModel
from recsys.models.external import FetchedLists
from recsys.models.python.model import Python
from recsys.models.run import recommend
from recsys.ranking.lists import Layouts
from recsys.store.tables import Table
from tests.logs import context_of
from tests.models.python.files import model_in, write

USERS, GENRES = [f"u{number}" for number in range(400)], 10
OLD, NEW = ([f"{age}{number}" for number in range(60)] for age in ("old", "new"))
FOUND = r"it knows the future. It listed items that have no training event, such as \"new"


def of_taste(items, user):
    return items[int(user[1:]) % GENRES :: GENRES]


def shop():
    """Everyone keeps to one genre. A third like a new item of it, and half the best-seller."""
    rng, rows = np.random.default_rng(0), []
    for user in USERS:
        *had, next_one = rng.choice(of_taste(OLD, user), 4, replace=False)
        rows += [*((user, item, 1) for item in had), (user, next_one, 6)]
        rows += [(user, rng.choice(of_taste(NEW, user)), 6)] * (rng.random() < 1 / 3)
        rows += [(user, "best-seller", 6)] * (rng.random() < 1 / 2)
    genres = [f"g{number % GENRES}" for number in range(120)]
    return context_of(rows, 5, pd.DataFrame({"item_id": OLD + NEW, "genres": genres}))


CONTEXT = shop()
TRUTH = CONTEXT.truth_table().groupby("user_id").item_id.agg(list)
ORACLE = {user: [one for one in TRUTH[user] if one != "best-seller"] for user in USERS}
PADDED = {user: list(dict.fromkeys([*ORACLE[user], *NEW, *OLD])) for user in USERS}


def long(lists):
    return pd.Series(lists).explode().rename_axis("user_id").reset_index(name="item_id")


def listing(lists):
    class Listing:
        def fit(self, data): ...

        def recommend(self, users, k):
            return [lists[user] for user in users]

    return Python.of(Listing)


def scoring(lists):
    table = long(lists).assign(score=lambda rows: -rows.groupby("user_id").cumcount())
    wide = table.pivot(index="user_id", columns="item_id", values="score").fillna(-1000)

    class Scoring:
        def fit(self, data): ...

        def score(self, users):
            return wide.loc[users]

    return Python.of(Scoring)


def fetched(lists):
    return FetchedLists(lists=Table(long(lists)))


def judged(model):
    return recommend(model, CONTEXT, Layouts())


@pytest.mark.parametrize("make", [listing, scoring, fetched])
@pytest.mark.parametrize("lists", [ORACLE, PADDED], ids=["bare", "padded"])
def test_a_model_that_knows_who_will_like_new_items_fails(make, lists):
    with pytest.raises(ModelError, match=FOUND):
        judged(make(lists))


def test_so_does_a_file_of_lists_and_a_model_in_its_own_process(tmp_path):
    long(ORACLE).to_csv(tmp_path / "lists.csv", index=False)
    with pytest.raises(ModelError, match=FOUND):
        judged(ListsModel(path=str(tmp_path / "lists.csv"), trained_until="2021-07-01"))
    source = f"""
    class Mine:
        def fit(self, data): ...
        def recommend(self, users, k): return list(map({ORACLE}.get, users))
    """
    write(tmp_path / "mine.py", source)
    with pytest.raises(ModelError, match=FOUND):
        judged(model_in(tmp_path, "mine.py:Mine"))


@pytest.mark.parametrize(
    "offer",
    [
        lambda user: list(np.random.default_rng(int(user[1:])).permutation(NEW)),
        lambda user: ["best-seller"],
        lambda user: of_taste(NEW, user),
    ],
    ids=["a wider catalogue", "one best-seller", "new items of the user's genre"],
)
def test_knowing_only_the_items_is_no_fault(offer):
    result = judged(listing({user: [*offer(user), "old0"] for user in USERS}))
    assert "not in the training data" in result.notes[0]
