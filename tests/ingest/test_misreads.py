"""Files that could be read wrongly without any error."""

from datetime import datetime

import pandas as pd
import pytest

from recsys.library.logs import log_from_frames, read_source
from tests.ingest.files import read, refused, rejects_of, rows_of, write

TITLES = {
    "cp932": ["千と千尋の神隠し", "七人の侍", "となりのトトロ"],
    "cp1251": ["Иди и смотри", "Москва слезам не верит", "Солярис"],
    "gbk": ["霸王别姬", "花样年华", "让子弹飞"],
    "cp949": ["기생충", "올드보이", "살인의 추억"],
}


def catalogue(folder, titles, encoding, /, **options):
    rows = [f"a{n},An English title of some length" for n in range(40_000)]
    rows += [f"z{n},{title}" for n, title in enumerate(titles)]
    items = write(folder, "\n".join(["item_id,title", *rows]).encode(encoding), "items.csv")
    log = read(folder, "user,item\nu,z0\n", items=str(items), **options).log
    return list(log.items.title[-len(titles) :])


@pytest.mark.parametrize("encoding", TITLES)
def test_another_code_page_is_asked_about_and_read_once_it_is_named(tmp_path, encoding):
    with refused("items.csv: it is not UTF-8.*source.encoding"):
        catalogue(tmp_path, TITLES[encoding], encoding)
    assert catalogue(tmp_path, TITLES[encoding], encoding, encoding=encoding) == TITLES[encoding]


@pytest.mark.parametrize(
    ("encoding", "titles"),
    [
        ("cp1252", ["Gift voucher £20"]),
        ("cp1252", ["À bout de souffle", "Das weiße Band", "El niño"]),
        ("utf-8", ["😀😀🔥", "★★★☆☆", "AmÃ©lie", *TITLES["cp932"], *TITLES["cp1251"]]),
        ("utf-16", TITLES["cp932"]),
        ("utf-32", TITLES["cp1251"]),
    ],
)
def test_usual_encodings_are_found_however_late_they_show(tmp_path, encoding, titles):
    assert catalogue(tmp_path, titles, encoding) == titles


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("word", ["Télé", "BÉBÉ", "Ação", "Åsa", "n°5", "l’été", "« déjà »"])
def test_a_column_that_is_dense_with_accents_is_read(tmp_path, word, encoding):
    text = "user,item\n" + "".join(f"{word},{n}\n" for n in range(30))
    log = read(tmp_path, text.encode(encoding)).log
    assert list(log.users.user_id) == [word]
    assert ("was read as cp1252" in repr(log)) == (encoding == "cp1252")


def test_a_drop_with_guests_has_the_same_users_as_one_without(tmp_path):
    write(tmp_path, "user,item,rating\n1,a,4.5\n", "day-1.csv")
    write(tmp_path, "user;item;rating\n1.0;a;4,5\nNULL;b;2\n2.0;b;3,5\n", "day-2.csv")
    ingested = read_source(tmp_path)
    assert list(ingested.log.users.user_id) == ["1", "2"]
    assert list(ingested.log.events.score) == [4.5, 3.5]
    assert str(ingested.balance) == "4 rows in = 2 kept + 1 duplicates + 1 rejected"


@pytest.mark.parametrize("ids", [["1", "1.0", "1.5"], ["01", "1", "1.0"], ["v1", "v1.0"]])
def test_ids_that_are_not_plain_integers_keep_their_decimals(ids):
    assert list(log_from_frames(pd.DataFrame({"user": "u", "item": ids})).items.item_id) == ids


def test_guests_saved_by_r_are_not_one_busy_user(tmp_path):
    text = "user,item\n1,a\n" + "".join(f"NA,{n}\n" for n in range(11))
    assert list(read(tmp_path, text).log.users.user_id) == ["1"]
    assert list(read(tmp_path, text, guest_ids=[]).log.users.user_id) == ["1", "NA"]


@pytest.mark.parametrize("time", ["0", "-1", "16000", "1900-01-01", "1970-01-01 01:00"])
def test_a_placeholder_is_not_the_start_of_the_log(tmp_path, time):
    rows = "".join(f"u,{n},2021-01-01\n" for n in range(9))
    assert rejects_of(read(tmp_path, f"user,item,time\nu,a,{time}\n{rows}")) == [
        (2, "placeholder time, such as 0 or 1900")
    ]


