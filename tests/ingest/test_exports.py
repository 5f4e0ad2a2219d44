"""Exports of shops and trackers are read rightly, or the run prints what reads them rightly."""

import json
import re
import shlex
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import recsys
from flows.commands.flags import apply_settings
from recsys.config.yaml_text import parse_yaml
from recsys.errors import InputError
from recsys.library.logs import read_source
from recsys.study import build_study
from recsys.text import printable
from tests.conftest import REPOSITORY
from tests.ingest.files import read, refused, write

EXPORTS = Path(__file__).parent / "exports"
SHOPIFY = {
    "columns": {"user_id": "Email"},
    "where": ["Financial Status == paid"],
    "value": ["Lineitem price"],
}
TEST_WEEK = {"pivots": ["2024-03-11"], "window": "7d"}
HOSTILE = 'it\'s "$(x)" `y`; -- #: é\u202e\\'


def pasted(path, naming, **options):
    """Read with the flag that the question prints, which must say what its lines of YAML say."""
    with pytest.raises(InputError, match=re.escape(naming)) as asked:
        read_source(path, **options)
    _, flag, _, *study, _ = printable(str(asked.value)).split("\n")
    (name, setting), alone, merged = (
        shlex.split(flag),
        {},
        {"source": json.loads(json.dumps(options))},
    )
    for one in (alone, merged):
        apply_settings(one, [setting])
    assert (name, alone) == ("--set", parse_yaml("\n".join(study), "study"))
    return merged["source"]


def answered(path, naming, **options):
    return read_source(path, **pasted(path, naming, **options)).log


def sizes(log):
    return len(log.events), len(log.users), len(log.items)


def pairs(log):
    frame = log.frame(log.events)
    return sorted(frame.user_id + " " + frame.item_id)


def table(name, **options):
    return pd.read_csv(EXPORTS / name, dtype=object, **options)


STUDIES = re.findall(
    r"(?s)```yaml\n(.*?)```", (REPOSITORY / "docs/how-to/exports.md").read_text("utf-8")
)
SIZES = {
    "first_line.csv": (12, 4, 3),
    "two_tables": (20, 3, 5),
    "guest_zero.csv": (20, 20, 9),
    "order_as_session.csv": (20, 5, 2),
    "nested.jsonl": (12, 4, 3),
    "anonymous.csv": (40, 10, 7),
    "steps.csv": (15, 5, 3),
    "id_arrays.parquet": (7, 3, 4),
    "cell_list.tsv": (36, 4, 9),
    "history_column.inter": (80, 20, 8),
}


@pytest.mark.parametrize(("text", "name"), [*zip(STUDIES, SIZES, strict=True)], ids=[*SIZES])
def test_each_study_of_the_manual(text, name):
    source = build_study(parse_yaml(text, name), EXPORTS, name).source
    log = read_source(source).log
    assert (Path(source.events).name, sizes(log)) == (name, SIZES[name])
    assert log.events.like.sum() == (12 if name == "cell_list.tsv" else len(log.events))


@pytest.mark.parametrize(
    ("name", "events"),
    [
        ("nested.jsonl", 12),
        ("records.log", 8),
        ("short_seconds.csv", 3),
        ("false_question.csv", 20),
        ("line_items.csv", 20),
    ],
)
def test_these_need_no_option(name, events):
    ingested = read_source(EXPORTS / name)
    assert (ingested.balance.rows_in, len(ingested.log.events)) == (events, events)


@pytest.mark.parametrize("form", [None, "%m/%d/%Y %I:%M:%S %p"])
def test_seconds_and_minutes_of_one_digit(tmp_path, form):
    log = read(tmp_path, "user,item,time\na,x,9/28/2023 4:5:1 PM\n", date_format=form).log
    assert log.events.time[0] == pd.Timestamp("2023-09-28 16:05:01").value


