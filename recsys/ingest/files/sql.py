"""The rows of a SQL query are snapshotted to Parquet. The database is only ever read."""

import os
import re
from pathlib import Path
from urllib.parse import quote

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from sqlalchemy import URL, CursorResult, NullPool, create_engine, make_url
from sqlalchemy.exc import ArgumentError, DBAPIError, NoSuchModuleError, SQLAlchemyError

from recsys.config.redaction import keyed_digest
from recsys.errors import InputError, TransientError, needs_extra
from recsys.ingest.columns.cells import TEXT, as_text
from recsys.ingest.files.formats.frame import to_arrow
from recsys.store.files import make_secret, replacing
from recsys.store.keys import digest

BATCH_ROWS = 100_000
_READ_ONLY = {
    "sqlite": "pragma query_only = on",
    "postgresql": "set transaction read only",
    "mysql": "start transaction read only",
    "mariadb": "start transaction read only",
}
_PACKAGES = {
    "MySQLdb": "mysqlclient",
    "mysql": "mysql-connector-python",
    "psycopg2": "psycopg2-binary",
    "bigquery": "sqlalchemy-bigquery",
    "snowflake": "snowflake-sqlalchemy",
    "redshift": "sqlalchemy-redshift",
    "databricks": "databricks-sqlalchemy",
}
"""This maps a missing module or dialect to its package, where the two names differ."""
_DENIED = re.compile("authenticat|password|access denied|does not exist|pg_hba", re.IGNORECASE)


def snapshot(query: str, table: str, variable: str, downloads: Path) -> Path:
    """Run `query` on the database whose URL is in the environment `variable`, into a file."""
    url = _url(variable)
    # Manifests name the folder, and a query may hold a password.
    asked = digest(url.drivername, url.host, url.port, url.database, query)
    target = downloads / keyed_digest(asked, make_secret(downloads)) / f"{table}.parquet"
    if url.drivername == "postgresql":  # Before 2.1, SQLAlchemy would look for psycopg2.
        url = url.set(drivername="postgresql+psycopg")
    connected = False
    try:
        with create_engine(url, poolclass=NullPool).connect() as connection:
            connected = True
            if statement := _READ_ONLY.get(url.get_backend_name()):
                connection.exec_driver_sql(statement)
            streaming = connection.execution_options(stream_results=True, no_parameters=True)
            _write(streaming.exec_driver_sql(query), target)
    except (ImportError, NoSuchModuleError) as error:
        raise InputError(f"{variable}: {_no_driver(url, getattr(error, 'name', None))}") from None
    except DBAPIError as error:
        cause = _without_secrets(str(error.orig).partition("\n")[0], url)
        lost = error.connection_invalidated or "is locked" in cause
        if lost or not (connected or _DENIED.search(cause)):
            raise TransientError(f"The database in {variable} does not answer: {cause}") from None
        place = f"The query for the {table}" if connected else f"The connection in {variable}"
        raise InputError(f"{place} is refused: {cause}") from None
    except SQLAlchemyError as error:
        cause = _without_secrets(str(error).partition("\n")[0], url)
        raise InputError(f"The query for the {table} cannot be run: {cause}") from None
    return target


def _no_driver(url: URL, module: str | None) -> str:
    backend = url.get_backend_name()
    package = _PACKAGES.get(module or backend, module)
    cure = f"Run `pip install {package}`." if package else "Install its SQLAlchemy dialect."
    if module == "psycopg":
        cure = needs_extra("PostgreSQL", "postgres")
    named = f", {module}," if module else ""
    return f"the driver for {url.drivername}{named} is not installed. {cure}"


def _url(variable: str) -> URL:
    try:
        url = make_url(re.sub("^postgres://", "postgresql://", os.environ[variable]))
    except (KeyError, ArgumentError, ValueError):
        raise InputError(
            f"The environment variable {variable} must hold the database's URL, such as "
            "postgresql://user:password@host/name or sqlite:///shop.db."
        ) from None
    if "@" in (url.host or ""):
        raise InputError(f"{variable}: write an @ in the password as %40.")
    local = url.get_backend_name() == "sqlite" and "uri" not in url.query
    if local and not Path(url.database or "").is_file():
        raise InputError(f"{variable}: there is no SQLite file {url.database}.")
    return url


def _without_secrets(text: str, url: URL) -> str:
    for secret in filter(None, (url.password, url.query.get("password"))):
        text = text.replace(str(secret), "***").replace(quote(str(secret), safe=""), "***")
    return text


def _write(result: CursorResult, target: Path) -> None:
    """Write every column as text, since a database may give one column several types."""
    header = list(result.keys())
    schema = pa.schema([(name, TEXT) for name in header])
    with replacing(target) as temporary, pq.ParquetWriter(temporary, schema) as writer:
        for rows in result.partitions(BATCH_ROWS):
            cells = (pd.Series(column, dtype=object) for column in zip(*rows, strict=True))
            writer.write_table(pa.table([as_text(to_arrow(each)) for each in cells], schema=schema))
