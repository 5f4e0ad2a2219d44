import functools
import gzip
import hashlib
import os
import threading
import zipfile
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import fsspec
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from recsys.errors import TransientError
from recsys.ingest.files.downloads import MIRROR
from recsys.ingest.files.formats import unpacking
from recsys.ingest.files.locate import download_folders, locate
from recsys.ingest.load import ingest_tables
from recsys.ingest.source import Source
from recsys.library.logs import read_source
from tests.ingest.files import CLEAN, ROWS, refused, rows_of, write


class Publisher(SimpleHTTPRequestHandler):
    def send_head(self):
        file = self.server.folder / self.path.partition("?")[0].lstrip("/")
        self.tag = hashlib.md5(file.read_bytes()).hexdigest() if file.is_file() else ""
        if status := {"busy.csv": 503, "private.csv": 403}.get(file.name):
            return self.send_error(status)
        return super().send_head()

    def end_headers(self):
        self.send_header("ETag", self.tag)
        if "packed" in self.path:
            self.send_header("Content-Encoding", "gzip")
        super().end_headers()

    def log_request(self, code, size=None):
        if self.command == "GET":
            self.server.statuses.append(int(code))

    def log_error(self, *details):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    folder = tmp_path / "published"
    folder.mkdir()
    handler = functools.partial(Publisher, directory=folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as served:
        served.folder, served.statuses = folder, []
        served.url = f"http://127.0.0.1:{served.server_port}"
        monkeypatch.setenv(MIRROR, served.url)
        threading.Thread(target=served.serve_forever, args=[0.01]).start()
        yield served
        served.shutdown()


@pytest.fixture
def fetch(tmp_path):
    return functools.partial(read_source, downloads=tmp_path / "downloads")


def test_a_folder_gives_its_tables_and_nothing_else(tmp_path):
    tables = ["user_ratings.csv", "products.jsonl.gz", "users.xlsx", "scouts.parquet"]
    for name in [*tables, "production.parquet", "README.txt", ".state/events.csv", "~$users.xlsx"]:
        write(tmp_path, "", name)
    found = locate(Source(events=str(tmp_path)), tmp_path).depends_on()
    assert [file.name for file in found] == tables


def test_two_candidates_for_the_events_are_not_joined(tmp_path):
    write(tmp_path, CLEAN, "ratings.csv")
    write(tmp_path, CLEAN, "ratings_old.csv")
    with refused("any of ratings.csv, ratings_old.csv could be the events"):
        read_source(tmp_path)


@pytest.mark.parametrize("pattern", ["", "day-*.csv"])
def test_daily_drops_are_one_log_and_settle_each_others_dates(tmp_path, pattern):
    folder = tmp_path / "drops [new]"
    write(folder, "user,item,date\nu,a,03/04/2021\n", "day-2021-04-03.csv")
    write(folder, "", "day-2021-04-04.csv")
    write(folder, "date;item;user\n13/04/2021;b;u\n03/04/2021;a;u\n;c;u\n", "day-2021-04-13.csv")
    ingested = read_source(folder / pattern, max_rejected=0.5)
    assert [row[2][:10] for row in rows_of(ingested)] == ["2021-04-03", "2021-04-13"]
    assert str(ingested.balance) == "4 rows in = 2 kept + 1 duplicates + 1 rejected"
    assert list(ingested.rejected.iloc[0]) == ["events", "day-2021-04-13.csv", 4, "no time", True]


def test_partitions_give_their_column(tmp_path):
    frame = pd.DataFrame({"user": "u", "item": ["a", "b"], "date": ["2021-01-01", "2021-01-02"]})
    frame.to_parquet(tmp_path / "log", partition_cols=["date"])
    assert [row[2][:10] for row in rows_of(read_source(tmp_path / "log"))] == list(frame.date)


def test_a_file_may_state_the_logs_zone(tmp_path):
    table = pa.table({"user": ["u"], "item": ["a"]}, metadata={"recsys.timezone": "Europe/Paris"})
    pq.write_table(table, tmp_path / "events.parquet")
    assert read_source(tmp_path).log.timezone == "Europe/Paris"
    assert read_source(tmp_path, timezone="UTC").log.timezone == "UTC"


def test_a_test_file_is_held_out(tmp_path):
    test = write(tmp_path, "user,item\nu,b\nu,a\n", "test.csv")
    write(tmp_path, "user,item\nu,a\n", "train.csv")
    source = Source(events=str(tmp_path))
    events = ingest_tables(locate(source, tmp_path, str(test)).tables, source, False, 0).log.events
    assert (list(events.item), list(events.held_out)) == ([0, 0, 1], [False, True, True])


def test_a_missing_file_suggests_the_nearest(tmp_path):
    write(tmp_path, CLEAN, "ratings.csv")
    with refused('no such file. Did you mean "ratings.csv"'):
        read_source(tmp_path / "rating.csv")


def test_a_url_is_downloaded_again_only_when_it_or_its_copy_changes(server, fetch, tmp_path):
    url = f"{server.url}/events.csv?token=secret"
    write(server.folder, CLEAN)
    assert rows_of(fetch(url)) == rows_of(fetch(url)) == ROWS
    write(server.folder, CLEAN.replace("bob", "eve"))
    assert rows_of(fetch(url))[0][0] == "eve"
    next((tmp_path / "downloads").rglob("events.csv")).write_text("damaged")
    assert rows_of(fetch(url))[0][0] == "eve"
    assert server.statuses == [200, 200, 200]


def test_only_passing_faults_may_be_retried_and_no_secret_is_shown(server, fetch):
    secret = server.url.replace("//", "//me:secret@") + "/{}?token=secret"
    with refused(f"^{server.url}/gone.csv: it is missing"):
        fetch(secret.format("gone.csv"))
    with refused(f"^{server.url}/private.csv: the server answers 403"):
        fetch(secret.format("private.csv"))
    with pytest.raises(TransientError, match=f"^{server.url}/busy.csv: the server answers 503"):
        fetch(secret.format("busy.csv"))
    assert "secret" not in Source(events=secret.format("a.csv")).public().model_dump_json()


@pytest.mark.parametrize("name", ["packed.csv", "packed.csv.gz"])
def test_a_server_may_compress_a_file_within_the_limit(server, fetch, monkeypatch, name):
    write(server.folder, gzip.compress(CLEAN.encode()), name)
    assert rows_of(fetch(f"{server.url}/{name}")) == ROWS
    monkeypatch.setattr(unpacking, "ANY_RATIO_BYTES", 2**20)
    write(server.folder, gzip.compress(bytes(2**23)), name)
    with refused("over 200 times"):
        fetch(f"{server.url}/{name}")


def test_drops_beside_a_named_log_are_not_left_out_in_silence(tmp_path):
    write(tmp_path, CLEAN)
    write(tmp_path, CLEAN, "2021-04-04.csv")
    with refused("any of events.csv, 2021-04-04.csv could be the events"):
        read_source(tmp_path)


def test_a_remote_folder_is_mirrored(fetch, tmp_path):
    system, folder = fsspec.filesystem("memory"), f"memory://{tmp_path.name}"
    system.pipe({f"{folder}/2021-01-0{n}.csv": f"user,item\nu,{n}\n".encode() for n in (1, 2)})
    assert len(fetch(folder).log.events) == len(fetch(f"{folder}/*.csv").log.events) == 2
    system.rm(f"{folder}/2021-01-01.csv")
    assert list(fetch(folder).log.items.item_id) == ["2"]


def test_missing_aws_credentials_are_named(server, fetch, monkeypatch):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
        monkeypatch.setenv(name, os.devnull)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
    monkeypatch.setattr(fsspec.get_filesystem_class("s3"), "cachable", False)
    with refused("^s3://shop/events.csv: no AWS credentials were found"):
        fetch("s3://shop/events.csv")


def test_a_data_set_is_verified_and_downloaded_once(server, fetch, tmp_path):
    with zipfile.ZipFile(server.folder / "ml-1m.zip", "w") as archive:
        archive.writestr("ml-1m/ratings.dat", "1::2::5::978300760\n")
        archive.writestr("ml-1m/movies.dat", "2::Heat (1995)::Crime\n")
    write(server.folder, "0" * 32, "ml-1m.zip.md5")
    with refused("published MD5"):
        fetch("ml-1m")
    md5 = hashlib.md5((server.folder / "ml-1m.zip").read_bytes()).hexdigest()
    write(server.folder, f"MD5 (ml-1m.zip) = {md5}\n", "ml-1m.zip.md5")
    assert list(fetch("ml-1m").log.items.title) == ["Heat (1995)"]
    server.statuses.clear()
    assert "GroupLens" in fetch("ml-1m").notes[0]
    assert server.statuses == []
    assert [folder.name for folder in (tmp_path / "downloads").iterdir()] == ["ml-1m"]


def test_with_no_writable_home_a_data_set_is_kept_only_for_the_call(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(write(tmp_path, "", "home")))
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    with download_folders(None) as (downloads, data_sets):
        assert data_sets == downloads


def test_the_known_digests_are_those_of_the_real_files(server, fetch, shared):
    for name in ("ratings.dat", "movies.dat"):
        write(server.folder, (shared / "data/movietweetings-100k" / name).read_bytes(), name)
    assert fetch("movietweetings-100k").balance.kept == 100_000
    scores = (shared / "data/ml-100k/u.data").read_bytes()
    for content in (scores[:1000], scores):
        with zipfile.ZipFile(server.folder / "ml-100k.zip", "w") as archive:
            archive.writestr("ml-100k/u.data", content)
            archive.writestr("ml-100k/README", "")
        if content != scores:
            with refused("published MD5"):
                fetch("ml-100k")
    assert fetch("ml-100k").balance.kept == 100_000