def test_the_number_of_a_line_is_not_the_item(tmp_path):
    text = table("false_question.csv").rename(columns={"Item #": "Item No"}).to_csv(index=False)
    assert read(tmp_path, text).columns["item_id"] == "SKU"
    with refused('either "Parent SKU" or "Variant SKU"'):
        read(tmp_path, "user,Parent SKU,Variant SKU\nu,a,a1\n")


@pytest.mark.parametrize("blank", ["", "(not set)", "0"])
def test_an_order_id_on_purchases_is_not_the_session(tmp_path, blank):
    path = write(tmp_path, table("order_as_session.csv").fillna(blank).to_csv(index=False))
    log, without = (recsys.read_log(path, columns=one) for one in ({}, {"session_id": "none"}))
    assert pairs(log) == pairs(without)
    assert [*log.events.session] == [*without.events.session]
    assert "session_id" in read_source(path, where="event == transaction").columns


def test_a_visit_is_the_session_before_an_order(tmp_path):
    frame = table("order_as_session.csv").assign(ga_session_id=lambda rows: rows.visitorid + "1")
    assert read(tmp_path, frame.to_csv(index=False)).columns["session_id"] == "ga_session_id"


def test_a_status_on_the_first_line():
    log = answered(EXPORTS / "first_line.csv", "Financial Status", **SHOPIFY)
    assert (len(log.events), log.events.value.sum()) == (12, 120)


@pytest.mark.parametrize("blank", ["", "NULL"])
@pytest.mark.parametrize("once", [["Email"], ["Created at"], ["Name", "Email", "Created at"]])
def test_a_customer_or_a_time_on_the_first_line(tmp_path, once, blank):
    frame = table("first_line.csv")
    frame.loc[frame.Name == "#103", "Email"] = None  # A guest must not become the customer before.
    frame.loc[frame.Name.duplicated(), once] = None
    path = write(tmp_path, frame.to_csv(index=False, na_rep=blank))
    log = answered(path, "only on one line", **SHOPIFY)
    assert (*sizes(log), log.events.value.sum()) == (9, 3, 3, 90)


def test_a_status_on_the_last_line(tmp_path):
    text = table("first_line.csv")[::-1].rename(columns={"Name": "Order"}).to_csv(index=False)
    assert len(answered(write(tmp_path, text), "Financial Status", **SHOPIFY).events) == 12


