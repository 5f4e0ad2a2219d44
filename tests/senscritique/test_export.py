import sqlite3
from datetime import date

import pandas as pd
import pyarrow.parquet as pq
import pytest

from recsys.errors import InputError, RecsysError
from recsys.senscritique import Scrape
from recsys.senscritique.options import ENDPOINT_VARIABLE
from recsys.senscritique.state import FORMAT


def test_each_kind_of_entry_becomes_its_event(site, folder):
    ada = site.join("ada")
    ada.score(1, 8)
    ada.score(2, 3, text="=Très « long »\n<b>et lent</b> \ud83d")
    ada.score(3, None)
    ada.score(4, 9, date=None)
    ada.wish(5)
    done = folder.scrape()
    assert folder.rows("item_id", "kind", "rating", "timestamp", "collected_at", "text") == [
        ("1", "review", 8, "2021-07-14", "2024-03-01", None),
        ("2", "critic", 3, "2021-07-14", "2024-03-01", "=Très « long »\n<b>et lent</b> ?"),
        ("3", "interaction", None, "2021-07-14", "2024-03-01", None),
        ("4", "review", 9, None, "2024-03-01", None),
        ("5", "bookmark", None, None, "2024-03-01", None),
    ]
    assert (done.users, done.events, done.new_events, done.items) == (1, 5, 5, 5)
    assert done.requests == len(site.requests)


def test_dates_are_in_paris(site, folder):
    site.join("ada", [1])
    folder.scrape()
    zone = pq.read_schema(folder.path / "events.parquet").metadata[b"recsys.timezone"].decode()
    assert folder.table().timestamp[0] == pd.Timestamp("2021-07-15", tz=zone)


def test_the_catalogue_has_every_medium_and_survives_its_gaps(site, folder):
    site.join("ada", range(1, 10))
    site.products = {n: {"universe": n} for n in range(1, 10)}
    site.products[1] |= {"genresInfos": [{"label": "Drame"}, {"label": "Noir|Polar"}]}
    site.products[2] |= {"dateRelease": None, "yearOfProduction": 1605, "genresInfos": []}
    site.products[3] |= {"dateRelease": None, "yearOfProduction": None, "genresInfos": None}
    site.products[4] |= {"dateRelease": "2019-00-00", "title": None, "originalTitle": "VO"}
    site.products[5] |= {"dateRelease": None, "yearOfProduction": -800}
    folder.scrape()
    assert folder.rows("title", "genres", "release_date", table="items")[:5] == [
        ("Œuvre 1", "Drame|Noir/Polar", date(2019, 3, 6)),
        ("Œuvre 2", None, date(1605, 1, 1)),
        ("Œuvre 3", None, None),
        ("VO", "Drame", date(2019, 1, 1)),
        ("Œuvre 5", "Drame", None),
    ]
    media = "movie book game tvShow season comicBook musicAlbum musicTrack other"
    assert " ".join(folder.table("items").category) == media


def test_a_member_with_an_empty_collection_is_a_user_with_no_events(site, folder):
    site.join("ada")
    folder.scrape()
    assert folder.rows("user_id", table="users") == [("ada",)]
    assert folder.table().empty


def test_lost_tables_are_written_again_from_the_state(site, folder):
    site.join("ada", range(40))
    folder.scrape()
    before = folder.files()
    (folder.path / "events.parquet").unlink()
    folder.next_night()
    assert folder.files() == before


def test_a_newer_format_is_refused_untouched(site, folder):
    site.join("ada", [1])
    folder.scrape()
    path = folder.path / ".crawl/state.sqlite"
    database = sqlite3.connect(path)
    database.execute(f"PRAGMA user_version = {FORMAT + 1}")
    database.close()
    before = path.read_bytes()
    with pytest.raises(InputError, match="newer recsys"):
        folder.next_night()
    assert (path.read_bytes(), site.requests) == (before, [])


@pytest.mark.parametrize(("content", "cause"), [(b"", "no state"), (b"rubbish" * 99, "damaged")])
def test_a_damaged_state_costs_no_table(site, folder, content, cause):
    site.join("ada", [1])
    folder.scrape()
    before = folder.files()
    (folder.path / ".crawl/state.sqlite").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        folder.next_night()
    assert folder.files() == before


def test_a_folder_of_other_data_is_left_alone(folder):
    folder.path.mkdir()
    (folder.path / "events.parquet").write_text("mine")
    with pytest.raises(InputError, match="Choose another folder"):
        folder.scrape()
    assert [path.read_text() for path in folder.path.iterdir()] == ["mine"]


def test_a_file_in_the_folders_place_is_a_message(folder):
    folder.path.write_text("mine")
    with pytest.raises(RecsysError, match="cannot be written"):
        folder.scrape()


def test_the_endpoint_comes_from_the_option_then_the_environment(site, monkeypatch):
    assert Scrape(usernames=["ada"]).address() == site.url
    monkeypatch.setenv(ENDPOINT_VARIABLE, "")
    assert Scrape(usernames=["ada"], endpoint=site.url).address() == site.url
    with pytest.raises(InputError, match=ENDPOINT_VARIABLE):
        Scrape(usernames=["ada"]).address()
