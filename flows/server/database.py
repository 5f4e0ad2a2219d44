"""An empty Prefect database. Migrating one takes half of a server's start, so a copy is cached."""

import os
import shutil
import sqlite3
from contextlib import closing, suppress
from importlib.metadata import version
from pathlib import Path

import platformdirs

from flows.server import internals
from recsys.store.files import file_digest, replacing


def prepare_database(home: Path) -> None:
    """Call this before Prefect is imported."""
    database, cache = home / "prefect.db", platformdirs.user_cache_path("recsys")
    if database.exists():
        return
    name = f"prefect-{version('prefect')}"
    whole = (one for one in cache.glob(f"{name}-*.db") if one.stem.endswith(file_digest(one)))
    if empty := next(whole, None):
        with replacing(database) as temporary:
            shutil.copyfile(empty, temporary)
        os.environ["PREFECT_SERVER_DATABASE_MIGRATE_ON_START"] = "false"
        return

    internals.create_database()
    copy = home / "empty.db"
    with suppress(OSError, sqlite3.Error), closing(sqlite3.connect(database)) as migrated:
        migrated.execute("vacuum into ?", [str(copy)])
        with replacing(cache / f"{name}-{file_digest(copy)}.db") as temporary:
            shutil.move(copy, temporary)
