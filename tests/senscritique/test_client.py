"""Politeness, and replies that are not what was asked for."""

from email.utils import formatdate
from itertools import pairwise

import pytest

from recsys.errors import RecsysError, TransientError
from recsys.senscritique import Scrape
from recsys.senscritique.client import ChangedApi
from tests.senscritique.standin import Reply


def first(*replies):
    left = list(replies)
    return lambda request, reply: left.pop(0) if left else None


def on_pages(edit):
    def mishap(request, reply):
        if request.get("action") in ("DONE", "RATING"):
            edit(reply.body["data"]["user"]["collection"])

    return mishap


def test_by_default_requests_are_named_and_spaced(site, folder, clock):
    site.join("ada", range(40))
    times = []
    site.mishap = lambda request, reply: times.append(clock.now)
    folder.scrape(pause=Scrape(usernames=["ada"]).pause)
    assert {later - earlier for earlier, later in pairwise(times)} == {3}
    assert [agent.split("/")[0] for agent in site.agents] == ["recsys-backtest"]


@pytest.mark.parametrize("as_date", [False, True])
def test_retry_after_is_obeyed_visibly(site, folder, clock, as_date):
    site.join("ada", [1])
    start = clock.now
    header = formatdate(start + 2588, usegmt=True) if as_date else "2588"
    site.mishap = first(Reply(429, headers={"Retry-After": header}))
    assert folder.scrape().events == 1
    assert clock.now - start == 2588
    assert "waiting 2,588 s" in folder.said[0]


def test_a_wait_that_is_too_long_stops_this_run_and_binds_the_next(site, folder):
    site.join("ada", [1])
    site.mishap = first(Reply(429, headers={"Retry-After": "9000"}))
    for requests in (1, 0):
        with pytest.raises(RecsysError, match="9,000 s more"):
            folder.scrape()
        assert len(site.requests) == requests
    assert folder.next_night().events == 1


def test_passing_faults_are_retried_with_growing_waits(site, folder, clock):
    site.join("ada", [1])
    start = clock.now
    site.mishap = first(Reply(503), Reply(200), Reply(None), Reply(200, b"<html>"))
    done = folder.scrape(pause=1)
    assert done.events == 1
    assert clock.now - start == 2 + 4 + 8 + 16 + (done.requests - 5)


@pytest.mark.parametrize(
    "reply",
    [Reply(503), Reply(200), Reply(200, {"data": {"user": None}, "errors": [{"message": "x"}]})],
)
def test_an_outage_is_an_error_that_deletes_nothing(site, folder, reply):
    site.join("ada", [1])
    folder.scrape()
    before = folder.files()
    site.mishap = lambda request, _: reply
    with pytest.raises(TransientError, match="not answering properly"):
        folder.next_night()
    assert folder.files() == before


def test_a_score_that_failed_to_load_is_not_read_as_no_score(site, folder):
    site.join("ada", [1, 2]).entries[2]["rating"] = lambda _: 1 / 0
    folder.scrape()
    assert folder.rows("item_id", "kind") == [("1", "review")]


def each_product(edit):
    return lambda page: [edit(product) for product in page["products"]]


def each_opinion(**fields):
    return each_product(lambda product: product["otherUserInfos"].update(fields))


@pytest.mark.parametrize("size", [2, 30])
@pytest.mark.parametrize(
    ("edit", "place"),
    [
        (lambda page: page.update(items=page.pop("products")), "collection.products"),
        (lambda page: page.update(products=None), "products is null"),
        (lambda page: page.update(total=None), "collection.total"),
        (each_product(lambda product: product.pop("otherUserInfos")), "otherUserInfos"),
        (each_product(lambda product: product.update(otherUserInfos=None)), "member's"),
        (each_product(lambda product: product.update(universe="movie")), "universe"),
        (each_opinion(rating=80), "rating"),
        (each_opinion(dateDone="15/07/2021"), "dateDone"),
    ],
)
def test_a_changed_shape_is_an_error_and_never_an_empty_table(site, folder, edit, place, size):
    site.join("ada", range(size))
    site.mishap = on_pages(edit)
    with pytest.raises(ChangedApi, match=place):
        folder.scrape()
    assert folder.files() == {}


def test_a_refused_query_is_reported_at_once(site, folder):
    site.join("ada", [1])
    site.refused_fields = {"collection"}
    with pytest.raises(ChangedApi, match=r"HTTP 400.*Cannot query field"):
        folder.scrape()
    assert site.offsets("ada") == [0]


def test_an_unknown_privacy_setting_is_not_taken_for_public(site, folder):
    site.join("ada", [1], scouts=["bo"])
    site.join("bo", [2], private=None)
    assert folder.scrape("bo", "ada").skipped == 1
    assert (site.offsets("bo"), folder.item_ids(), len(folder.table("links"))) == ([], [1], 0)


def test_a_night_on_which_nobodys_privacy_is_known_erases_nobody(site, folder):
    members = site.join("ada", [1]), site.join("bo", [2])
    folder.scrape("ada", "bo")
    for member in members:
        member.private = None
    with pytest.raises(TransientError):
        folder.next_night()
    assert folder.item_ids() == [1, 2]
