"""Paging: nothing is lost or repeated, and only news is fetched."""

import random

import pytest

from recsys.errors import RecsysError
from tests.senscritique.standin import Reply


def test_pages_advance_by_what_was_received_and_nulls_are_passed_over(site, folder):
    site.join("ada", range(50))
    site.null_products, site.null_infos = {3, 45}, {20}
    folder.scrape()
    assert site.offsets("ada") == [0, 18, 36]
    assert folder.item_ids() == sorted(set(range(50)) - {3, 20, 45})
    before = folder.files()
    assert folder.next_night().new_events == 0
    assert (site.offsets("ada"), folder.files()) == ([0], before)


def test_the_next_night_fetches_only_the_news_even_if_back_dated(site, folder):
    ada = site.join("ada", range(100))
    folder.scrape()
    ada.score(100, date="1999-01-01T23:00:00Z")
    assert folder.next_night().new_events == 1
    assert site.offsets("ada") == [0, 18]
    assert ("100", "1999-01-01", "2024-03-02") in folder.rows(
        "item_id", "timestamp", "collected_at"
    )


def test_an_edit_that_did_not_reorder_is_found_by_the_periodic_reading(site, folder, clock):
    ada = site.join("ada", range(50))
    folder.scrape()
    ada.entries[0]["rating"] = 1
    assert folder.next_night().new_events == 0
    clock.sleep(30 * 86_400)
    assert folder.next_night().new_events == 1


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(12))
def test_a_collection_that_shifts_between_pages_and_stops_loses_nothing(site, folder, seed):
    ada, rng = site.join("ada", range(90)), random.Random(seed)
    removed = set()

    def shift(request, reply):
        if request.get("offset", 0) == 0 or len(site.offsets("ada")) > 5:
            return None
        for product in rng.sample(sorted(ada.entries), rng.choice([0, 1, 7])):
            removed.add(product)
            del ada.entries[product]
        for product in rng.sample(range(130), rng.choice([0, 1, 20])):
            ada.score(product)
        return Reply(400) if rng.random() < 0.3 else None

    site.mishap = shift
    try:
        folder.scrape(max_links=0)
    except RecsysError:
        site.mishap = lambda request, reply: None
        folder.scrape()
    collected = folder.item_ids()
    assert len(collected) == len(set(collected))
    assert set(ada.entries) <= set(collected) <= set(ada.entries) | removed
    site.mishap = lambda request, reply: None
    folder.next_night()
    folder.next_night()
    assert folder.item_ids() == sorted(ada.entries)


def test_pages_that_end_early_one_night_are_fetched_the_next(site, folder):
    site.join("ada", range(50))

    def end_early(request, reply):
        if request.get("offset") == 18:
            reply.body["data"]["user"]["collection"]["products"] = []

    site.mishap = end_early
    assert folder.scrape().events == 18
    assert "showed 18 of 50" in folder.said[-1]
    site.mishap = lambda request, reply: None
    folder.next_night()
    assert folder.item_ids() == list(range(50))


def test_a_total_that_is_always_too_high_settles(site, folder):
    site.join("ada", range(50))
    site.uncounted = 2
    assert folder.scrape().events == 50
    folder.next_night()
    folder.next_night()
    assert (site.offsets("ada"), folder.item_ids()) == ([0], list(range(50)))


@pytest.mark.parametrize(
    "odd",
    [{"total": 0, "products": None}, {"products": []}, {"total": 3, "products": [None] * 3}],
)
def test_odd_nights_delete_nothing(site, folder, odd):
    site.join("ada", range(50))
    folder.scrape()
    before = folder.files()

    def distort(request, reply):
        if request.get("action") == "DONE":
            reply.body["data"]["user"]["collection"] |= odd

    for mishap in [distort, lambda request, reply: None] * 2:
        site.mishap = mishap
        folder.next_night()
        assert folder.files() == before


def test_a_product_that_turns_null_keeps_its_event(site, folder):
    site.join("ada", range(20))
    folder.scrape()
    site.null_products, site.null_infos = {4}, {5}
    for _ in range(3):
        folder.next_night(reread_days=0)
    assert folder.item_ids() == list(range(20))
