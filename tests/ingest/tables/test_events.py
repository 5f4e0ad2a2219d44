import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pydantic import ValidationError

from recsys.ingest.columns.cells import read_numbers
from recsys.ingest.source import Source
from recsys.library.logs import log_from_frames, read_source
from tests.ingest.files import read, refused, rejects_of, write

SHOP = """InvoiceNo,StockCode,Quantity,InvoiceDate,CustomerID,Country
1,mug,6,2011-01-01 10:00,17850.0,France
1,POST,1,2011-01-01 10:00,17850.0,France
C2,mug,-6,2011-01-02 10:00,17850.0,France
3,pen,1,2011-01-03 10:00,,Spain
4,pen,2,2011-01-04 10:00,12583.0,Spain
"""
TYPED = "user,item,time,event_type\nu,a,1,Click\nu,a,1,purchase\nu,b,2,wishlist\nu,c,3,refund\n"


def kinds(ingested):
    frame = ingested.log.frame(ingested.log.events)
    return list(zip(frame.item_id, frame.kind, frame.like, strict=True))


def test_ids_are_text(tmp_path):
    ids = ["007", "7", "9007199254740992", "9007199254740993", "NA"]
    log = read(tmp_path, "user,item\n" + "".join(f"u,{item}\n" for item in ids)).log
    assert list(log.items.item_id) == ids
    assert not log.timed


@pytest.mark.parametrize("kind", ["int8", "int64", "uint64", "float64", "Int64", "category"])
def test_a_number_and_its_text_are_one_id(tmp_path, kind):
    frame = pd.DataFrame({"user_id": 1, "item_id": [7, 10, 7, 7, 7]}).astype(kind)
    write(tmp_path, frame.to_parquet(), "events-1.parquet")
    write(tmp_path, "item_id,user_id\n7,2\n", "events-2.csv")
    log = read_source(tmp_path).log
    assert list(log.items.item_id) == ["10", "7"]
    assert list(zip(log.events.user, log.events.item, strict=True)) == [(0, 0), (0, 1), (1, 1)]


def test_ids_that_lost_digits_are_never_merged(tmp_path):
    with refused("Item id rounded"):
        read(tmp_path, "user,item\nu,9.78014E+12\nv,9.78014E+12\n")
    with refused("Item id rounded"):
        log_from_frames(pd.DataFrame({"user": "u", "item": [9007199254740993.0]}))


def test_a_shop_log_sets_guests_and_returns_aside(tmp_path):
    ingested = read(tmp_path, SHOP)
    assert list(ingested.log.users.user_id) == ["12583", "17850"]
    assert rejects_of(ingested) == [(5, "guest (no user id)")]
    assert ingested.balance.returns == 1
    assert read(tmp_path, SHOP, columns={"quantity": "none"}).balance.kept == 4


@pytest.mark.parametrize(
    ("condition", "rows"),
    [
        ("Quantity > 0", [4]),
        ("InvoiceNo not starts with C", [4]),
        ("country = 'Spain'", [2, 3, 4]),
        ("StockCode not in [POST, pen]", [3, 5, 6]),
        ("InvoiceDate < 2011-01-02", [4, 5, 6]),
    ],
)
def test_a_filter_drops_rows(tmp_path, condition, rows):
    rejected = read(tmp_path, SHOP, where=condition).rejected
    assert list(rejected.row[rejected.reason == f"not {condition}"]) == rows


def test_a_wrong_filter_is_explained(tmp_path):
    with refused('no column "Amount", which source.where names'):
        read(tmp_path, SHOP, where="Amount > 0")
    with pytest.raises(ValidationError, match="not one condition"):
        Source(events="a.csv", where="Quantity > 0 and Price > 0")


@pytest.mark.parametrize(
    "condition",
    [
        "country != FR and country in DE",
        "country != 'FR' AND country NOT IN 'DE'",
        "country not in FR, BE or item starts with C",
        "country != FR && country != DE",
        "country != FR & Quantity > 0",
    ],
)
def test_two_conditions_in_one_are_refused(condition):
    with pytest.raises(ValidationError, match="not one condition"):
        Source(events="a.csv", where=condition)


VISITS = """user_id,item_id,Dwell in seconds,a=b,shop
u,a,10,1,Trinidad and Tobago
u,b,40,2,L'Oreal
u,c,50,3,Rock and Made in Italy
"""


