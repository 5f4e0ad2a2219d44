"""A run tells from the lists who is not personalised, and who has little to say."""

import numpy as np
import pytest

import recsys
from recsys.display.leaderboard import fitted
from recsys.models.builtin.item_knn import ItemKnn
from recsys.models.builtin.popular import Popular
from recsys.models.run import recommend
from recsys.ranking.lists import Layouts
from recsys.ranking.sameness import same_for_everyone
from recsys.splits.context import context_between
from recsys.surfaces.surface import RequestOptions
from tests.logs import context_of, day, random_log
from tests.models.test_reacting import SURFACES, usual
from tests.ranking.test_availability import EVENTS, ITEMS, rules
from tests.surfaces.test_slate import SPLIT, impressions


class Fixed:
    def fit(self, data):
        self.ids, self.users = sorted(data.item_ids), data.user_ids

    def recommend(self, users, k):
        return [self.ids[:k] for _ in users]


class FixedForTheKnown(Fixed):
    def recommend(self, users, k):
        return {user: self.ids[:3] for user in users if user in self.users}


class OneItem(Fixed):
    def recommend(self, users, k):
        return [[self.ids[int(user[1:]) % 7]] for user in users]


class TwoTastes(Fixed):
    """The two groups share no item, so no two lists order a pair differently."""

    def recommend(self, users, k):
        return [self.ids[int(user[1:]) % 2 :: 2] for user in users]


class Silent(Fixed):
    def recommend(self, users, k):
        return {user: self.ids[int(user[1:]) % 7 :] for user in users if user.endswith("0")}


def is_same(model, context, top=10):
    return same_for_everyone(recommend(model, context, Layouts(top=top)).lists, context.requests)


@pytest.mark.parametrize("surface", ["home", *SURFACES])
@pytest.mark.parametrize("top", [1, 10, 200])
def test_one_order_is_seen_through_what_each_request_hides(surface, top):
    assert is_same(Popular(), usual(surface), top) and not is_same(ItemKnn(), usual(surface), top)


@pytest.mark.parametrize(
    ("own", "same"), [(Fixed, 1), (FixedForTheKnown, 1), (TwoTastes, 0), (OneItem, 0)]
)
def test_it_does_not_matter_who_wrote_the_model(own, same):
    assert is_same(recsys.Python.of(own), usual("home"), top=3) == same


def test_what_is_not_on_offer_to_a_user_is_no_personalisation():
    users, stock = rules(0)
    log = recsys.log_from_frames(EVENTS, ITEMS, users, availability=stock, like_above=5)
    context = context_between(log, "day 30", day(30).value, day(40).value, True, RequestOptions())
    top = recommend(Popular(), context, Layouts()).lists.top
    assert len(np.unique(top, axis=0)) > 2 and is_same(Popular(), context)


def test_no_opinion_is_the_same_for_everyone():
    context = context_of([("u", "a", 1), ("v", "b", 1), ("u", "b", 6), ("v", "a", 6)], 5)
    assert is_same(ItemKnn(), context)


@pytest.mark.parametrize(
    ("own", "slates", "same"), [(Fixed, 900, 1), (TwoTastes, 900, 0), (Fixed, 30, 0)]
)
def test_slates_must_overlap_and_agree(own, slates, same):
    log = recsys.log_from_frames(impressions(slates=slates))
    result = recsys.evaluate(log, [own], surface="slate", split=SPLIT)
    assert any("No non-personalised" in one for one in result.answer) != same


@pytest.mark.slow
def test_the_answer_and_the_leaderboards_tell_of_both():
    log = recsys.log_from_frames(*random_log(), like_above=5)
    split = {"window": "5d", "contexts": 2}
    result = recsys.evaluate(log, ["item_knn", Fixed, Silent], split=split)
    users = result.per_request.query("model == 'Silent'").user_id
    share, board = (~users.str.endswith("0")).mean(), result.leaderboard

    assert board.set_index("model").fallback_share["Silent"] == pytest.approx(share)
    assert "fallback_share" in fitted(board, 40)
    [said] = (one for one in result.answer if "fallback" in one)
    assert f'{share:.1%} of the lists of "Silent".' in said and "item_knn" not in said
    assert f"{share:.1%} fallback order" in result.report()
    assert any('"Fixed", ' in one and "best non-personalised" in one for one in result.answer)

    quiet = recsys.evaluate(log, ["item_knn", Fixed], split=split)
    assert quiet.leaderboard.columns[-1] == "fallback_share"
    assert not any("fallback" in one for one in quiet.answer)


def test_the_answer_tells_of_a_model_that_only_begins_its_lists():
    log = recsys.log_from_frames(*random_log(), like_above=5)
    policy = {"name": "switch", "cases": {"history=cold": "OneItem"}, "otherwise": "OneItem"}
    options = {"split": {"window": "5d", "contexts": 2}, "repeats": True, "layouts": {"top": 10}}
    result = recsys.evaluate(log, [OneItem, policy], **options)
    [said] = (one for one in result.answer if "fallback" in one)
    assert all(f'90% of the places in the lists of "{m}"' in said for m in ("OneItem", "switch"))
