import pandas as pd
import pytest

from recsys.library.logs import log_from_frames, read_source
from recsys.log import ALWAYS, NEVER
from tests.ingest.files import read, refused, write

EVENTS = pd.DataFrame({"user_id": ["u", "v"], "item_id": ["a", "b"], "timestamp": [1, 2]})


def items_of(**columns):
    return log_from_frames(EVENTS, pd.DataFrame({"item_id": ["a", "b"], **columns})).items


@pytest.mark.parametrize(
    "columns",
    [
        {"genres": ["Film Noir|Crime", "(no genres listed)"]},
        {"Genre": ["Film Noir, Crime", None]},
        {"genres": [["Film Noir", "Crime"], []]},
        {"genres": ["['Film Noir', 'Crime']", "[]"]},
        {"genres": ['[{"name": "Film Noir"}, {"name": "Crime"}]', ""]},
        {"in_stock": [1, 1], "Film Noir": [1, 0], "Crime": [True, False], "pages": [1, 9]},
    ],
)
def test_genres_and_the_category_that_follows(columns):
    items = items_of(**columns)
    assert list(items.genres) == ["Film Noir|Crime", ""]
    assert list(items.category) == ["Film Noir", "other"]


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"year": [1995.0, None]}, "1995-01-01"),
        ({"title": ["Heat (1995)", "Untitled"]}, "1995-01-01"),
        ({"release_date": ["22-Jan-1996", "unknown"]}, "1996-01-22"),
        ({"release_date": ["1605-01-16", "0"]}, "1605-01-16"),
        ({"release_date": [19960122, 0]}, "1996-01-22"),
        ({"release_date": pd.to_datetime(["1996-01-22 00:30+01:00", None])}, "1996-01-22"),
    ],
)
def test_release_dates(columns, expected):
    assert list(items_of(**columns).release) == [pd.Timestamp(expected), pd.NaT]


def test_availability_has_open_ends():
    items = pd.DataFrame({"item_id": ["a", "b"], "available_until": ["2021-07-15", "9999-12-31"]})
    assert log_from_frames(EVENTS, items[["item_id"]]).availability.empty
    rows = log_from_frames(EVENTS, items).availability.to_numpy().tolist()
    assert rows == [[0, ALWAYS, pd.Timestamp("2021-07-15").value], [1, ALWAYS, NEVER]]


def test_the_logs_category_is_that_of_the_earliest_event(tmp_path):
    text = "user,item,time,category\nu,a,9,book\nv,a,8,book\nw,a,1,film\nu,b,1,game\n"
    items = write(tmp_path, "item_id,category\nb,music\n", "items.csv")
    ingested = read(tmp_path, text, items=str(items))
    assert list(ingested.log.items.category) == ["film", "music"]
    assert '1 items with 75.0% of the events, such as "a", are not in' in ingested.notes[-1]


@pytest.mark.parametrize("step", [1, -1])
def test_repeated_rows_and_spellings_are_settled_whatever_their_order(step):
    rows = [("a", "", "film"), ("a", "Heat", "film"), ("b", "B", "FILM"), ("c", "C", "film")]
    items = pd.DataFrame(rows[::step], columns=["item_id", "title", "category"])
    found = log_from_frames(EVENTS, items).items
    assert list(found.title) == ["Heat", "B", "C"]
    assert set(found.category) == {"film"}


def test_a_named_column_must_be_in_the_catalogue():
    items = pd.DataFrame({"id": ["a"], "aisle": ["toys"]})
    assert log_from_frames(EVENTS, items, columns={"category": "aisle"}).items.category[0] == "toys"
    for role in ("category", "genres"):
        with refused(f'no column "isle", which source.columns.{role} names'):
            log_from_frames(EVENTS, items, columns={role: "isle"})


@pytest.mark.parametrize("key", ["id", "track_id"])
def test_the_catalogues_key_is_not_another_tables(key):
    items = pd.DataFrame({"product_id": ["x", "y"], key: ["a", "b"]})
    log = log_from_frames(EVENTS.rename(columns={"item_id": "TrackId"}), items)
    assert list(log.items.item_id) == ["a", "b"]


def test_users_and_links(tmp_path):
    write(tmp_path, EVENTS.to_csv(index=False))
    write(tmp_path, "id,age,zip\nu,30,01234\nw,,75001\n", "users.csv")
    write(tmp_path, "user_id,scout_id,first_seen\nu,x,9\nu,x,5\nv,u,\n", "links.csv")
    log = read_source(tmp_path).log
    assert list(log.users.user_id) == ["u", "v", "w", "x"]
    assert list(log.users.iloc[0]) == ["u", 30, "01234"]
    assert log.links.to_numpy().tolist() == [[0, 3, 5 * 10**9], [1, 0, ALWAYS]]