@pytest.mark.parametrize(
    ("condition", "kept"),
    [
        ('"Dwell in seconds" > 30', "bc"),
        ("`Dwell in seconds` not in 10, 40", "c"),
        ("'a=b'>=3", "c"),
        ("shop != Trinidad and Tobago", "bc"),
        ("shop in L'Oreal, 'Rock and Made in Italy'", "bc"),
        ('shop != "Here and there"', "abc"),
    ],
)
def test_quotes_make_a_name_or_a_value_of_anything(tmp_path, condition, kept):
    ingested = read(tmp_path, VISITS, where=condition, columns={"rating": "none"})
    assert "".join(sorted(ingested.log.frame(ingested.log.events).item_id)) == kept


def test_a_filter_that_finds_no_row_is_never_silent(tmp_path):
    for condition in ("Country != France or Spain", "Country != France, Spain"):
        with refused('no row has "France.* Spain".*List each condition'):
            read(tmp_path, SHOP, where=condition)
    assert any('"Frnace"' in one for one in read(tmp_path, SHOP, where="Country != Frnace").notes)


def test_excluded_items_leave_the_log_and_the_catalogue(tmp_path):
    items = write(tmp_path, "StockCode,title\nPOST,Postage\nmug,Mug\n", "items.csv")
    log = read(tmp_path, SHOP, items=str(items), exclude_items=["POST"]).log
    assert list(log.items.item_id) == ["mug", "pen"]


def test_unknown_event_types_are_asked_about(tmp_path):
    with refused(r'"refund" \(1\).*source.event_types'):
        read(tmp_path, TYPED)
    assert kinds(read(tmp_path, TYPED, event_types={"ignore": ["refund"]})) == [
        ("a", "interaction", True),
        ("a", "interaction", True),
        ("b", "bookmark", False),
    ]
    only = read(tmp_path, TYPED, event_types={"bookmark": ["click"], "ignore": ["*"]})
    assert kinds(only) == [("a", "bookmark", False)]


def test_a_column_called_type_counts_only_if_it_holds_event_types(tmp_path):
    assert kinds(read(tmp_path, "user,item,type\nu,a,wish\n")) == [("a", "bookmark", False)]
    assert kinds(read(tmp_path, "user,item,type\nu,a,film\n")) == [("a", "interaction", True)]


def test_text_makes_a_critic_and_an_empty_score_is_what_the_study_says(tmp_path):
    text = "user,item,rating,review\nu,a,9,Fine\nu,b,2,\nu,c,,\nu,d,7,\n"
    assert rejects_of(read(tmp_path, text)) == [(4, "no score")]
    assert kinds(read(tmp_path, text, no_score="bookmark"))[:3] == [
        ("a", "critic", True),
        ("b", "review", False),
        ("c", "bookmark", False),
    ]


def test_an_event_value_is_a_score_only_with_a_threshold(tmp_path):
    text = "USER_ID,ITEM_ID,EVENT_TYPE,EVENT_VALUE\nu,a,watch,3\nu,b,watch,140\n"
    assert [like for *_, like in kinds(read(tmp_path, text))] == [True, True]
    assert [like for *_, like in kinds(read(tmp_path, text, like_above=30))] == [False, True]


def test_an_undated_event_counts_from_its_first_collection(tmp_path):
    text = "user,item,timestamp,collected_at\nu,a,,9\nu,a,,5\nu,b,2,9\n"
    events = read(tmp_path, text).log.events
    assert list(events.time) == [2 * 10**9, 5 * 10**9]
    assert list(events.undated) == [False, True]


def test_an_unrecognised_score_column_is_pointed_out(tmp_path):
    notes = read(tmp_path, "user,item,time,verdict\nu,a,1,2\n").log.notes
    assert 'timestamp from "time"; left unused verdict' in notes[1]
    assert "The log has no scores, so every interaction is a like" in " ".join(notes)


def test_decimal_marks():
    def numbers(*cells, mark=None):
        return list(read_numbers(pa.array(cells), "log", mark))

    assert numbers("1.234,5", "1,234", "x", "−2") == [1234.5, 1.234, np.inf, -2]
    assert numbers("1,234.5", "1,234", "4,5", "3.5") == [1234.5, 1234, 4.5, 3.5]
    assert numbers("1,234", mark=",") == [1.234]
    with refused("source.decimal"):
        numbers("1,234", "12")