@pytest.mark.parametrize(
    ("first", "second", "pattern", "day"),
    [
        (2020, 2021, "%Y", "2021-01-01"),
        (202012, 202111, "%Y%m", "2021-11-01"),
        (210715, 211101, "%y%m%d", "2021-11-01"),
        (15072021, 1112021, "%d%m%Y", "2021-11-01"),
    ],
)
def test_the_digits_of_a_date_are_not_seconds(tmp_path, first, second, pattern, day):
    text = f"user,item,date\nu,a,{first}\nu,b,{second}\n"
    with refused(f'such as "{pattern}"'):
        read(tmp_path, text)
    assert rows_of(read(tmp_path, text, date_format=pattern))[1][2][:10] == day


@pytest.mark.parametrize(
    "time", ["15-JUL-21 01.00.00.000000 PM", "15.07.2021 13.00", "2021/7/15 1 PM"]
)
def test_other_clocks(tmp_path, time):
    assert rows_of(read(tmp_path, f"user,item,time\nu,a,{time}\n"))[0][2] == "2021-07-15 13:00:00"


def test_days_and_months_that_a_spreadsheet_swapped_are_refused(tmp_path):
    dates = [datetime(2021, 3, 4), datetime(2021, 12, 4), "13/04/2021"]
    pd.DataFrame({"user": "u", "item": "a", "date": dates}).to_excel(tmp_path / "a.xlsx")
    with refused("swapped day and month"):
        read_source(tmp_path / "a.xlsx")


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("read_time,viewed_at", "35,2021-01-01"),
        ("time,event_ts", "35,2021-01-01"),
        ("fraud_score,played_at", "80,2021-01-01"),
        ("note,downloaded_at", "leave at the door,2021-01-01"),
        ("label,day", "EMI,2021-01-01"),
    ],
)
def test_lookalike_columns_are_left_unused(tmp_path, header, cells):
    row = rows_of(read(tmp_path, f"user,item,{header}\nu,a,{cells}\n"))[0]
    assert row[2:4] == ("2021-01-01 00:00:00", "interaction")


@pytest.mark.parametrize(
    ("header", "good", "bad"),
    [
        ("thumbs_up", "1", "0"),
        ("rating", "Thumbs up", "thumbs_down"),
        ("rating", "like", "dislike"),
        ("review_stars", "4.0 out of 5 stars", "1 star"),
    ],
)
def test_a_dislike_is_not_an_interaction(tmp_path, header, good, bad):
    log = read(tmp_path, f"user,item,{header}\nu,a,{good}\nu,b,{bad}\n").log
    assert list(log.events.like) == [True, False]


def test_the_number_of_an_order_line_is_not_the_item():
    lines = pd.DataFrame({"item_id": range(200), "user_id": "u", "product_id": "mug"})
    with refused('"product_id" may be the item'):
        log_from_frames(lines)
    assert list(log_from_frames(lines, columns={"item_id": "product_id"}).items.item_id) == ["mug"]


def test_a_cell_of_several_ids_is_not_one_id(tmp_path):
    baskets = pd.DataFrame({"user": ["u", "v"], "item": [["a", "b"], ["a", "c"]]})
    saved = {"a.parquet": baskets.to_parquet(), "a.json": baskets.to_json(orient="records")}
    for name, content in saved.items():
        log = read(tmp_path, content, name).log
        pairs = log.frame(log.events)
        assert [*pairs.user_id + pairs.item_id] == ["ua", "ub", "va", "vc"]
    with refused("several"):
        read(tmp_path, baskets.to_csv())
    with refused('Columns found: "item.0"'):
        read(tmp_path, baskets.to_json(), "a.json")


def test_an_inch_mark_does_not_close_an_earlier_quote(tmp_path):
    text = 'user\titem\treview\nu\ta\t"So so\nv\tb\tIt is 12"\n'
    with refused("line 2 opens a quote"):
        read(tmp_path, text)
    assert read(tmp_path, text, quote="").balance.kept == 2


def test_joined_files_with_other_column_orders_are_refused(tmp_path):
    with refused("row 3 is another header"):
        read(tmp_path, "user,item\nu,a\nitem,user\nb,v\n")


