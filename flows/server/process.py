"""The process of a Prefect server. It ends with the command that started it, however that ends.

Its standard input is a pipe from that command. Its arguments are the descriptor of a socket that
already listens, so that early requests simply wait, and the workspace if it serves one.
"""

import gc
import os
import shutil
import socket
import sys
import threading
from pathlib import Path
from typing import Any

from flows.server import internals
from flows.server.database import prepare_database


def main(descriptor: str, workspace: str | None = None) -> None:
    threading.Thread(target=_end_with_the_command, args=[not workspace], daemon=True).start()
    gc.disable()
    prepare_database(Path(os.environ["PREFECT_HOME"]))

    import uvicorn

    app = _lasting_app(Path(workspace)) if workspace else internals.server_app(ephemeral=True)
    gc.freeze()
    gc.enable()
    server = uvicorn.Server(uvicorn.Config(app, log_level="error", timeout_graceful_shutdown=3))
    server.run([socket.socket(fileno=int(descriptor))])


def _lasting_app(root: Path) -> Any:
    from flows.server.reports import add_reports
    from recsys.store.workspace import Workspace

    app = internals.server_app(ephemeral=False)
    add_reports(app, Workspace(root))
    internals.queue_for_the_lock(app)
    internals.touch_up(Path(os.environ["PREFECT_SERVER_UI_STATIC_DIRECTORY"]))
    return app


def _end_with_the_command(temporary: bool) -> None:
    os.read(sys.stdin.fileno(), 1)
    if temporary:
        shutil.rmtree(os.environ["PREFECT_HOME"], ignore_errors=True)
    os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
