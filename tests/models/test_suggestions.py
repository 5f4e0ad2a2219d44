import pandas as pd
import pytest

from recsys.errors import InputError
from recsys.library.logs import log_from_frames
from recsys.models.builtin.als import Als
from recsys.models.builtin.content import Content
from recsys.models.builtin.ease import Ease
from recsys.models.builtin.item_knn import ItemKnn
from recsys.models.builtin.most_liked import MostLiked
from recsys.models.builtin.previous_content import PreviousContent
from recsys.models.builtin.scouts import Scouts
from recsys.models.builtin.watchlist import Watchlist
from recsys.models.combined.blend import Blend
from recsys.models.combined.switch import Switch
from recsys.models.python.model import Python
from recsys.models.ranker.model import Ranker
from recsys.models.registry import MODELS
from recsys.models.suggestions import (
    FALLBACK,
    all_known,
    for_every_product,
    for_every_user,
    in_parts,
    suggest,
    suggest_with,
)
from recsys.ranking.lists import Layouts
from tests.logs import day, events_of, random_log, visits_log

LIKES = {"u": "xa", "v": "ab", "w": "xab", "y": "c", "z": "x"}
ROWS = [(user, item, at) for user, items in LIKES.items() for at, item in enumerate(items)]
EVENTS = events_of(*ROWS, ("u", "b", 0, "bookmark"))
ITEMS = pd.DataFrame(
    {
        "item_id": list("abcx"),
        "title": ["Alien {0}", "Brazil", "Candide", ""],
        "category": ["film", "film", "book", "film"],
        "genres": ["Space", "Space", "Satire", "Noir"],
    }
)
LINKS = pd.DataFrame({"user_id": ["u", "u", "lurker"], "scout_id": ["v", "w", "y"]})


@pytest.fixture(scope="module")
def past():
    return all_known(log_from_frames(EVENTS, ITEMS, links=LINKS, like_above=5), False, day(9).value)


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (PreviousContent(), "after Alien {0}"),
        (ItemKnn(), "because you liked Alien {0}"),
        (ItemKnn(rerank={"diversity": 0.1}), "because you liked Alien {0}"),
        (Ease(), "because you liked Alien {0}"),
        (Scouts(), "liked by 2 scouts"),
        (Watchlist(), "on your watchlist"),
        (Content(), "similar to what you liked, through the genre Space"),
    ],
)
def test_an_item_has_its_reason_and_a_filler_is_called_one(model, reason, past):
    table, _ = suggest(model, past, Layouts(), ["u"])
    rows = table[["rank", "title", "reason"]].to_numpy().tolist()
    assert rows == [[1, "Brazil", reason], [2, "Candide", FALLBACK]]


def test_everyone_is_served_and_the_last_event_counts(past):
    (table,) = in_parts(MostLiked(), for_every_user(past), Layouts(top=1), False, [])
    assert list(table.user_id) == ["lurker", *LIKES]
    assert (table.reason[1], table.score[1]) == ("likes in the last 30d: 2", 2)


@pytest.mark.parametrize("page", [False, True])
def test_parts_join_up_and_scores_never_rise_with_the_rank(page, monkeypatch):
    past = all_known(log_from_frames(*random_log(events=600)), False, day(50).value)
    asked = ItemKnn(rerank={"diversity": 0.5}), for_every_user(past), Layouts(), page, []
    (whole,) = in_parts(*asked)
    monkeypatch.setattr("recsys.models.suggestions.ROWS_AT_ONCE", 500)
    parts = [*in_parts(*asked)]
    assert len(parts) > 2
    pd.testing.assert_frame_equal(pd.concat(parts, ignore_index=True), whole)
    steps = whole.score.diff()[whole["rank"] > 1]
    assert (steps <= 0).all() and (steps < 0).any()


