"""What later nights make of edits and removals."""

import pytest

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
