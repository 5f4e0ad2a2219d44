"""A column's role follows from its name and its values, and a doubt is a question."""

import numpy as np
import pandas as pd
import pytest

from recsys.library.logs import log_from_frames, read_source
from tests.ingest.files import read, refused, rows_of, write

ROWS = 60
TIMES = pd.Series(pd.date_range("2021-03-13", periods=ROWS, freq="97min"))


def events(**columns):
    rows = np.arange(ROWS)
    cycled = {name: np.resize(np.array(cells), ROWS) for name, cells in columns.items()}
    return pd.DataFrame({"user_id": rows % 7, "item_id": rows % 11, **cycled})


@pytest.mark.parametrize(
    ("name", "cells", "role"),
    [
        ("y", [0, 1], "rating"),
        ("finished", [True, False], "rating"),
        ("achete", ["Y", "N"], "rating"),
        ("puntuacion", [1, 2, 3.5, 5], "rating"),
        ("witz", [-9.5, 0.31, 7.2], "rating"),
        ("puan", [10, 45, 95], "rating"),
        ("review", [1, 4, 5], "rating"),
        ("rating_given", [20, 80, 100], "rating"),
        ("watch_ratio", [0.1, 0.93, 1.4], "rating"),
        ("plays", [0, 3, 120], "rating"),
        ("is_returned", [0, 0, 1], "rating"),
        ("feedback", ["great", "poor"], "rating"),
        ("what", ["view", "add_to_cart", "remove_from_cart"], "kind"),
        ("order_status", ["delivered", "delivered", "Cancelled"], "kind"),
        ("transaction_type", ["sale", "refund"], "kind"),
        ("user_action", ["a", "b"], "kind"),
    ],
)
def test_a_column_that_may_say_what_a_like_is_is_asked_about(name, cells, role):
    frame = events(timestamp=TIMES, **{name: cells})
    with refused(f'"{name}".*source.columns.{role} to none'):
        log_from_frames(frame)
    assert log_from_frames(frame, columns={role: "none"}).events.like.sum() == ROWS


@pytest.mark.parametrize("name", ["was_clicked", "Purchased", "is_recommended", "conversion"])
def test_a_lone_flag_of_success_is_the_outcome(name):
    assert log_from_frames(events(**{name: [1, 0, 0]})).events.like.sum() == ROWS / 3


def test_of_several_outcomes_none_is_picked_and_a_filter_is_an_answer():
    with refused('"click" or "purchase"'):
        log_from_frames(events(click=[1, 0], purchase=[1, 0, 0, 0]))
    with pytest.warns(UserWarning):
        assert len(log_from_frames(events(y=[1, 0]), where="y == 1").events) == ROWS / 2


def test_refunds_beside_the_types_are_asked_about():
    frame = events(event_type=["view", "purchase"], status=["ok", "ok", "refunded"])
    with refused('"status".*in place of "event_type".*source.where'):
        log_from_frames(frame)
    assert len(log_from_frames(frame, columns={"kind": "event_type"}).events) == ROWS


HARMLESS = {
    "price": [1, 2.5, 9],
    "UnitPrice": [0.99, 12.5],
    "discount_pct": [0, 5, 10],
    "quantity": [1, 2, 3],
    "country": ["NO", "FR"],
    "device": ["phone", "watch"],
    "is_mobile": [0, 1],
    "gender": ["F", "M"],
    "store_id": [1, 2, 3],
    "day_of_week": [0, 1, 6],
    "position": [1, 2, 3],
    "play_count": [1, 2, 9],
    "watch_time": [0, 5, 300],
    "page_type": ["cart", "checkout", "home"],
    "customer_type": ["new", "return"],
    "avg_rating": [3.5, 4],
    "status": ["delivered", "shipped"],
    "signup_date": ["2020-01-01", "2020-05-06"],
    "verified_purchase": [True, False],
    "show_name": ["Breaking Bad", "Watch"],
    "unitprice": [1, 2],
    "storeid": [1, 2],
    "payment_method": ["card", "cash"],
}


def test_harmless_columns_raise_no_question():
    assert log_from_frames(events(timestamp=TIMES, **HARMLESS)).events.like.sum() == ROWS
    scored = events(rating=[1, 5], flag=[0, 1, 1], mood=[1, 2, 3], **HARMLESS)
    assert log_from_frames(scored).events.like.sum() == ROWS / 2
    visits = events(timestamp=TIMES, **HARMLESS).rename(columns={"user_id": "session_id"})
    assert len(log_from_frames(visits.assign(country="FR")).users) == 7


