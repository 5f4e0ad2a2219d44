"""Tables as Spark, Hive and analytics services export them."""

from datetime import datetime
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from recsys.library.logs import read_source
from recsys.log import NEVER
from tests.ingest.files import read, refused, rows_of, write


def parquet(path, options=None, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path, **options or {})
    return str(path)


def test_a_partition_is_no_table(tmp_path):
    shelves = ["books", "games", "movies"]
    frame = pd.DataFrame({"user": "u", "item": range(120), "category": shelves * 40})
    frame.to_parquet(tmp_path / "log", partition_cols=["category"])
    log = read_source(tmp_path / "log").log
    assert len(log.events) == 120
    assert log.items.category.value_counts().to_dict() == dict.fromkeys(shelves, 40)


def test_partitions_of_text_files_give_their_column_too(tmp_path):
    write(tmp_path, "user\nu\nv\n", "type=view/item=007/a.csv")
    write(tmp_path, "user\nu\n", "type=wishlist/item=a%2Fb/a.csv")
    log = read_source(tmp_path).log
    assert (list(log.items.item_id), log.events.like.sum()) == (["007", "a/b"], 2)


@pytest.mark.parametrize("with_schema", [True, False])
def test_sparks_times_are_in_utc_and_may_be_far_off(tmp_path, with_schema):
    spark = {"use_deprecated_int96_timestamps": True, "store_schema": with_schema}
    parquet(
        tmp_path / "events.parquet", spark, user=["u"], item=["a"], ts=[datetime(2021, 7, 1, 12)]
    )
    parquet(tmp_path / "items.parquet", spark, item=["a"], available_until=[datetime(9999, 12, 31)])
    ingested = read_source(tmp_path, timezone="America/New_York")
    assert rows_of(ingested)[0][2] == "2021-07-01 12:00:00"
    assert list(ingested.log.availability.end) == [NEVER]


@pytest.mark.parametrize("pattern", ["", "*.parquet"])
def test_a_delta_table_is_refused_with_a_way_out(tmp_path, pattern):
    parquet(tmp_path / "part-0.parquet", user=["u"], item=["a"])
    write(
        tmp_path, '{"remove": {"path": "part-0.parquet"}}', "_delta_log/00000000000000000001.json"
    )
    with refused("a Delta table.*Export its live rows"):
        read_source(tmp_path / pattern)


@pytest.mark.parametrize("pattern", ["", "**/0*"])
def test_hives_parts(tmp_path, pattern):
    def part(folder, item):
        ids = pa.array([Decimal(item)], pa.decimal128(38, 9))
        parquet(tmp_path / folder / "000000_0", user=["u"], item=ids)

    part("category=toys", 10)
    part("category=__HIVE_DEFAULT_PARTITION__", 0)
    part("_temporary/a/category=toys", 2)
    items = read_source(tmp_path / pattern).log.items
    assert list(zip(items.item_id, items.category, strict=True)) == [("0", "other"), ("10", "toys")]


@pytest.mark.slow
def test_a_text_that_expands_hugely_is_refused_early(tmp_path):
    rows = 300_000
    text = pa.DictionaryArray.from_arrays(pa.repeat(0, rows), ["x" * 20_000])
    columns = {"user": range(rows), "item": range(rows), "rating": [5] * rows}
    path = parquet(tmp_path / "a.parquet", {"store_schema": False}, text=text, **columns)
    with refused("over 200 times"):
        read_source(path)


ORDERS = pd.DataFrame(
    {
        "user_id": ["u", "v", "w"],
        "event_name": ["purchase", "view", "view"],
        "params": [[{"key": "a"}]] * 3,
        "items": [
            [{"item_id": "07", "item_name": "Mug"}, {"item_id": "b"}],
            [],
            [{"item_id": "b"}],
        ],
    }
)


@pytest.mark.parametrize("name", ["a.jsonl", "a.parquet"])
def test_each_record_of_a_list_is_a_row(tmp_path, name):
    def saved(frame):
        return frame.to_json(orient="records", lines=True) if "json" in name else frame.to_parquet()

    log = read(tmp_path, saved(ORDERS), name).log
    pairs = log.frame(log.events)[["user_id", "item_id"]].to_numpy().tolist()
    assert (pairs, log.items.title[0]) == ([["u", "07"], ["u", "b"], ["w", "b"]], "Mug")
    both = saved(ORDERS.assign(seen=[[{"item_id": "z"}]] * 3))
    with refused('records of "items" or of "seen".*source.columns.item_id'):
        read(tmp_path, both, name)
    log = read(tmp_path, both, name, columns={"item_id": "seen[].item_id"}).log
    assert list(log.items.item_id) == ["z"]