def test_drops_that_a_spreadsheet_or_a_new_export_changed_are_pointed_out(tmp_path):
    write(tmp_path, "user,item,event_type\nu,007,view\n", "day-1.csv")
    write(tmp_path, "user,item\nu,7\n", "day-2.csv")
    ingested = read_source(tmp_path, exclude_items=["post"], event_types={"ignore": ["veiw"]})
    notes = " ".join(ingested.notes)
    assert "day-1.csv and day-2.csv differ in their columns: eventtype." in notes
    assert '"007", also occur without their zeros' in notes
    assert "No event has post," in notes and "No event has the type veiw," in notes


@pytest.mark.parametrize(
    "rows", ['a,"{Drama,""Sci Fi""}"', "a,['Drama' 'Sci Fi']", "a,Sci Fi\na,Drama"]
)
def test_genres_as_databases_and_numpy_export_them(tmp_path, rows):
    items = write(tmp_path, f"item_id,genre\n{rows}\n", "items.csv")
    assert (
        read(tmp_path, "user,item\nu,a\n", items=str(items)).log.items.genres[0] == "Drama|Sci Fi"
    )


def test_a_catalogues_day_numbers_leave_the_events_seconds_alone(tmp_path):
    items = write(tmp_path, "item_id,release_date\na,43568\n", "items.csv")
    ingested = read(
        tmp_path, "user,item,time\nu,a,1600000000\n", items=str(items), date_format="excel"
    )
    assert rows_of(ingested)[0][2] == "2020-09-13 12:26:40"
    assert ingested.log.items.release[0] == pd.Timestamp("2019-04-13")


def test_a_missing_age_does_not_make_the_ages_text(tmp_path):
    users = write(tmp_path, "user;age;spend;region\nu;25;12,5;NA\nv;NA;3;EU\n", "users.csv")
    found = read(tmp_path, "user,item\nu,a\n", users=str(users)).log.users
    assert list(found.iloc[0]) == ["u", 25, 12.5, "NA"]
    assert found.age.isna()[1]


def test_a_row_with_two_known_names_is_not_the_header(tmp_path):
    items = write(tmp_path, "ref,name,sort\n1,Dune,Novel\n2,Product,Title\n", "items.csv")
    with refused('"ref".*items_columns.item_id'):
        read(tmp_path, "user,item\nu,1\n", items=str(items))


def with_column(header, cells):
    rows = (f'u,i{n},2021-03-04,ios,"{cells[n % len(cells)]}"\n' for n in range(12))
    return f"user,item,date,device,{header}\n{''.join(rows)}"


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("outcome", ["won", "lost"]),
        ("sentiment", ["pos", "neg", "neutral"]),
        ("grade", ["A", "F"]),
        ("clicked_at", ["2021-03-09 10:00", "", ""]),
        ("refund_date", ["2021-03-09", "", ""]),
        ("refund_amount", [0, 0, 19.9]),
        ("qty_refunded", [0, 0, 1]),
        ("returned_quantity", [0, 0, 2]),
        ("payment_status", ["paid", "refunded"]),
        ("line_type", ["SALE", "RETURN"]),
        ("amount", ["$12.50", "$30.00", "($12.50)"]),
    ],
)
def test_rows_that_may_be_no_likes_are_asked_about(tmp_path, header, cells):
    with refused(f'"{header}" may .*source.columns'):
        read(tmp_path, with_column(header, cells))


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("payment_status", ["paid", "pending"]),
        ("aisle", ["Stain Remover", "Tea"]),
        ("refund_amount", [0]),
        ("cancelled_at", [""]),
        ("discount_amount", [0, 0, -2.5]),
        ("purchase_channel", ["web", ""]),
    ],
)
def test_ordinary_columns_of_a_shop_are_not(tmp_path, header, cells):
    assert read(tmp_path, with_column(header, cells)).log.events.like.sum() == 12


@pytest.mark.parametrize("header", ["Quantity Ordered", "qty_sold", "Anzahl"])
def test_a_return_is_found_under_a_longer_name(tmp_path, header):
    assert read(tmp_path, with_column(header, [1, 20, -1])).balance.kept == 8


def test_an_extra_column_is_read_as_it_would_be_otherwise(tmp_path):
    def log(header, cells):
        return read(tmp_path, with_column(header, cells), extra_columns={"events": [header]}).log

    assert log("click", [0, 0, 1]).events.like.sum() == 4
    assert len(set(log("time", ["10:00", "11:30"]).events.time)) == 2
    with refused('"status" may hold types'):
        log("status", ["paid", "refunded"])
