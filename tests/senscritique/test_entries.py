"""What later nights make of edits and removals."""

import pytest

from tests.senscritique.standin import SERIES

COLUMNS = ("kind", "rating", "timestamp", "collected_at", "text")
FIRST = ("review", 8, "2021-07-14", "2024-03-01", None)


@pytest.fixture
def ada(site, folder):
    ada = site.join("ada", [1])
    folder.scrape()
    return ada


@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        ({"rating": 2}, [FIRST, ("review", 2, None, "2024-03-02", None)]),
        ({"text": "Beau"}, [("critic", 8, "2021-07-14", "2024-03-01", "Beau")]),
        ({"date": "2020-01-05T23:00:00Z"}, [("review", 8, "2020-01-05", "2024-03-01", None)]),
        (
            {"date": "2024-02-29T23:00:00Z", "rating": 9},
            [FIRST, ("review", 9, "2024-02-29", "2024-03-02", None)],
        ),
        ({"rating": None, "date": None}, [FIRST]),
    ],
    ids=["new score", "critic added", "date corrected", "seen again", "nulls"],
)
def test_an_edit_never_rewrites_what_was_scored_in_the_past(ada, folder, edit, expected):
    ada.score(1, **edit)
    for _ in range(2):
        folder.next_night()
        assert folder.rows(*COLUMNS) == expected


def test_an_undated_score_takes_its_date_when_one_is_declared(site, folder):
    ada = site.join("ada")
    ada.score(1, date=None)
    folder.scrape()
    ada.score(1)
    folder.next_night()
    assert folder.rows(*COLUMNS) == [FIRST]


def test_a_critic_is_kept_through_a_null_and_erased_when_withdrawn(ada, folder):
    ada.score(1, text="Regrettable")
    folder.next_night()
    ada.entries[1]["review"] = None
    folder.next_night()
    assert folder.rows("text") == [("Regrettable",)]
    ada.score(1, 7)
    folder.next_night()
    assert not folder.mentions("Regrettable")


def test_a_wish_that_came_true_stays_beside_its_review(ada, folder):
    ada.wish(2)
    folder.next_night()
    ada.score(2, 9, date="2024-03-01T23:00:00Z")
    for _ in range(3):
        folder.next_night(reread_days=0)
    assert folder.rows(*COLUMNS)[1:] == [
        ("bookmark", None, None, "2024-03-02", None),
        ("review", 9, "2024-03-01", "2024-03-03", None),
    ]


@pytest.mark.parametrize("act", ["score", "wish"])
def test_a_removal_counts_once_two_crawls_agree(ada, folder, act):
    for product in range(2, 60):
        getattr(ada, act)(product)
    folder.next_night()
    del ada.entries[2]
    ada.wish(99)
    assert folder.next_night().events == 60
    folder.next_night()
    assert folder.item_ids() == [1, *range(3, 60), 99]
    assert "2" not in set(folder.table("items").item_id)


def test_a_scored_series_is_collected_once_and_leaves_like_any_entry(ada, site, folder):
    site.products[2] = SERIES
    ada.score(2)
    ada.score(3, None)
    for _ in range(3):
        folder.next_night(reread_days=0)
        assert folder.rows("item_id", "rating") == [("1", 8), ("2", 8), ("3", None)]
    del ada.entries[2]
    assert [folder.next_night().events for _ in range(2)] == [3, 2]


def test_a_series_that_leaves_done_for_being_scored_keeps_its_events(ada, site, folder):
    site.products[2] = SERIES
    ada.score(2, None)
    folder.next_night()
    ada.score(2, 3)
    for _ in range(3):
        folder.next_night(reread_days=0)
    assert folder.rows("item_id", "rating") == [("1", 8), ("2", None), ("2", 3)]


def test_a_series_new_score_is_found_below_pages_of_news_that_done_showed(site, folder):
    site.products[0] = SERIES
    ada = site.join("ada", range(100))
    folder.scrape()
    for product in range(41):
        ada.score(product, 2)
    assert folder.next_night().new_events == 41
    assert folder.next_night().new_events == 0
    assert site.offsets("ada") == site.offsets("ada", "RATING") == [0]
