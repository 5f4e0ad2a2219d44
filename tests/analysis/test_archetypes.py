import numpy as np
import pandas as pd
import pytest

from recsys.analysis.archetypes import Archetypes, find_archetypes
from recsys.analysis.long_tail import long_tail
from recsys.analysis.personas import Persona, joined, persona_likes, persona_pages
from recsys.errors import InputError
from recsys.library.logs import log_from_frames
from recsys.metrics.measure import SET_COLUMNS, Measures
from recsys.models.builtin.item_knn import ItemKnn
from recsys.ranking.lists import Layouts
from tests.logs import context_of, day, events_of
from tests.statistics.studies import GENRES, three_tastes


def archetypes_of(events, items, pivots=(10, 20), count=3):
    log = log_from_frames(events, items, like_above=5)
    training = {f"{n}": log.events[: log.events.count_before(day(n).value)] for n in pivots}
    users = dict.fromkeys(training, log.users.user_id)
    return find_archetypes(log, training, users, Archetypes(count=count))


def test_planted_tastes_are_found_and_named_after_their_genres():
    found = archetypes_of(*three_tastes())
    for members in found.members.values():
        assert list(members.archetype) == [f"Fans of {user.split()[0]}" for user in members.user_id]
    assert list(found.sizes().users) == [30, 30, 30]
    assert (found.likes.archetype == "Fans of " + found.likes.item_id.str.split().str[0]).all()
    assert set(found.typical().context) == {"20"}


def test_with_no_genres_tastes_come_from_co_liking_and_are_named_after_titles():
    events, items = three_tastes()
    members = archetypes_of(events, items[["item_id", "title"]]).members["10"]
    names = members.groupby(members.user_id.str.split().str[0]).archetype.unique()
    for genre in GENRES:
        (name,) = names[genre]
        assert name.startswith(f"Fans of The {genre}")


def test_a_context_sees_none_of_its_future():
    events, items = three_tastes()
    convert = events_of(*[("late", f"Folk {n}", 15) for n in range(3)], ("late", "Crime 0", 20))
    before, after = archetypes_of(events, items), archetypes_of(pd.concat([events, convert]), items)
    pd.testing.assert_frame_equal(before.likes, after.likes)
    late = [one.set_index("user_id").archetype.late for one in after.members.values()]
    assert pd.isna(late[0]) and late[1] == "Fans of Folk"


def test_too_few_people_or_one_taste_give_no_archetypes():
    events, items = three_tastes()
    assert archetypes_of(events[:50], items) is None
    same = events_of(*[(f"u{user}", f"Folk {n}", 1) for user in range(40) for n in range(4)])
    assert archetypes_of(same, items) is None


def test_nothing_is_published_about_fewer_than_ten_test_users():
    log = log_from_frames(*three_tastes(), like_above=5)
    counts = {"Crime": 30, "Folk": 10, "Space": 9}
    ids = [f"{genre} person {n}" for genre, count in counts.items() for n in range(count)]
    users = {"only": pd.Series(ids, name="user_id")}
    found = find_archetypes(log, {"only": log.events}, users, Archetypes(count=3))
    values = {"ndcg": np.ones(49), "value_recall": np.where(np.arange(49) == 30, np.nan, 1)}
    measures = Measures({"top": values}, pd.DataFrame(columns=SET_COLUMNS), {})
    metrics = found.metrics(["model"], lambda *_: measures)
    for table in (found.sizes(), found.likes, found.typical(), metrics):
        assert set(table.archetype) == {"Fans of Crime", "Fans of Folk"}
    assert sorted(metrics.users) == [10, 30, 30]
    assert list(found.sizes().share) == [30 / 49, 10 / 49]


def test_a_persona_gets_unseen_items_of_their_taste():
    log = log_from_frames(*three_tastes(), like_above=5)
    personas = [Persona(name=genre, likes=[f"{genre} 0", f"{genre} 1"]) for genre in GENRES]
    past = joined(log, persona_likes(personas, log.items), repeats=False)
    pages = persona_pages(ItemKnn(), past, GENRES, Layouts(top=18))
    for genre in GENRES:
        top = pages[(pages.persona == genre) & (pages.layout == "top")]
        assert set(top.title) == {f"The {genre} {n}" for n in range(2, 20)}
    assert set(pages.shelf[pages.layout == "per_category"]) == set(GENRES)


def test_a_persona_must_like_real_items_and_have_a_name_of_their_own():
    items, fan = (
        pd.DataFrame({"item_id": ["007"], "title": "Bond"}),
        Persona(name="A", likes=["007"]),
    )
    with pytest.raises(InputError, match='"A" likes "7", and no item has that id'):
        persona_likes([Persona(name="A", likes=["007", 7])], items)
    with pytest.raises(InputError, match='two are called "A"'):
        persona_likes([fan, fan], items)


def test_the_long_tail_sets_exposure_beside_use():
    events = [("u", "b", 0), *[(user, "a", 0, 1) for user in "uvw"], ("v", "b", 5)]
    table = long_tail(context_of(events, 5).past, {"m": pd.Series({"b": 4})})
    shares = table[["catalogue_share", "event_share", "exposure_share"]]
    assert np.array_equal(shares, [[1 / 2, 3 / 4, 0], [1 / 2, 1 / 4, 1]])


def test_a_category_beside_a_genre_is_named_as_its_medium():
    events, items = three_tastes()
    items["category"] = items.genres.map({"Crime": "book", "Folk": "music", "Space": "film"})
    assert set(archetypes_of(events, items).sizes().archetype) == {
        "Fans of Crime (mostly book)",
        "Fans of Folk (mostly music)",
        "Fans of Space (mostly film)",
    }