def test_first_lines_are_seen_in_a_large_parquet_file(tmp_path):
    line = pd.RangeIndex(60_000)
    frame = pd.DataFrame({"ref": line // 3, "user": line // 3 + 1, "item": line % 7 * 11})
    frame.assign(user=frame.user.where(line % 3 == 0)).to_parquet(tmp_path / "a.parquet")
    assert sizes(answered(tmp_path / "a.parquet", '"user"')) == (60_000, 20_000, 7)


def test_impressions_with_their_clicks():
    log = answered(EXPORTS / "cell_list.tsv", "Impressions", columns={"item_id": "Impressions"})
    assert (len(log.events), log.events.like.sum()) == (36, 12)


@pytest.mark.parametrize("form", ["{}|{}", "{}; {}", "{},{}", '["{}","{}"]', "['{}', '{}']"])
def test_lists_in_a_cell_with_their_quantities(tmp_path, form):
    lists = {"item": [("a", "b c"), ("b c", "007")], "paid": [(1, 2), (30, 40)]}
    frame = pd.DataFrame({name: [form.format(*one) for one in lists[name]] for name in lists})
    path = write(tmp_path, frame.assign(user=["u", "v"]).to_csv(index=False))
    log = answered(path, '"item"', value=["paid"])
    assert (pairs(log), log.events.value.sum()) == (["u a", "u b c", "v 007", "v b c"], 73)


@pytest.mark.parametrize("cells", [["a|b", *"cdefg"], ["a1 b1", *"cdefg"], ["a b", "b c", "c d a"]])
def test_few_lists_or_lists_of_words(tmp_path, cells):
    path = write(tmp_path, pd.DataFrame({"item": cells}).rename_axis("user").to_csv())
    assert len(answered(path, '"item"').events) == 7


def test_titles_and_ids_that_are_right_as_they_are(tmp_path):
    titles = 'user,movie\nu,Toy Story\nu,"Matrix, The"\nv,Toy Story 2\nv,Heat\n'
    assert sizes(read(tmp_path, titles).log) == (4, 2, 4)
    assert sizes(read(tmp_path, "user,item\nu,a|XL\nv,b|XL\n", as_is="item").log) == (2, 2, 2)


def test_nested_fields_and_parallel_lists(tmp_path):
    rows = [
        {"user": {"id": "u"}, "cart": {"skus": ["a", "b"], "at": [1700000000, 1700000009]}},
        {"user": {"id": "v"}, "cart": {"skus": [], "at": []}},
    ]
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "a.parquet")
    for path in (tmp_path / "a.parquet", write(tmp_path, json.dumps(rows), "a.json")):
        log = read_source(path, columns={"item_id": "cart.skus"}).log
        assert (pairs(log), log.events.time[1] - log.events.time[0]) == (["u a", "u b"], 9e9)


def test_orders_and_their_lines():
    log = answered(EXPORTS / "two_tables", "orders.csv")
    assert (sizes(log), log.timed) == ((20, 3, 5), True)


@pytest.mark.parametrize(
    "names",
    [
        ("order_products__prior.csv", "order_products__train.csv", "orders.csv"),
        ("order_items_2024-03-01.csv", "order_items_2024-03-02.csv", f"{HOSTILE[:-2]}.csv"),
        ("lines_a.csv", "lines_b.csv", "purchases.csv"),
        ("order_items_1.csv", "order_items_2.csv", "user_orders.csv"),
        ("order_items/part-0.csv", "order_items/part-1.csv", "orders/part-0.csv"),
    ],
)
def test_orders_and_their_lines_under_other_names(tmp_path, names):
    lines, orders = table("two_tables/order_items.csv"), table("two_tables/orders.csv")
    for name, part in zip(
        names, (lines[:9], lines[9:], orders.rename(columns={"order_id": "id"})), strict=True
    ):
        write(tmp_path, part.to_csv(index=False), name)
    assert sizes(answered(tmp_path, Path(names[2]).name)) == (20, 3, 5)


@pytest.mark.parametrize("header", ["position", HOSTILE])
def test_steps_within_a_day(tmp_path, header):
    frame = table("steps.csv").rename(columns={"position": header})
    frame["item_id"] = frame.item_id.map({"a": "z", "b": "y", "c": "x"})
    log = answered(write(tmp_path, frame.to_csv(index=False)), header)
    assert [*log.frame(log.events).item_id] == [*"zyx"] * 5
    [context] = recsys.contexts(log, surface="next_item", split=TEST_WEEK)
    assert len(recsys.recommend("popular", context).metrics()) == 3


def test_a_place_in_a_list_of_impressions_is_no_step(tmp_path):
    text = table("steps.csv").assign(clicked=[1, 0, 0] * 5).to_csv(index=False)
    assert "step" not in read(tmp_path, text).columns


def test_a_history_in_a_column():
    log = answered(EXPORTS / "history_column.inter", "item_id_list")
    frame = log.frame(log.events)
    assert (len(frame), [*frame.item_id[frame.user_id == "4"]]) == (80, [*"4567"])


@pytest.mark.parametrize("cells", [["a1 b1", "b1 c1"], [["a1", "b1"], ["b1", "c1"]]])
def test_a_history_beside_times_is_never_truth(tmp_path, cells):
    frame = pd.DataFrame({"user": "u", "prev_items": cells, "item": ["c1", "a1"]})
    frame.assign(time=["2024-03-01", "2024-03-02"]).to_parquet(tmp_path / "a.parquet")
    events = answered(tmp_path / "a.parquet", "prev_items").events
    assert (len(events), events.undated.sum()) == (5, 3)


@pytest.mark.parametrize("blank", ["", "NULL", "0"])
def test_visitors_who_have_not_logged_in(tmp_path, blank):
    frame = table("anonymous.csv").rename(columns={"user_id": HOSTILE})
    path = write(tmp_path, frame.to_csv(index=False, na_rep=blank))
    assert sizes(answered(path, "anonymous_id", columns={"user_id": HOSTILE})) == (40, 10, 7)


def test_visitors_beside_a_list_of_records(tmp_path):
    rows = [{"user_id": None, "user_pseudo_id": one, "items": [{"item_id": 1}]} for one in "ab"]
    path = write(tmp_path, json.dumps(rows), "a.json")
    assert pairs(answered(path, "user_pseudo_id")) == ["a 1", "b 1"]


def test_a_second_query_keeps_the_first():
    first = "from anonymous where product_id != 'p0'; -- Not for sale."
    assert sizes(answered(EXPORTS / "anonymous.csv", "anonymous_id", reshape=first)) == (34, 10, 6)


@pytest.mark.parametrize("guest", ["0", "-1", "(not set)"])
def test_an_id_that_stands_for_guests(tmp_path, guest):
    frame = table("guest_zero.csv").replace({"Customer ID": {"0": guest}})
    ingested = read(tmp_path, frame.to_csv(index=False))
    assert (len(ingested.log.users), [*ingested.rejected.reason]) == (
        20,
        ["guest (no user id)"] * 20,
    )


def test_a_busy_user_0_is_a_person(tmp_path):
    rows = [f"{user},i{item}" for user, count in enumerate([20, 12]) for item in range(count)]
    assert sizes(read(tmp_path, "\n".join(["user,item", *rows])).log) == (32, 2, 20)


@pytest.mark.parametrize(("name", "recall"), [("by_session", 0.5), ("two_lists", 1)])
def test_lists_by_session(name, recall):
    result = recsys.score(EXPORTS / f"{name}.csv", EXPORTS / f"{name}_truth.csv", k=1)
    assert (result.metrics["recall"], [*result.per_user.session_id]) == (recall, ["s1", "s2"])


def test_sessions_that_are_numbered_by_user_keep_their_users_history():
    lists = pd.DataFrame({"user": [*"uuv"], "visit_id": [1, 2, 1], "item": [*"abc"]})
    truth = lists.assign(item=[*"abb"], rating=[5, 1, 5])
    train = pd.DataFrame({"user": [*"uvv"], "item": [*"cab"], "rating": 5})
    per_user = recsys.score(lists, truth, train, k=1).per_user
    assert per_user[["user_id", "session_id", "recall"]].values.tolist() == [
        ["u", "1", 1],
        ["v", "1", 0],
    ]
    with refused("several sessions, which would be merged"):
        recsys.score(lists, truth.drop(columns="visit_id"))


def test_an_order_id_gives_no_credit_for_listing_the_cart():
    def metrics(**columns):
        log = recsys.read_log(EXPORTS / "order_as_session.csv", columns=columns)
        [context] = recsys.contexts(log, TEST_WEEK, surface="next_item", target=["transaction"])
        return recsys.recommend("again", context, layouts={"top": 1}).metrics()

    assert metrics().equals(metrics(session_id="none"))
    assert not metrics().equals(metrics(session_id="transactionid"))


def test_first_lines_are_seen_in_json(tmp_path):
    line = pd.RangeIndex(15_000)
    frame = pd.DataFrame({"ref": line // 3, "user": line // 3 + 1, "item": line % 7 * 11})
    text = frame.assign(user=frame.user.where(line % 3 == 0)).to_json(orient="records", lines=True)
    assert sizes(answered(write(tmp_path, text, "a.jsonl"), '"user"')) == (15_000, 5_000, 7)


def test_a_currency_on_the_first_line_is_asked_about_only_if_there_are_several(tmp_path):
    frame = table("first_line.csv").drop(columns="Financial Status")
    frame.loc[~frame.Name.duplicated(), "Currency"] = "USD"
    options = SHOPIFY | {"where": []}
    assert len(read(tmp_path, frame.to_csv(index=False), **options).log.events) == 15
    frame.loc[0, "Currency"] = "JPY"
    path = write(tmp_path, frame.to_csv(index=False))
    with refused("Currency == USD"):
        read_source(path, **options)
    assert len(answered(path, "Currency", **options | {"where": ["Currency == USD"]}).events) == 12


def test_minds_own_file_keeps_its_times_and_histories_whole(tmp_path):
    shown = " ".join(f"N{10_000 + at}-{int(at == 3)}" for at in range(20))
    histories = (" ".join(f"N{at}" for at in range(count)) for count in (2, 60))
    lines = [
        f"{at}\tU{at}\t11/13/2019 9:10:58 AM\t{one}\t{shown}" for at, one in enumerate(histories)
    ]
    log = answered(write(tmp_path, "\n".join(lines), "behaviors.tsv"), "item_id")
    assert (sizes(log), log.events.like.sum()) == ((40, 2, 20), 2)


def test_a_time_is_not_split_with_a_pair_of_items(tmp_path):
    text = "user,item,time\nu,a|b,2024-03-01 10:00:00\nv,b|c,2024-03-02 11:00:00\n"
    assert pairs(answered(write(tmp_path, text), '"item"')) == ["u a", "u b", "v b", "v c"]


@pytest.mark.parametrize("form", ["SKU{}|XL", "Phone{} 64GB"])
def test_ids_of_two_parts_raise_no_question(tmp_path, form):
    frame = pd.DataFrame({"user": "u", "item": map(form.format, range(12))})
    assert sizes(read(tmp_path, frame.to_csv(index=False)).log) == (12, 1, 12)


def test_an_order_that_lists_its_products_among_events_of_one_product(tmp_path):
    products = [{"product_id": "a", "price": 2}, {"product_id": "b", "price": 30}]
    rows = [
        {"userId": "u", "properties": {"product_id": "c", "price": 400}},
        {"userId": "v", "properties": {"products": products}},
    ]
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "a.parquet")
    for path in (tmp_path / "a.parquet", write(tmp_path, json.dumps(rows), "a.json")):
        log = answered(path, "properties.products", value=["properties.price"])
        assert (pairs(log), [*log.events.value]) == (["u c", "v a", "v b"], [400, 2, 30])


def test_customers_who_get_a_new_id_with_each_order(tmp_path):
    write(tmp_path, "order_id,product_id\no1,a\no2,b\n", "order_items.csv")
    write(tmp_path, "order_id,customer_id,date\no1,c1,2024-03-01\no2,c2,2024-03-02\n", "orders.csv")
    write(tmp_path, "customer_id,customer_unique_id\nc1,ann\nc2,ann\n", "customers.csv")
    assert pairs(answered(tmp_path, "orders.csv")) == ["ann a", "ann b"]


def test_orders_with_a_number_and_no_date(tmp_path):
    orders = "order_id,user_id,order_number,days_since_prior_order\n7,u,1,0\n5,u,2,30\n6,u,3,4\n"
    write(tmp_path, orders, "orders.csv")
    write(tmp_path, "order_id,product_id\n5,b\n6,a\n7,a\n", "order_products.csv")
    source = pasted(tmp_path, "orders.csv")
    log = read_source(tmp_path, **source, columns={"timestamp": "order_number"}).log
    assert [*log.frame(log.events).item_id] == [*"aba"]


def test_session_minus_one_is_no_session(tmp_path):
    log = read(tmp_path, "user,item,session_id\nu,a,-1\nu,b,17\n").log
    assert [*log.events.session] == [-1, 0]
