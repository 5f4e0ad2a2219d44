import pandas as pd
import pytest

from recsys.errors import InputError
from recsys.library.logs import log_from_frames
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
from recsys.models.registry import MODELS
from recsys.models.suggestions import FALLBACK, all_known, suggest, suggest_with
from recsys.ranking.lists import Layouts
from tests.logs import day, events_of, visits_log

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
    table, _ = suggest(MostLiked(), past, Layouts(top=1))
    assert list(table.user_id) == ["lurker", *LIKES]
    assert table.reason[1] == "likes in the last 30d: 2"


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
