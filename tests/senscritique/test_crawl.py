"""Who is collected, who is linked, and who is erased."""

import pytest
from typer.testing import CliRunner

from flows.commands.main import app
from recsys.errors import InputError, RecsysError, TransientError
from tests.senscritique.standin import Reply


def users(folder):
    return list(folder.table("users").user_id)


def links(folder):
    return folder.rows("user_id", "scout_id", "first_seen", table="links")


def test_private_and_unknown_profiles_are_skipped_and_never_named(site, folder):
    site.join("ada", [1], scouts=["hermit", "nobody", "bo"])
    site.join("hermit", [2], private=True, scouts=["ada"])
    site.join("bo", [3])
    done = folder.scrape("ada", "hermit", "nobody", max_users=9)
    assert (users(folder), done.skipped, site.offsets("hermit")) == (["ada", "bo"], 2, [])
    assert not folder.mentions("hermit")
    assert not folder.mentions("nobody")


def test_no_public_profile_at_all_is_bad_input(folder):
    with pytest.raises(InputError, match="spelling"):
        folder.scrape("nobody")
    assert folder.files() == {}


@pytest.mark.parametrize("how", ["private", "gone"])
@pytest.mark.parametrize("order", [("ada", "hermit"), ("hermit", "ada")])
def test_a_member_who_withdraws_is_erased_everywhere(site, folder, how, order):
    site.join("ada", [1], scouts=["hermit"])
    hermit = site.join("hermit", [1], scouts=["ada"])
    hermit.score(777, text="Confidence")
    folder.scrape(*order, pause=1)
    traces = ["hermit", "Confidence", "Œuvre 777"]
    assert all(map(folder.mentions, traces))
    hermit.private = True
    if how == "gone":
        del site.members["hermit"]
    for removed in (1, 0):
        assert folder.next_night("ada", max_users=9).removed == removed
        assert not any(map(folder.mentions, traces))
        assert folder.rows("user_id", "item_id") == [("ada", "1")]


def test_the_files_lose_a_private_member_even_if_the_crawl_then_fails(site, folder):
    hermit, _ = site.join("hermit", [1]), site.join("ada", [2])
    folder.scrape("hermit", "ada", pause=1)
    hermit.private = True
    site.refused_fields = {"collection"}
    with pytest.raises(RecsysError):
        folder.next_night()
    assert not folder.mentions("hermit")


def test_a_profile_that_turns_private_between_pages_is_dropped(site, folder):
    site.join("ada", [1])
    hermit = site.join("hermit", range(50))
    site.mishap = lambda request, _: setattr(hermit, "private", bool(site.offsets("hermit")))
    folder.scrape("ada", "hermit")
    assert (folder.item_ids(), site.offsets("hermit")) == ([1], [0, 18])
    assert not folder.mentions("hermit")


def test_a_null_user_is_believed_only_twice_and_only_if_others_answer(site, folder):
    site.join("ada", [1])
    site.join("bo", [2])
    folder.scrape("ada", "bo")
    before, nobody = folder.files(), Reply(200, {"data": {"user": None}})
    site.mishap = lambda request, _: nobody if len(site.requests) == 1 else None
    folder.next_night()
    site.mishap = lambda request, _: nobody
    with pytest.raises(TransientError, match="none of our members"):
        folder.next_night()
    assert folder.files() == before


def test_a_member_is_one_user_in_any_case_and_after_a_new_name(site, folder):
    site.join("ada", [1])
    folder.scrape("ada", "ADA")
    assert folder.rows("user_id") == [("ada",)]
    site.members["ava"] = site.members.pop("ada")
    folder.next_night("ava")
    assert folder.rows("user_id") == [("ava",)]


def test_a_name_that_passes_to_another_member_does_not_inherit_a_history(site, folder):
    site.join("ada", [1])
    folder.scrape()
    site.join("ada", [2])
    folder.next_night()
    assert folder.item_ids() == [2]


def test_scouts_are_followed_breadth_first_up_to_the_stated_number(site, folder):
    for name, scouts in {"ada": ["bo", "cy"], "bo": ["di", "ada"], "cy": [], "di": []}.items():
        site.join(name, [1], scouts=scouts)
    site.join("fan", [1], scouts=["ada"])
    folder.scrape()
    assert users(folder) == ["ada"]
    assert {pair[:2] for pair in links(folder)} == {
        *[("ada", "bo"), ("ada", "cy"), ("bo", "ada"), ("fan", "ada")]
    }
    for _ in range(2):
        folder.next_night(max_users=3)
        assert users(folder) == ["ada", "bo", "cy"]
    folder.next_night(max_users=99)
    assert users(folder) == ["ada", "bo", "cy", "di"]


def test_a_link_keeps_its_first_day_and_goes_once_two_crawls_miss_it(site, folder):
    ada = site.join("ada", [1], scouts=["bo"])
    site.join("bo")
    site.join("cy")
    folder.scrape()
    both = [("ada", "bo", "2024-03-01"), ("ada", "cy", "2024-03-03")]
    for scouts, expected in [
        ([], both[:1]),
        (["bo", "cy"], both),
        (["cy"], both),
        (["cy"], both[1:]),
    ]:
        ada.scouts = scouts
        folder.next_night()
        assert links(folder) == expected


def test_long_lists_are_paged_up_to_a_limit_that_deletes_nothing(site, folder):
    site.join("ada", [1])
    for number in range(40):
        site.join(f"fan{number}", scouts=["ada"])
    assert folder.scrape(max_links=20).links == 20
    assert folder.next_night().links == 40
    assert [folder.next_night(max_links=5).links for _ in range(2)] == [40, 40]


def test_the_crawl_survives_refused_lists_and_stops_asking(site, folder):
    names = ["ada", "bo", "cy", "di", "eve"]
    for name in names:
        site.join(name, [1], scouts=["ada"] if name != "ada" else [])
    folder.scrape(*names)
    before = folder.files()
    site.refused_fields = {"scouts", "followers"}
    for _ in range(2):
        folder.said.clear()
        folder.next_night()
        assert sum("going on without" in line for line in folder.said) == 2 * 3
    assert folder.files() == before


def test_a_member_who_always_fails_does_not_starve_the_others(site, folder):
    site.join("ada", [1])
    bo = site.join("bo", [2])
    folder.scrape("ada", "bo", pause=1)
    bo.score(3)
    site.mishap = lambda request, _: Reply(500) if request.get("username") == "ada" else None
    for _ in range(2):
        with pytest.raises(TransientError):
            folder.next_night(pause=1)
    assert folder.item_ids() == [1, 2, 3]


def test_an_erased_member_is_never_collected_again(site, folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ada = site.join("ada", [1], scouts=["Hermit", "bo"])
    site.join("Hermit", [2], scouts=["ada"])
    site.join("bo", [3])
    folder.scrape("ada", max_users=9)
    said = CliRunner().invoke(app, ["erase", "hermit", "--scraped", str(folder.path)]).output
    assert "entries and 2 links" in said and not folder.mentions("Hermit")

    folder.next_night("ada", "Hermit", max_users=9)
    assert users(folder) == ["ada", "bo"] and not folder.mentions("Hermit")
    site.members["Recluse"] = site.members.pop("Hermit")
    ada.scouts = ["Recluse", "bo"]
    folder.next_night("ada", "Recluse", max_users=9)
    assert users(folder) == ["ada", "bo"] and not folder.mentions("Recluse")
