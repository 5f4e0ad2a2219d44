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

from flows.server.database import prepare_database


def main(descriptor: str, workspace: str | None = None) -> None:
    threading.Thread(target=_end_with_the_command, args=[not workspace], daemon=True).start()
    gc.disable()
    prepare_database(Path(os.environ["PREFECT_HOME"]))

    import uvicorn

    app = _lasting_app(Path(workspace)) if workspace else _temporary_app()
    gc.freeze()
    gc.enable()
    server = uvicorn.Server(uvicorn.Config(app, log_level="error", timeout_graceful_shutdown=3))
    server.run([socket.socket(fileno=int(descriptor))])


def _temporary_app() -> Any:
    from prefect.server.api.server import create_app

    return create_app(ephemeral=True)


def _lasting_app(root: Path) -> Any:
    from prefect.server.api.server import create_app

    from flows.server.reports import add_reports
    from recsys.store.workspace import Workspace

    app = create_app()
    add_reports(app, Workspace(root))
    _wrap_tabs(Path(os.environ["PREFECT_SERVER_UI_STATIC_DIRECTORY"]))
    return app


def _wrap_tabs(ui: Path) -> None:
    """The form has a tab for each model, and Prefect's own style lets them run off the page."""
    style = "<style>form [role=tablist]{flex-wrap:wrap;height:auto;max-width:100%}</style>"
    for page in ui.glob("*/index.html"):
        if style not in (html := page.read_text(encoding="utf-8")):
            page.write_text(html.replace("</head>", f"{style}</head>"), encoding="utf-8")


def _end_with_the_command(temporary: bool) -> None:
    os.read(sys.stdin.fileno(), 1)
    if temporary:
        shutil.rmtree(os.environ["PREFECT_HOME"], ignore_errors=True)
    os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
