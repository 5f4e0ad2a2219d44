import pytest

from recsys.library.logs import read_source
from tests.ingest.files import refused


@pytest.mark.parametrize(
    ("name", "rows", "scale", "item", "category", "release"),
    [
        ("ml-100k", 100_000, "five", "267", "unknown", "NaT"),
        ("ml-100k", 100_000, "five", "10", "Drama", "1996-01-22"),
        ("movietweetings-100k", 100_000, "ten", "0002844", "Crime", "1913-01-01"),
        ("complete-journey", 1_469_307, None, "25671", "GROCERY", "NaT"),
        ("amazon-movie-book", 148_205, None, "6303238734", "movie", "NaT"),
        ("formats/ml-1m", 5000, "five", "1", "Animation", "1995-01-01"),
        ("formats/ml-latest-small", 5000, "five", "1", "Adventure", "1995-01-01"),
        ("formats/recbole", 3000, "five", "1", "Animation", "1995-01-01"),
        ("formats/amazon-2018", 2972, "five", "B001BKEWF2", "Grocery", "NaT"),
        ("formats/personalize", 5000, None, "1", "Adventure", "1995-01-01"),
        (
            "formats/personalize/airline_event_value_head.csv",
            *(199, "ten", "-2996180203100007228", "other", "NaT"),
        ),
    ],
)
def test_known_layouts_need_no_options(shared, name, rows, scale, item, category, release):
    ingested = read_source(shared / "data" / name)
    assert (ingested.balance.rows_in, len(ingested.rejected), ingested.scale) == (rows, 0, scale)
    found = ingested.log.items.set_index("item_id").loc[item]
    assert (found.category, str(found.release)[:10]) == (category, release)
    assert ingested.log.timed


@pytest.mark.parametrize(("name", "rows"), [("diginetica", 982_961), ("slantour", 130_150)])
def test_visits_and_impressions_raise_no_question(shared, name, rows):
    if not (folder := shared / "data" / name).exists():
        pytest.skip(f"The real logs lack {name}.")
    assert read_source(folder).balance.rows_in == rows


def test_movielens_has_its_accents_and_its_users(shared):
    log = read_source(shared / "data/ml-100k").log
    assert "cp1252" not in repr(log)
    assert "Misérables, Les (1995)" in set(log.items.title)
    assert list(log.users.iloc[0]) == ["1", 24, "M", "technician", "85711"]


def test_book_crossing_is_asked_about_its_zeros(shared):
    for file in (shared / "data/formats/book-crossing").iterdir():
        with refused("0 is the commonest score"):
            read_source(file)
        ingested = read_source(file, zero_score="interaction")
        assert (ingested.scale, ingested.log.timed, len(ingested.rejected)) == ("ten", False, 0)
        assert ingested.log.items.item_id.str.contains("034545104X").any()
