import numpy as np
import pandas as pd
import pytest

from recsys import log_from_frames, read_source
from recsys.errors import InputError
from recsys.study import load_study
from tests.conftest import REPOSITORY

LINES = """InvoiceNo,StockCode,Description,Quantity,InvoiceDate,UnitPrice,CustomerID
1,a,Mug,2,2021-07-01 10:00,1.50,7
1,a,Mug,3,2021-07-01 10:00,1.50,7
1,a,Mug,3,2021-07-01 10:00,1.50,7
1,b,Bag,1,2021-07-01 10:00,,7
1,POST,Postage,1,2021-07-01 10:00,18,7
C2,a,Mug,-1,2021-07-02 10:00,-1.50,7
3,b,Bag,1,2021-07-03 10:00,-4,8
4,b,Bag,1,2021-07-04 10:00,ask,8
5,b,Bag,4,2021-07-05 10:00,£2,8
"""


def typed(*types, **options):
    rows = [("u", f"i{at}", name, at) for at, name in enumerate(types)]
    events = pd.DataFrame(rows, columns=["user_id", "item_id", "event_type", "day"])
    time = pd.to_datetime(events.pop("day"), unit="D", origin="2021-07-01")
    return log_from_frames(events.assign(timestamp=time), **options)


def test_the_shops_study_multiplies_columns_and_accounts_for_every_line(tmp_path):
    (tmp_path / "lines.csv").write_text(LINES, "utf-8")
    source = load_study(REPOSITORY / "data/shop.yaml").source
    options = {"events": str(tmp_path / "lines.csv"), "max_rejected": 0.5, "duplicates": "drop"}
    read = read_source(source.model_copy(update=options))
    assert list(read.log.frame(read.log.events).value) == [3, 4.5, 0, 8]
    assert list(read.log.events.net().value) == pytest.approx([3, 3, 0, 8])
    assert (read.balance.duplicates, read.balance.returns) == (1, 2)
    assert dict(zip(read.rejected.row, read.rejected.reason, strict=True)) == {
        6: "excluded item",
        9: "unreadable value",
    }
    assert any("1 rows have an empty value" in note for note in read.notes)


def test_a_study_that_sets_nothing_is_told_what_it_could(tmp_path):
    (tmp_path / "lines.csv").write_text(LINES, "utf-8")
    plain = read_source(tmp_path / "lines.csv", columns={"item_id": "StockCode"}).log
    assert not plain.events.has("value")
    assert any("source.value: [Quantity, UnitPrice]" in note for note in plain.notes)
    assert any("target and source.weights" in note for note in typed("view", "buy").notes)
    quiet = [*typed("view", "wishlist").notes, *typed("view", "buy", weights={"buy": 2}).notes]
    assert not any("could set" in note for note in quiet)


def test_events_keep_their_type_and_take_its_value_and_weight():
    options = {"value": {"Purchase": 10, "click": 1}, "weights": {"add_to_cart": 3}}
    log = typed("click", "PURCHASE", "AddToCart", "purchase", "", **options)
    assert log.event_types == ["addtocart", "click", "purchase"]
    assert list(log.events.type) == [1, 2, 0, 2, -1]
    np.testing.assert_array_equal(log.events.value, [1, 10, 0, 10, 0])
    np.testing.assert_allclose(3 * log.events.weight, [1, 1, 3, 1, 1])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": {"purchse": 2}}, 'source.weights: .* "purchse". Did you mean "purchase"'),
        ({"weights": {"view": 0}}, "weights"),
        ({"value": {"view": -1}}, "value"),
        ({"value": "price"}, 'no column "price", which source.value names'),
        ({"value": "rating"}, "the log has no scores"),
        ({"value": {"view": 1}, "columns": {"kind": "none"}}, "the log has none"),
        ({"extra_columns": {"events": ["device"]}}, "which source.extra_columns names"),
        ({"extra_columns": {"items": ["brand"]}}, "needs a catalogue"),
    ],
)
def test_an_option_that_does_not_fit_the_log_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        typed("view", "purchase", **options)


def priced(*prices, **options):
    events = pd.DataFrame({"user_id": "u", "item_id": range(len(prices)), "price": prices})
    return log_from_frames(events, value="price", **options).events.value.tolist()


@pytest.mark.parametrize(
    "prices",
    [
        ["$1,200.00", "$2.50", "($3.00)", "$ (3.00)"],
        ["1.200,- €", "2,50 €", "3,00- €"],
        ["EUR 1200", "2,50 EUR", "–3 EUR"],
        ["1 200,00 zł", "2,50 zł"],
        ["R$ 1.200,00", "R$ 2,50", "-R$ 3,00"],
        ["Rs. 1,200/-", "Rs.2.50", "rs -3"],
        ["Rp1.200,00", "Rp 2,50"],
        ["1 200 руб.", "2,50 руб"],
        ["1200 euros", "2.50 Euros"],
        ["USD1200", "2.50 usd"],
        ["Fr. 1'200.–", "Fr. 2.50"],
    ],
)
def test_amounts_as_accounts_write_them(prices):
    assert priced(*prices, max_rejected=0) == [1200, 2.5]


def test_amounts_in_doubt_are_asked_about():
    assert priced("₹1,23,456.00") == [123456]
    with pytest.raises(InputError, match=r"the point in 1\.200 .*source\.decimal"):
        priced("1.200 €", "950 €")
    assert priced("1.200 €", "950 €", decimal=",") == [1200, 950]
    with pytest.raises(InputError, match="in € and in £"):
        priced("€2", "£2")


def test_a_tax_is_not_advised_as_the_value():
    events = pd.DataFrame({"user": ["u"], "item": "a", "tax_amount": 1, "total": 6})
    assert any("source.value: [total]" in note for note in log_from_frames(events).notes)


def test_the_value_and_the_type_can_be_checked():
    checks = [
        {"expect": "column_max_to_be_between", "column": "value", "max_value": 5},
        {"expect": "column_values_to_be_in_set", "column": "type", "value_set": ["view"]},
    ]
    with pytest.raises(InputError, match=r"found 10\..*found 1 unexpected, such as buy"):
        typed("view", "buy", value={"buy": 10}, expectations=checks)


def test_one_column_can_serve_several_options_and_stay_out_of_the_roles(tmp_path):
    (path := tmp_path / "sides.csv").write_text("user,item,side\nu,a,1\nu,b,3\nu,c,9\n", "utf-8")
    options = {"value": ["side", "side"], "extra_columns": {"events": ["side"]}}
    read = read_source(path, where=["side > 1", "side < 5", "side > 1"], **options)
    frame = read.log.frame(read.log.events)
    assert (list(frame.value), list(frame.side)) == ([3 * 3], ["3"])
    assert read.columns == {"user_id": "user", "item_id": "item"}


def test_a_filter_on_a_header_that_looks_like_an_option_is_a_filter():
    with pytest.raises(InputError, match=r'no column "source\.medium", which source\.where names'):
        typed("view", where="source.medium == cpc")
