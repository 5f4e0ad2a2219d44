"""No list holds an item that its user could not have had."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import recsys
from recsys.errors import InputError
from recsys.models.builtin.content import Content
from recsys.models.builtin.item_knn import ItemKnn
from recsys.models.builtin.popular import Popular
from recsys.models.run import recommend
from recsys.models.suggestions import all_known, for_every_user, in_parts
from recsys.ranking.lists import Layouts
from recsys.splits.context import context_between
from recsys.splits.fingerprint import fingerprints
from recsys.splits.split import SplitPoint
from recsys.surfaces.surface import RequestOptions
from tests.logs import day, events_of, visits_log
from tests.models.fitted import tops_of

EVENTS, ITEMS = visits_log(events=1500)
MODELS = [Popular(), ItemKnn(), ItemKnn(rerank={"diversity": 0.5, "depth": 12})]
LAYOUTS = Layouts(top=90, per_category=4)


def rules(seed):
    rng = np.random.default_rng(seed)
    users = pd.DataFrame({"user_id": [f"u{number}" for number in range(110)]})
    users = users.assign(country=rng.choice(["FR", "de", None], 110), plan=rng.integers(1, 3, 110))
    dates = [None, *map(day, (5, 25, 35))]
    stock = {
        "item_id": rng.choice(ITEMS.item_id[:70], 150),
        "available_from": rng.choice(dates, 150),
        "available_until": rng.choice(dates, 150, p=[0.7, 0.1, 0.1, 0.1]),
        "Country": rng.choice(["fr", "DE", "es", None], 150),
        "plan": rng.choice([1, 2, np.nan], 150),
    }
    return users, pd.DataFrame(stock)


def refused(users, stock, user_id, when):
    """By the definition, one row at a time."""
    user = {"country": None, "plan": None} | users.set_index("user_id").T.get(
        user_id, pd.Series()
    ).to_dict()
    allowing = {
        row.item_id
        for row in stock.itertuples()
        if not row.available_from > when and not row.available_until <= when
        if pd.isna(row.Country) or row.Country.lower() == str(user["country"]).lower()
        if pd.isna(row.plan) or row.plan == user["plan"]
    }
    return set(stock.item_id) - allowing


@pytest.mark.parametrize("surface", ["home", "next_item", "similar_items", "basket"])
@settings(max_examples=2)
@given(seed=st.integers(0, 1000))
def test_every_list_holds_all_that_is_on_offer_and_nothing_else(surface, seed):
    users, stock = rules(seed)
    log = recsys.log_from_frames(EVENTS, ITEMS, users, availability=stock)
    made = context_between(
        log, "", day(30).value, day(34).value, False, RequestOptions(surface=surface)
    )
    ids, known = np.append(made.items.item_id, ""), made.requests.known
    closed = {user: refused(users, stock, user, day(30)) for user in set(made.user_ids)}
    for model in MODELS:
        lists = recommend(model, made, LAYOUTS).lists
        for at, (user, row) in enumerate(zip(made.user_ids, made.requests.rows, strict=True)):
            hidden = ids[
                known.hidden.indices[known.hidden.indptr[row] : known.hidden.indptr[row + 1]]
            ]
            offered = set(ids[: made.past.catalogue_size]) - closed[user] - set(hidden)
            assert set(ids[lists.top[at]]) - {""} == offered
            assert set(ids[lists.page[at].ravel()]) - {""} <= offered


@pytest.mark.slow
def test_todays_lists_keep_to_todays_rules():
    users, stock = rules(0)
    log = recsys.log_from_frames(EVENTS, ITEMS, users, availability=stock)
    for page in (False, True):
        requests = for_every_user(all_known(log, False, day(50).value))
        (lists,) = in_parts(MODELS[2], requests, LAYOUTS, page, [])
        assert lists.user_id.nunique() > 100
        for user, items in lists.groupby("user_id").item_id:
            assert not refused(users, stock, user, day(50)) & set(items)


def test_the_truth_says_which_likes_were_available_to_their_user(monkeypatch):
    monkeypatch.setattr("recsys.training.catalogue._GROUPS_AT_ONCE", 2)
    users, stock = rules(0)
    log = recsys.log_from_frames(EVENTS, ITEMS, users, availability=stock)
    split = {"pivots": f"{day(30):%F}", "window": "4d"}
    truth = recsys.evaluate(log, ["popular"], split=split).truth
    closed = {user: refused(users, stock, user, day(30)) for user in set(truth.user_id)}
    expected = [o.in_catalogue and o.item_id not in closed[o.user_id] for o in truth.itertuples()]
    assert list(truth.available) == expected != list(truth.in_catalogue)


def small(stock, items=None):
    events = events_of(("x", "a", 1), ("x", "b", 1), ("x", "c", 1), ("u", "a", 6), ("v", "a", 6))
    users = pd.DataFrame({"user_id": ["u", "v"], "country": ["fr", "de"]})
    return recsys.log_from_frames(events, items, users, availability=pd.DataFrame(stock))


def test_an_unavailable_like_is_a_miss_and_own_rows_replace_the_catalogues_dates():
    items = pd.DataFrame({"item_id": [*"abc"], "category": [*"xxy"], "available_until": day(2)})
    log = small({"item_id": ["a", "b"], "country": ["fr", None]}, items)
    (made,) = recsys.contexts(log, {"pivots": "2021-07-06", "window": "2d"})
    assert tops_of(Popular(), made) == {"u": ["a", "b"], "v": ["b"]}
    assert list(recsys.recommend("popular", made).metrics("per_category").refresh_clicks) == [0, 10]


def test_rows_that_begin_later_leave_a_contexts_key_alone():
    def key(*more):
        rows = [("a", "fr", day(0)), *more]
        log = small(pd.DataFrame(rows, columns=["item_id", "country", "available_from"]))
        return fingerprints(log, [SplitPoint(name="", pivot=day(5).value, end=day(8).value)])

    assert key() == key(("a", "de", day(7)), ("new", "de", day(9))) != key(("a", "de", day(4)))


@pytest.mark.parametrize(
    ("stock", "message"),
    [
        ({"item_id": ["a"], "stock": [3]}, 'column "stock" would limit a row to some users'),
        ({"item_id": ["a"], "country": ["France"]}, 'such as "france". Theirs look like "fr"'),
        ({"item_id": ["A-1"]}, "none of its item ids"),
    ],
)
def test_rules_that_fit_nothing_are_refused(stock, message):
    with pytest.raises(InputError, match=message):
        small(stock)


def test_released_items_are_listed_once_they_are_surely_out():
    dates = {"a": "2019", "old": "2020", "out": "2021-01-01", "vague": "2021", "due": "2021-07-07"}
    items = pd.DataFrame({"item_id": [*dates], "release_date": [*dates.values()], "genres": "Folk"})
    events = events_of(("u", "a", 1), ("u", "out", 6)).assign(category=["film", "told later"])
    log, split = recsys.log_from_frames(events, items), {"pivots": "2021-07-06", "window": "2d"}
    seen, released = (
        next(recsys.contexts(log, split, catalogue=one)) for one in ("seen", "released")
    )
    assert tops_of(Content(), seen) == {"u": []}
    assert tops_of(Content(), released) == {"u": ["old", "out"]}
    assert "told later" not in set(released.past.items.category)
    with pytest.raises(InputError, match="no release dates"):
        recsys.evaluate(recsys.log_from_frames(events), catalogue="released")
