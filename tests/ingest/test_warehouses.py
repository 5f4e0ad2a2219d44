"""Tables as Spark, Hive and analytics services export them."""

import gzip
import shutil
from contextlib import nullcontext
from datetime import datetime
from decimal import Decimal

import fsspec
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from recsys.ingest.files.downloads import download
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


def on_disk(folder):
    return str(folder)


def by_url(folder):
    files = (file for file in folder.rglob("*") if file.is_file())
    fsspec.filesystem("memory").pipe({str(file): file.read_bytes() for file in files})
    return f"memory://{folder}"


def in_a_zip(folder):
    return shutil.make_archive(folder, "zip", folder)


@pytest.mark.parametrize(
    ("kind", "mark"),
    [
        ("Delta", "_delta_log/00000000000000000001.json"),
        ("Iceberg", "metadata/v1.metadata.json"),
        ("Hudi", ".hoodie/hoodie.properties"),
    ],
)
def test_a_versioned_table_is_refused_with_a_way_out(tmp_path, kind, mark):
    table = tmp_path / "lake/events"
    parquet(table / "data/part-0.parquet", user=["u"], item=["a"])
    write(table, "{}", mark)
    inside = ["", "/events", "/events/data", "/*/data/*.parquet", "/events/data/part-0.parquet"]
    places = [give(table.parent) + path for give in (on_disk, by_url) for path in inside]
    for place in [*places, in_a_zip(table)]:
        with refused(f"{kind} table.*Export its live rows"):
            read_source(place)


@pytest.mark.parametrize("give", [on_disk, by_url, in_a_zip])
@pytest.mark.parametrize(
    ("readable", "other"),
    [
        ("part-00000.csv", "part-00001.csv.deflate"),
        ("part-00000.csv", "000001_0.snappy"),
        ("2021-04-03.csv", "2021-04-04.csv.lzo"),
        ("2021-04-03/data.csv", "2021-04-04/data.avro"),
        ("events/type=view/data.csv", "events/type=buy/data.orc"),
        ("events.csv", "items.csv.lz4"),
    ],
)
def test_a_part_that_cannot_be_read_is_not_left_out(tmp_path, give, readable, other):
    write(tmp_path / "log", "user,item\nu,a\n", readable)
    write(tmp_path / "log", b"x\x9c", other)
    with refused(f"{other}: it seems to hold rows.*Export it as Parquet"):
        read_source(give(tmp_path / "log"))


@pytest.mark.parametrize("give", [on_disk, by_url, in_a_zip])
def test_files_that_hold_no_other_rows_are_ignored(tmp_path, give):
    write(tmp_path / "log", "user,item\nu,a\n", "events-1.csv")
    for name in ("events-1.csv.7z", "events-2.csv.tmp", "events.sql", "users.png", "_SUCCESS"):
        write(tmp_path / "log", b"x\x9c", name)
    assert len(read_source(give(tmp_path / "log")).log.events) == 1


@pytest.mark.parametrize("give", [on_disk, by_url, in_a_zip])
@pytest.mark.parametrize("other", ["part-1.avro", "_delta_log/0.json", ".hoodie/a.properties"])
@pytest.mark.parametrize("subfolder", ["finance", "items"])
def test_a_subfolder_is_refused_only_if_it_is_read(tmp_path, give, other, subfolder):
    write(tmp_path / "log", "user,item\nu,a\n", "events.csv")
    write(tmp_path / "log" / subfolder, "item,title\na,A\n", "part-0.csv")
    write(tmp_path / "log" / subfolder, "{}", other)
    with refused("items.*Export") if subfolder == "items" else nullcontext():
        assert len(read_source(give(tmp_path / "log")).log.events) == 1


def test_a_remote_folder_is_read_once_it_is_mended(tmp_path):
    for name in ("part-0.csv", "part-1.avro", ".hoodie/a.properties"):
        write(tmp_path / "log/events", "user,item\nu,a\n", name)
    url = by_url(tmp_path / "log")
    copy = download(url, tmp_path / "downloads")
    with refused("Export"):
        read_source(copy)
    fsspec.filesystem("memory").rm([f"{url}/events/part-1.avro", f"{url}/events/.hoodie"], True)
    assert len(read_source(download(url, tmp_path / "downloads")).log.events) == 1


@pytest.mark.parametrize("name", ["000{}_part_00.gz", "sales_000{}_part_00.gz", "sales_00{}.gz"])
def test_redshifts_parts(tmp_path, name):
    for part in range(2):
        write(tmp_path, gzip.compress(f"user|item\nu|{part}\n".encode()), name.format(part))
    write(tmp_path, '{"entries": []}', "manifest")
    assert list(read_source(tmp_path).log.items.item_id) == ["0", "1"]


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
