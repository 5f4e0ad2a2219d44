"""One odd product among sound ones."""

import pytest

from tests.senscritique.standin import PARIS_MIDNIGHT


@pytest.mark.parametrize(
    ("odd", "expected"),
    [
        ({"dateRelease": "2017"}, ("movie", "Drame", "2017-01-01")),
        ({"dateRelease": "2017-05-04T00:00:00Z"}, ("movie", "Drame", "2017-05-04")),
        ({"dateRelease": "bientôt"}, ("movie", "Drame", "2019-01-01")),
        ({"universe": None}, ("other", "Drame", "2019-03-06")),
        (
            {"genresInfos": [None, {"label": None}, {"label": "Noir"}]},
            ("movie", "Noir", "2019-03-06"),
        ),
    ],
)
def test_an_odd_description_costs_only_that_field(site, folder, odd, expected):
    site.join("ada", [1])
    site.products[1] = odd
    folder.scrape()
    (row,) = folder.rows("category", "genres", "release_date", table="items")
    assert tuple(map(str, row)) == expected


@pytest.mark.parametrize(
    ("odd", "day"),
    [
        ({"dateDone": "2021-07-15"}, PARIS_MIDNIGHT[:10]),
        ({"dateDone": "2021"}, None),
        ({"dateDone": "0000-00-00T00:00:00.000Z"}, None),
        ({"dateDone": "0001-01-01T00:00:00.000Z"}, None),
        ({"dateDone": "hier"}, None),
        ({"isDone": None, "isWished": None, "isReviewed": None}, PARIS_MIDNIGHT[:10]),
    ],
)
def test_a_score_outlives_an_odd_date_or_flag(site, folder, odd, day):
    site.join("ada", [1, 2]).entries[1] |= odd
    folder.scrape()
    assert folder.rows("rating", "timestamp") == [(8, day), (8, PARIS_MIDNIGHT[:10])]


def test_an_unreadable_score_is_passed_over_aloud(site, folder):
    site.join("ada", [1, 2]).entries[1]["rating"] = 80
    folder.scrape()
    assert folder.item_ids() == [2]
    assert "otherUserInfos.rating is unreadable, and its entry is passed over" in folder.said[1]


def test_a_universe_that_turns_null_keeps_its_category(site, folder):
    site.join("ada", [1])
    folder.scrape()
    site.products[1] = {"universe": None}
    folder.next_night()
    assert folder.rows("category", table="items") == [("movie",)]
