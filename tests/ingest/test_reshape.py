"""`source.reshape` makes the events with a query that sees the source's tables and nothing else."""

import gzip

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import recsys
from recsys.ingest.files import reshape
from recsys.ingest.files.locate import locate
from recsys.ingest.source import Source
from recsys.library.logs import read_source
from tests.ingest.files import CLEAN, ROWS, read, refused, rows_of, write

JOIN = "select * from order_items join orders using (order_id)"
ORDERS = "Report of March\n\norder_id;customer_id;date\n01;007;25/03/2021\n1;7;04/03/2021\n"
LINES = "order_id,sku\n01,0042\n1,NA\n\norder_id,sku\n1,42\n"


def events_of(ingested):
    return [(user, item, time[:10]) for user, item, time, *_ in rows_of(ingested)]


@pytest.fixture
def shop(tmp_path):
    write(tmp_path, gzip.compress(ORDERS.encode()), "Orders.csv.gz")
    write(tmp_path, LINES, "order_items.csv")
    return tmp_path


@pytest.mark.parametrize("place", ["", "*.csv*"])
def test_ids_and_dates_stay_as_they_were_written(shop, place):
    ingested = read_source(shop / place, reshape=f"{JOIN}; -- Both tables.")
    days = [("7", "42", "2021-03-04"), ("7", "NA", "2021-03-04"), ("007", "0042", "2021-03-25")]
    assert events_of(ingested) == days
    assert "source.reshape made the events from order_items, orders." in ingested.notes


def test_every_file_that_the_query_reads_is_in_the_cache_key(shop):
    write(shop, "a,b\n1,2\n", "notes.csv")
    files = locate(Source(events=str(shop), reshape=JOIN), shop).depends_on()
    assert {file.name for file in files} == {"Orders.csv.gz", "order_items.csv"}


def test_a_joined_catalogue_is_still_the_catalogue(shop):
    write(shop, "sku,title\n42,Mug\n0042,Pot\n", "products.csv")
    log = read_source(shop, reshape=f"{JOIN} join products using (sku)").log
    assert [*log.items.title] == ["Pot", "Mug"]


def test_drops_and_subfolders_are_one_table(tmp_path):
    header, *lines = CLEAN.splitlines()
    for day, line in enumerate(lines):
        write(tmp_path, f"{header}\n{line}\n", f"events/shop=s{day}/2021-03-0{day + 1}.csv")
    assert rows_of(read_source(tmp_path, reshape="from all_events")) == ROWS
    assert rows_of(read_source(tmp_path, reshape="from events where shop = 's0'")) == ROWS[1:2]


def test_frames_are_tables_and_the_test_file_is_reshaped_too():
    def frame(cell):
        return pd.DataFrame({"who": ["u"], "what": [cell]})

    query = "select who as user_id, unnest(string_split(what, ' ')) as item_id from events"
    log = recsys.log_from_frames(frame("a b"), held_out=frame("c d e"), reshape=query)
    assert [*log.events.held_out] == [False] * 2 + [True] * 3


def test_records_and_lists_stay_whole(tmp_path):
    rows = [{"who": {"id": 2**60 + 1}, "cart": [{"sku": "a"}, {"sku": "b"}]}]
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "hits.parquet")
    query = "select who.id as user_id, unnest(cart).sku as item_id from hits"
    log = read_source(tmp_path, reshape=query).log
    assert ([*log.users.user_id], [*log.items.item_id]) == ([str(2**60 + 1)], ["a", "b"])


def test_a_sample_is_of_the_result_and_is_the_same_every_time(tmp_path):
    query = """select if(n % 2, null, n % 500) as user_id, item_id || n as item_id
        from events, range(100000) as numbers(n) group by all"""
    first, second = (read(tmp_path, CLEAN, reshape=query, sample=0.1) for _ in range(2))
    assert first.balance.rows_in == 300_000 > 5 * first.balance.kept
    assert first.rejected.equals(second.rejected)


def test_malformed_rows_are_accounted_for(tmp_path):
    text = CLEAN + "al,7,2,2021-03-04,spare\n"
    with refused("1 of 4 rows are malformed"):
        read(tmp_path, text, reshape="from events")
    ingested = read(tmp_path, text, reshape="from events", max_rejected=0.5)
    assert rows_of(ingested) == ROWS
    assert "events.csv: 1 of 4 rows are malformed, and are left out." in ingested.notes


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("from read_csv('{other}')", "Permission Error"),
        ("from '{other}'", "only the source's tables"),
        ("from glob('{folder}/*')", "Permission Error"),
        ("from sqlite_scan('{other}', 'a')", "only the source's tables"),
        ("copy events to '{other}'", "one SELECT query"),
        ("install httpfs", "one SELECT query"),
        ("set enable_external_access = true; from events", "one SELECT query"),
        ("from events; from events", "one SELECT query"),
        ("selec * from events", 'syntax error at or near "selec"'),
        ("from event", r"tables \(all_events, events\)"),
        ("from events where rating * 2 > 4", "price::double"),
        ("from events where timestamp::date > now()", "now would give other rows"),
        ("from events where age(timestamp::date) < interval 9 day", "age would give other rows"),
        ("from events where timestamp::date > CURRENT_DATE", "would give other rows"),
    ],
)
def test_a_query_that_may_not_run_is_refused(tmp_path, query, cause):
    other = write(tmp_path, CLEAN, "other.csv")
    with refused(f"^source.reshape: .*{cause}"):
        read(tmp_path, CLEAN, reshape=query.format(other=other, folder=tmp_path))
    assert other.read_text("utf-8") == CLEAN


def test_units_add_up_within_a_drop_and_not_between_drops(tmp_path):
    for name, units in {"sales_1.csv": 2, "sales_2.csv": 3}.items():
        write(tmp_path, "user,item,date,price\n" + "u,sock,2024-03-01,5\n" * units, name)
    log = read_source(tmp_path, reshape="from sales", value="price", duplicates="add").log
    assert [*log.events.value] == [15]


@pytest.mark.slow
def test_a_query_that_outgrows_its_memory_spills(tmp_path, monkeypatch):
    query = """select n % 5000 as user_id, item_id || md5(n::text) as item_id
        from events, range(700000) as numbers(n) order by 2"""
    monkeypatch.setitem(reshape._SETTINGS, "memory_limit", "100MB")
    balance = read(tmp_path, CLEAN, reshape=query, sample=0.01).balance
    assert balance.rows_in == 2_100_000 > 50 * balance.kept
    monkeypatch.setitem(reshape._SETTINGS, "max_temp_directory_size", "1KB")
    with refused("Out of Memory"):
        read(tmp_path, CLEAN, reshape=query, sample=0.01)
