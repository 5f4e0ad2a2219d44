import os
import shutil
import socket
import sqlite3
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

import pytest

from recsys.errors import TransientError
from recsys.ingest.files import sql
from recsys.ingest.source import Source
from recsys.library.logs import read_source
from tests.ingest.files import ROWS, refused, rows_of

PASSWORD = "hunter2"
TABLE = """
create table log (user_id text, item_id text, rating numeric, created_at timestamptz);
insert into log values ('bob', '7', 2, '2021-03-04 09:00:00+01'),
    ('Zoé', '007', 4.5, '2021-03-25 16:43:00+00'), ('bob', 'NA', 5, '2021-04-03 00:00:00+00');
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@pytest.fixture(scope="module")
def postgres():
    """A throwaway server on loopback. PostgreSQL refuses to run as root."""
    psycopg = pytest.importorskip("psycopg")
    found = shutil.which("initdb") or next(Path("/usr/lib/postgresql").glob("*/bin/initdb"), None)
    if not found:
        pytest.skip("PostgreSQL is not installed")
    user, port = "postgres" if os.getuid() == 0 else None, free_port()
    with tempfile.TemporaryDirectory() as folder:

        def run(program, *args):
            line = [Path(found).resolve().with_name(program), "-D", "data", *args]
            subprocess.run(line, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        Path(folder, "password").write_text(PASSWORD)
        if user:
            shutil.chown(folder, user)
        run("initdb", "-U", "me", "-A", "md5", "--pwfile=password", "-E", "UTF8", "--no-sync")
        run("pg_ctl", "-l", "log", "-o", f"-h 127.0.0.1 -p {port} -k '' -F", "start")
        try:
            url = f"postgres://me:{PASSWORD}@127.0.0.1:{port}/postgres"
            with psycopg.connect(url) as connection:
                connection.execute(TABLE)
            yield url
        finally:
            run("pg_ctl", "-m", "immediate", "stop")


@pytest.fixture
def sqlite(tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.db")) as connection:
        connection.executescript(TABLE)
    return f"sqlite:///{tmp_path}/shop.db"


@pytest.fixture
def ask(tmp_path, monkeypatch):
    def run(url, query="select * from log where user_id not like '%:x'", **options):
        monkeypatch.setenv("RECSYS_DATABASE_URL", url)
        return read_source(Source(query=query, **options), downloads=tmp_path)

    monkeypatch.setattr(sql, "BATCH_ROWS", 2)
    return run


@pytest.mark.slow
@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_a_query_gives_the_log_and_cannot_write(database, request, ask):
    url = request.getfixturevalue(database)
    with refused("is refused"):
        ask(url, "delete from log returning *")
    with refused("query for the events is refused.*missing"):
        ask(url, "select * from missing")
    ingested = ask(url, items_query="select 7 as id, 'Seven' as title")
    assert rows_of(ingested) == ROWS
    assert list(ingested.log.items.title) == ["", "Seven", ""]


@pytest.mark.parametrize("doubled", ["user_id", "rating", "created_at"])
def test_two_columns_of_one_name_are_refused(sqlite, ask, doubled):
    with refused(f'two columns are called "{doubled}"'):
        ask(sqlite, f"select *, {doubled} from log")


def test_a_wrong_password_fails_once_and_is_not_shown(postgres, ask):
    with refused("authentication failed") as caught:
        ask(postgres.replace(PASSWORD, "letmein"))
    assert "letmein" not in str(caught.value)


def test_a_server_that_drops_the_connection_may_be_retried(postgres, ask):
    with pytest.raises(TransientError, match="does not answer"):
        ask(postgres, "select pg_terminate_backend(pg_backend_pid())")


def test_the_variable_must_name_a_database(ask, tmp_path):
    with refused("RECSYS_DATABASE_URL must hold"):
        ask("not a url")
    with refused("no SQLite file"):
        ask(f"sqlite:///{tmp_path}/typo.db")
    assert not (tmp_path / "typo.db").exists()


@pytest.mark.parametrize(
    ("scheme", "package"),
    [("mysql", "mysqlclient"), ("bigquery", "sqlalchemy-bigquery"), ("snowflake", "snowflake-sql")],
)
def test_a_missing_driver_is_named(monkeypatch, tmp_path, scheme, package):
    monkeypatch.setenv("RECSYS_DATABASE_URL", f"{scheme}://127.0.0.1/shop")
    with refused(f"driver for {scheme}.*pip install {package}"):
        read_source(Source(query="select 1"), downloads=tmp_path)