@pytest.mark.parametrize("model", [Als(), ItemKnn(), PreviousContent(), Ranker()])
def test_a_user_has_the_same_reasons_alone_as_in_many_blocks(model, monkeypatch):
    monkeypatch.setattr("recsys.ranking.selector.BLOCK_SCORES", 1)
    past = all_known(log_from_frames(*random_log()), False, day(50).value)
    (everyone,) = in_parts(model, for_every_user(past), Layouts(), False, [])
    user = everyone.user_id.iloc[-1]
    alone, _ = suggest(model, past, Layouts(), [user])
    assert list(everyone.reason[everyone.user_id == user]) == list(alone.reason)
    assert (alone.reason != FALLBACK).any()


def test_als_gives_no_reason_of_its_own_to_a_user_with_no_history(past):
    table, _ = suggest(Als(), past, Layouts(top=1), ["lurker", "u"])
    assert list(table.reason) == [FALLBACK, "matches the taste learnt from your history"]


def test_ranks_on_a_page_start_again_on_each_shelf(past):
    table, _ = suggest(Scouts(), past, Layouts(per_category=2), ["lurker"], page=True)
    assert table[["category", "rank", "item_id", "reason"]].to_numpy().tolist() == [
        ["film", 1, "a", FALLBACK],
        ["film", 2, "x", FALLBACK],
        ["book", 1, "c", "liked by 1 scout"],
    ]


def test_only_what_is_available_today_is_shown():
    items = ITEMS.assign(available_from=[day(0), day(5), day(20), day(0)])
    items["available_until"] = [day(5), pd.NaT, pd.NaT, pd.NaT]
    past = all_known(log_from_frames(EVENTS, items, like_above=5), False, day(9).value)
    assert list(suggest(MostLiked(), past, Layouts(), ["y"])[0].item_id) == ["x", "b"]


def test_an_unknown_user_is_refused(past):
    with pytest.raises(InputError, match=r'no user "U".*such as "u"'):
        suggest(MostLiked(), past, Layouts(), ["u", "U"])


class Echo:
    def fit(self, data):
        self.ids = data.item_ids

    def recommend(self, users, k):
        return [[] for _ in users]


class NextInLine(Echo):
    def recommend_requests(self, requests, k):
        return [[self.ids[(row.indices.max() + 1) % len(self.ids)]] for row in requests.last]


@pytest.mark.parametrize("surface", ["similar_items", "basket"])
def test_every_model_that_reacts_has_a_list_for_items(surface):
    past = all_known(log_from_frames(*visits_log(events=600)), False, day(50).value, surface)
    ids = list(past.items.item_id[: 1 if surface == "similar_items" else 2])
    built_in = [kind() for kind in MODELS if kind.fits_here and kind not in (Python, Blend, Switch)]
    for model in [*built_in, Python.of(NextInLine)]:
        table, _ = suggest_with(model, past, Layouts(top=5), ids)
        assert len(table) == 5 and not table.item_id.isin(ids).any(), model.title
    assert table.item_id[0] == past.items.item_id[len(ids)] and table.reason[0] != FALLBACK
    with pytest.raises(InputError, match="cannot react to an item"):
        suggest_with(Python.of(Echo), past, Layouts(), ids)


def test_each_product_gets_the_list_of_its_own_page(monkeypatch):
    monkeypatch.setattr("recsys.models.suggestions.ROWS_AT_ONCE", 50)
    log = log_from_frames(*visits_log(events=600))
    past = all_known(log, False, day(50).value, "similar_items")
    requests, layouts = for_every_product(past, past.items.item_id[::-1]), Layouts(top=5)
    for model in [ItemKnn(), Ease(), Content(), Python.of(NextInLine)]:
        table = pd.concat(in_parts(model, requests, layouts, False, []))
        assert list(table.given_item_id.unique()) == list(past.items.item_id[::-1])
        for item in past.items.item_id[[0, 7]]:
            alone, _ = suggest_with(model, past, layouts, [item])
            own = table[table.given_item_id == item].reset_index(drop=True)
            pd.testing.assert_frame_equal(own, alone)
    assert table.score[table.reason == FALLBACK].isna().all()
