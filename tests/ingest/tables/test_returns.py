"""Returns, rows for each unit sold, and currencies, as shops export them."""

import re
from pathlib import Path

import pandas as pd
import pytest
import yaml

import recsys
from tests.ingest.files import read, refused, write

EXPORTS = Path(__file__).parents[1] / "misread/exports"
SPLIT = {"pivots": "2024-03-11", "window": "7d"}
HEADER = "user,item,date,quantity,price\n"


def lines(*rows):
    """Write one user's lines for one item, each as its day, quantity and price."""
    return HEADER + "".join(f"u,a,2024-03-{day:02},{units},{price}\n" for day, units, price in rows)


def kept(ingested):
    return pytest.approx(ingested.log.events.net().value.tolist())


def advised(name, **options):
    """Read an export with each option that its question prints."""
    with pytest.raises(recsys.InputError) as asked:
        recsys.read_log(EXPORTS / name, **options)
    for path, value in re.findall(r"set source\.([\w.]+): (\[.*?\]|\w+)", str(asked.value)):
        *section, key = path.split(".")
        option = {key: yaml.safe_load(value)}
        more = {section[0]: option} if section else option
        yield recsys.read_source(EXPORTS / name, **options | more).log


def test_cancelled_orders_are_no_revenue():
    log = recsys.read_log(EXPORTS / "returns.csv", value=["quantity", "price"])
    context = next(recsys.contexts(log, SPLIT))
    truth, past = context.truth_table(), context.past.frame(context.past.events)
    assert dict(zip(truth.user_id, truth.gain, strict=True)) == {"cat": 30, "dan": 50, "bob": 50}
    assert set(context.past.items.item_id) == {"mug", "lamp", "tv"}
    assert "lamp" in set(past.item_id[past.user_id == "ann"])
    assert log.notes[0] == "17 rows in = 11 kept + 0 duplicates + 0 rejected + 6 returns."
    notes = recsys.evaluate(log, "popular", split=SPLIT).notes
    assert any(note.startswith("38.5% of the value in the test windows was") for note in notes)


@pytest.mark.parametrize(
    ("rows", "left"),
    [
        ([(1, 4, 10), (2, 2, 8), (3, -3, 9)], [30]),
        ([(1, 2, 10), (1, -1, -10)], [10]),
        ([(1, 1, 10), (1, -1, -10), (2, 1, 7)], [7]),
        ([(1, 1, 10), (2, 1, 20), (3, 1, -25)], [5]),
        ([(1, 4, 10), (2, 1, -20), (3, -1, 0)], [10]),
        ([(1, 3, 0.1), (2, 1, -0.3), (3, 1, 7)], [7]),
        ([(1, -1, 10), (2, 1, 10)], [10]),
        ([(1, 1, 10), (2, -5, 10), (3, 1, 7)], [7]),
        ([(1, 2, 10), (2, "(1)", "")], [10]),
    ],
)
def test_a_return_takes_back_the_latest_purchases_by_quantity_or_else_by_value(
    tmp_path, rows, left
):
    assert kept(read(tmp_path, lines(*rows), value=["quantity", "price"])) == left


def test_lines_that_are_one_event_add_their_quantities(tmp_path):
    assert len(read(tmp_path, lines((1, 1, 5), (1, 2, 5), (2, -2, 5))).log.events.net()) == 1
    assert len(read(tmp_path, lines((1, 1, 5), (1, 2, 5), (2, -3, 5))).log.events.net()) == 0


def test_a_return_of_any_type_takes_a_purchase_and_never_a_view_or_a_cart(tmp_path):
    types = {"purchase": 9, "view": 9, "add_to_cart": 9, "remove_from_cart": -9, "refund": -3}
    rows = [f"u,a,2024-03-0{at + 1},{name},{types[name]}\n" for at, name in enumerate(types)]
    found = read(tmp_path, "user,item,date,event_type,price\n" + "".join(rows), value="price")
    assert kept(found) == [6, 9, 9]


def test_a_return_that_matches_nothing_is_only_counted(tmp_path):
    others = "v,a,2024-03-02,-1,5\nu,b,2024-03-02,-1,5\n"
    found = read(tmp_path, lines((1, 1, 5)) + others, value="price")
    assert (kept(found), len(found.log.users), len(found.log.items)) == ([5], 1, 1)
    assert any("0 of the 2 returns take back" in note for note in found.notes)