@pytest.mark.parametrize("form", ["to_csv", "to_parquet", "to_json"])
def test_an_outcome_is_seen_in_a_file_that_is_sorted_by_it(tmp_path, form):
    rows = np.arange(60_000)
    frame = pd.DataFrame({"user": rows, "item": rows % 9, "zz": rows // 54_000})
    path = tmp_path / f"a.{form[3:]}"
    getattr(frame, form)(path, **{"orient": "records"} if form == "to_json" else {})
    with refused('"zz" may say which rows are likes'):
        read_source(path)


@pytest.mark.parametrize(
    "columns",
    [
        {"date": TIMES.dt.strftime("%Y%m%d"), "time_ms": TIMES.astype("M8[ms]").astype("int64")},
        {"event_date": TIMES.dt.strftime("%d/%m/%Y"), "moment": TIMES},
        {"date": TIMES.dt.normalize(), "paid_at": TIMES + pd.Timedelta(days=3), "seen_at": TIMES},
        {"order_date": TIMES.dt.date, "Uhrzeit": TIMES.dt.strftime("%H:%M")},
        {"timestamp": [None], "created_at": TIMES},
        {"time": ["evening"], "viewed_at": TIMES},
    ],
)
def test_the_time_is_the_one_that_the_data_supports(columns):
    time = log_from_frames(events(**columns)).events.time
    assert list(time) == list(TIMES.astype("M8[ns]").astype("int64"))


def test_a_time_with_an_unknown_name_is_asked_about():
    with refused('"moment".*source.columns.timestamp'):
        log_from_frames(events(moment=TIMES))
    assert not log_from_frames(events(moment=TIMES), columns={"timestamp": "none"}).timed


def test_many_duplicates_by_day_point_to_another_column():
    frame = events(date=["2021-01-01"], hourmin=range(100, 160)).assign(item_id="a")
    with refused('88% of the rows are duplicates by "date", and "hourmin"'):
        log_from_frames(frame)
    assert "88% of the rows are dup" in repr(log_from_frames(frame, columns={"timestamp": "date"}))


def test_the_largest_drop_decides_for_all(tmp_path):
    write(tmp_path, "user,item,type\nu,a,gift\n", "day-1.csv")
    write(tmp_path, "user,item,type\nu,b,view\nu,c,wishlist\n", "day-2.csv")
    with refused('event types mean: "gift"'):
        read_source(tmp_path)


def test_a_drop_without_the_user_is_not_all_guests(tmp_path):
    write(tmp_path, "user,item,session\nu,a,1\n", "day-1.csv")
    write(tmp_path, "item,session\nb,2\n", "day-2.csv")
    with refused("day-2.csv: no column is recognised as user_id"):
        read_source(tmp_path)


def test_a_column_that_holds_for_a_whole_session_may_be_the_user():
    frame = pd.DataFrame(
        {"order_id": list("112334"), "item": list("abacba"), "who": list("xxyxxz")}
    )
    with refused('"who" may name the users'):
        log_from_frames(frame)


def test_titles_come_from_the_log_unless_they_are_a_reviews():
    shop = events().assign(Description=lambda rows: "Mug " + rows.item_id.astype(str))
    assert log_from_frames(shop).items.title[1] == "Mug 1"
    named = shop.rename(columns={"Description": "Bezeichnung"})
    assert log_from_frames(named, columns={"title": "Bezeichnung"}).items.title[1] == "Mug 1"
    with refused('no column "Name", which source.columns.title names'):
        log_from_frames(shop, columns={"title": "Name"})
    assert set(log_from_frames(events(rating=[5], title=["Good", "Fine"])).items.title) == {""}


def test_each_table_can_have_its_own_names():
    users = pd.DataFrame({"login": [1], "age": [30]})
    links = pd.DataFrame({"a": [1], "b": [2]})
    with refused("source.users_columns.user_id"):
        log_from_frames(events(), users=users)
    named = {
        "users_columns": {"user_id": "login"},
        "links_columns": {"user_id": "a", "scout_id": "b"},
    }
    log = log_from_frames(events(), users=users, links=links, **named)
    assert (log.users.age[1], log.links.user[0], log.links.scout[0]) == (30, 1, 2)


@pytest.mark.parametrize(
    ("top", "said"), [("", "no header"), ("code,sorte,nom\n", '"code", "sorte"')]
)
def test_a_row_of_data_is_not_the_header(tmp_path, top, said):
    items = write(tmp_path, f"{top}s1,Movie,Heat\ns2,Series,Lost\ns3,Movie,Up\n", "items.csv")
    with refused(said):
        read(tmp_path, "user,item\nu,s1\n", items=str(items))


@pytest.mark.slow
def test_a_table_of_very_many_columns(tmp_path):
    header = ",".join(f"feature_{n}" for n in range(20_000))
    text = f"{header},user,item,rating,date\n{'0.5,' * 20_000}u,a,4,2021-01-01\n"
    assert rows_of(read(tmp_path, text)) == [("u", "a", "2021-01-01 00:00:00", "review", 4, True)]
