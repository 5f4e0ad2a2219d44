"""A Prefect server runs in this process, which never outlives the command that started it.

Its standard input is a pipe from that command. Its arguments are the descriptor of a socket that
already listens, so that early requests simply wait, and the workspace if it serves one.
"""

import gc
import os
import shutil
import socket
import sqlite3
import sys
import threading
from contextlib import closing, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import platformdirs

from flows.server import internals
from recsys.store.files import file_digest, replacing
from recsys.store.workspace import Workspace


def main(descriptor: str, workspace: str | None = None) -> None:
    threading.Thread(target=_end_with_the_command, args=[not workspace], daemon=True).start()
    gc.disable()
    prepare_database(Path(os.environ["PREFECT_HOME"]))

    import uvicorn

    app = _lasting_app(Workspace(workspace)) if workspace else internals.server_app(ephemeral=True)
    gc.freeze()
    gc.enable()
    server = uvicorn.Server(uvicorn.Config(app, log_level="error", timeout_graceful_shutdown=3))
    server.run([socket.socket(fileno=int(descriptor))])


def _lasting_app(workspace: Workspace) -> Any:
    from flows.server.report_pages import add_reports

    app = internals.server_app(ephemeral=False)
    add_reports(app, workspace)
    internals.lock_before_reading(app)
    internals.customise_ui(Path(os.environ["PREFECT_SERVER_UI_STATIC_DIRECTORY"]))
    return app


def _end_with_the_command(temporary: bool) -> None:
    os.read(sys.stdin.fileno(), 1)
    if temporary:
        shutil.rmtree(os.environ["PREFECT_HOME"], ignore_errors=True)
    os._exit(0)


def prepare_database(home: Path) -> None:
    """Make an empty database if there is none. Call this before Prefect is imported.

    Migrating a new database takes half of a server's start, so a migrated copy is cached.
    """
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


if __name__ == "__main__":
    main(*sys.argv[1:])