def test_a_filter_that_hides_every_return_is_pointed_out(tmp_path):
    found = read(tmp_path, lines((1, 1, 5), (2, -1, 5)), value="price", where="quantity > 0")
    assert kept(found) == [5]
    assert any("All 1 returns are left out" in note for note in found.notes)


def test_the_test_file_of_a_given_split_takes_nothing_from_training():
    train = pd.DataFrame({"user": "u", "item": [*"abb"], "qty": [1, 1, -1]})
    test = pd.DataFrame({"user": "u", "item": [*"abcc"], "qty": [-1, 1, 1, -1]})
    log = recsys.log_from_frames(train, held_out=test)
    events = log.events.net()
    assert (list(log.frame(events).item_id), list(events.held_out)) == (["a", "b"], [False, True])


def test_scored_lists_are_judged_on_what_was_kept(tmp_path):
    truth = write(
        tmp_path, lines((1, 4, 10), (2, -1, 10)) + "u,b,2024-03-01,1,9\nu,b,2024-03-02,-1,9\n"
    )
    lists = pd.DataFrame({"user_id": ["u"], "items": [["a"]]})
    metrics = recsys.score(lists, truth, k=1, source={"value": ["quantity", "price"]}).metrics
    assert (metrics["value"], metrics["recall"]) == (30, 1)


def test_rows_for_each_unit_are_asked_about():
    found = [
        recsys.evaluate(log, "popular", split=SPLIT, layouts={"top": 1}).per_request
        for log in advised("units.csv", value="price")
    ]
    assert [one.query("model == 'popular'").value.sum() for one in found] == [15, 5]


def test_overlapping_drops_count_once(tmp_path):
    for name in ("1.csv", "2.csv"):
        write(tmp_path / "once", lines((1, 2, 5), (2, -1, 5)), name)
        write(tmp_path / "units", lines(*[(1, 1, 5)] * 3, *[(2, -1, 5)] * 2), name)
    assert kept(recsys.read_source(tmp_path / "once", value=["quantity", "price"])) == [5]
    added = recsys.read_source(tmp_path / "units", value="price", duplicates="add")
    assert (list(added.log.events.value), kept(added)) == ([15], [5])


def test_only_equal_rows_that_hold_over_one_percent_of_the_value_are_asked_about(tmp_path):
    assert kept(read(tmp_path, lines((1, 1, 1), (1, 1, 1), (2, 1, 98)), value="price")) == [1, 98]
    for rows in ([(1, 1, 1), (1, 1, 1), (2, 1, 97)], [(1, 1, 9), (2, 1, -1), (2, 1, -1)]):
        with refused("source.duplicates: add"):
            read(tmp_path, lines(*rows), value="price")


def test_currencies_are_asked_about():
    found = advised("currency.csv", value="price", where=["price > 15"])
    assert [log.events.value.sum() for log in found] == [20, 1820]
    assert len(recsys.read_log(EXPORTS / "currency.csv").events) == 3


def test_one_currency_may_be_spelt_in_either_case_or_left_out(tmp_path):
    rows = "user,item,price,Currency Code\nu,a,1,usd\nu,b,2,USD\nu,c,3,\nu,d,0,JPY\n"
    assert kept(read(tmp_path, rows, value="price")) == [1, 2, 3, 0]


def test_a_currency_may_be_a_word():
    assert recsys.read_log(EXPORTS / "money_words.csv", value="price").events.value.sum() == 749


@pytest.mark.parametrize("sale", ["basket_purchase", "OrderDetail", "click_and_collect"])
def test_a_purchase_comes_back_even_if_its_type_has_a_word_of_browsing(tmp_path, sale):
    rows = f"u,a,2024-03-01,{sale},2,5\nu,a,2024-03-02,cart,1,5\nu,a,2024-03-03,refund,-1,5\n"
    options = {"value": ["qty", "price"], "event_types": {"interaction": [sale]}}
    assert kept(read(tmp_path, "user,item,date,event_type,qty,price\n" + rows, **options)) == [5, 5]
