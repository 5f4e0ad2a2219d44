from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array

from recsys.errors import InputError, ModelError
from recsys.models.builtin.item_knn import ItemKnn
from recsys.models.model import Model
from recsys.models.run import recommend
from recsys.ranking.lists import Layouts, Lists
from recsys.ranking.scorer import Scorer
from recsys.ranking.selector import Selector
from tests.logs import context_of, random_log, shown_ids, visits_log

EVENTS, ITEMS = random_log(events=9000, items=1400)
CONTEXT = context_of(EVENTS, 36, ITEMS)


class Fixed(Scorer):
    def __init__(self, table):
        self.table = table

    def scores(self, users):
        return self.table[users]


def slowly(scores, user, truth, layouts):
    """The definition, written without a thought for speed."""
    past = CONTEXT.past
    seen = set(past.history.matrix[[user]].indices)
    order = sorted(set(range(past.catalogue_size)) - seen, key=lambda item: (-scores[item], item))
    category, width = past.items.category.tolist(), layouts.per_category
    shelves = [[i for i in order if category[i] == name] for name in layouts.page(past).shelves]
    clicks = [at // width for shelf in shelves for at, item in enumerate(shelf) if item in truth]
    return (
        order[: layouts.top],
        [shelf[:width] for shelf in shelves],
        min([layouts.max_clicks, *clicks]),
    )


@given(
    seed=st.integers(0, 1000),
    levels=st.sampled_from([1, 3, 10**6]),
    precision=st.sampled_from([np.float32, np.float64]),
    block=st.sampled_from([1, 7, 256]),
    layouts=st.builds(
        Layouts,
        top=st.sampled_from([1, 25, 1000]),
        per_category=st.sampled_from([1, 5, 100]),
        shelves=st.sampled_from([[], ["book"], ["game", "film"]]),
    ),
)
def test_the_kernel_agrees_with_the_definition(seed, levels, precision, block, layouts):
    past, rng = CONTEXT.past, np.random.default_rng(seed)
    table = rng.integers(-levels, 0, (past.user_count, past.item_count)).astype(precision)
    table[:, rng.integers(0, past.item_count, 50 * (levels > 1))] = -np.inf
    selector = Selector(past, layouts.top, layouts.page(past))
    selector.block = block
    lists = selector.lists(Fixed(table), CONTEXT.requests, CONTEXT.truth)
    assert (lists.fallback == (levels == 1)).all()
    for row in rng.integers(0, len(CONTEXT.users), 8):
        user, top, page = CONTEXT.users[row], lists.top[row], lists.page[row]
        found = list(top[top >= 0]), [list(shelf[shelf >= 0]) for shelf in page], lists.clicks[row]
        assert found == slowly(table[user], user, set(CONTEXT.truth[[row]].indices), layouts)


def test_a_model_that_scores_everything_zero_gives_the_fallback_order():
    past = CONTEXT.past
    zeros = Fixed(np.zeros((past.user_count, past.item_count)))
    lists = Selector(past, 25).lists(zeros, CONTEXT.requests)
    assert lists.fallback.all()
    for shown, hidden in zip(lists.top, past.hidden[CONTEXT.users].toarray(), strict=True):
        assert list(shown) == list(np.flatnonzero(hidden == 0)[:25])


def test_a_list_is_short_when_the_catalogue_is():
    rows = [("u", "a", 1), ("v", "b", 1), ("v", "c", 1), ("u", "c", 6)]
    for repeats, expected in [(False, ["b", "c"]), (True, ["a", "b", "c"])]:
        context = context_of(rows, pivot=5, repeats=repeats)
        top = Selector(context.past, 5).lists(Fixed(np.zeros((2, 3))), context.requests).top
        assert shown_ids(context, top) == {"u": expected}


def test_scores_that_differ_only_in_float64_stay_apart():
    table = np.tile(1.7e9 + np.arange(CONTEXT.past.item_count), (CONTEXT.past.user_count, 1))
    top = Selector(CONTEXT.past, 5).lists(Fixed(table), CONTEXT.requests).top
    assert (np.diff(top) < 0).all()


@pytest.mark.parametrize("item", [0, 700])
def test_a_nan_is_an_error_that_names_the_model(item):
    class Broken(Model):
        def fit(self, past):
            table = np.zeros((past.user_count, past.item_count), np.float32)
            table[:, item] = np.nan
            return Fixed(table)

    with pytest.raises(ModelError, match=r'"mine".*NaN'):
        recommend(Broken(name="mine"), CONTEXT, Layouts())


def test_stored_lists_come_back_the_same():
    past, layouts = CONTEXT.past, Layouts(top=1000, per_category=100)
    page, table = (
        layouts.page(past),
        np.random.default_rng(0).random((past.user_count, past.item_count)),
    )
    lists = Selector(past, layouts.top, page).lists(Fixed(table), CONTEXT.requests, CONTEXT.truth)
    tables = lists.to_tables(CONTEXT.requests.keys(), CONTEXT.items.item_id, page)
    back = Lists.from_tables(*tables.values(), CONTEXT.items.item_id, layouts.top, page)
    np.testing.assert_equal(vars(back), vars(lists))


def test_shelves_are_the_eight_busiest_categories_with_ties_by_name():
    names = list("jihgfedcba")
    rows = [("u", name, 1) for name in names] + [
        ("v", "j", 1),
        ("v", "i", 1, "bookmark"),
        ("v", "a", 6),
    ]
    items = pd.DataFrame({"item_id": names, "category": names})
    assert Layouts().page(context_of(rows, 5, items).past).shelves == list("jabcdefg")
    assert Layouts().page(context_of(rows, 5).past).shelves == []
    with pytest.raises(InputError, match='Did you mean "film"'):
        Layouts(shelves=["films"]).check_shelves(ITEMS)


@pytest.mark.parametrize("surface", ["home", "basket"])
def test_a_request_with_candidates_lists_only_those_in_the_models_order(surface, monkeypatch):
    monkeypatch.setattr("recsys.ranking.selector.BLOCK_SCORES", 1)
    context = context_of(visits_log()[0], 30, surface=surface)
    past, requests = context.past, context.requests
    scorer, selector = ItemKnn().fit(past), Selector(past, past.catalogue_size)
    allowed = np.random.default_rng(0).random((len(requests), past.item_count)) < 0.1
    limited = replace(requests, candidates=csr_array(allowed))
    whole, short = (selector.lists(scorer, one).top for one in (requests, limited))
    assert 0 < (short >= 0).sum() < (whole >= 0).sum() / 5
    for everything, shown, may_show in zip(whole, short, allowed, strict=True):
        assert list(shown[shown >= 0]) == [one for one in everything if one >= 0 and may_show[one]]
    assert list(selector.list_of_one(scorer, limited, 3).top[0]) == list(short[3])
