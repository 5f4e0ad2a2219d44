"""These functions rely on Prefect beyond its documented interface.

Check them, and the erasure from its database, before raising the pin on its version.
Prefect reads its settings when it is first imported, so each function imports what it needs.
"""

import logging
import signal
from collections.abc import Callable, Coroutine
from contextlib import AbstractContextManager
from copy import copy
from functools import partial
from pathlib import Path
from typing import Any

from recsys.errors import RecsysError

STORED_LOGIN = "prefect-password"
"""The UI keeps its login under this key of the browser's local storage, until Logout."""
_TOUCHES = "<!-- recsys -->"
_ARTIFACTS_BY = b"type:{not_any_:[`result`]}},sort:`"


def log_errors_as_messages() -> None:
    """Log a failed gate or a wrong option as its message, without the usual traceback."""
    for name in ("flow_runs", "task_runs", "engine"):
        logging.getLogger(f"prefect.{name}").addFilter(_as_message)


def _as_message(record: logging.LogRecord) -> bool:
    if record.exc_info and isinstance(error := record.exc_info[1], RecsysError):
        record.msg, record.args, record.exc_info = "%s", (str(error),), None
    return True


def thread_runner() -> Any:
    """Make a task runner that an interrupted run does not wait for, as a fit may take hours."""
    from prefect.task_runners import ThreadPoolTaskRunner

    class Threads(ThreadPoolTaskRunner[Any]):
        def __exit__(self, kind: Any, error: Any, traceback: Any) -> None:
            if error is not None and not isinstance(error, Exception) and self._executor:
                self._executor.shutdown(wait=False, cancel_futures=True)
                self._executor = None
            super().__exit__(kind, error, traceback)

    return Threads(max_workers=4)


def submitting_to(task_runner: Any) -> AbstractContextManager[Any]:
    """Within the block, the current flow run gives its tasks to another runner."""
    from prefect.context import FlowRunContext

    flow_run = FlowRunContext.get()
    assert flow_run is not None
    return flow_run.model_copy(update={"task_runner": task_runner})


def packed(work: Callable[[], Any]) -> bytes:
    """Pickle work for `call_packed` in another process, where its flows become our subflows."""
    import cloudpickle
    from prefect.context import serialize_context

    return cloudpickle.dumps((work, serialize_context()))


def call_packed(package: bytes) -> Any:
    import cloudpickle
    from prefect.context import hydrated_context

    work, context = cloudpickle.loads(package)
    with hydrated_context(context):
        return work()


def abort_run(*_: Any) -> None:
    """Handle a signal so that the run unwinds and, unlike after Ctrl-C, reports no state."""
    from prefect.exceptions import Abort

    raise Abort


def keep_state_after_cancelling(flow_run: Any) -> None:
    """Keep the runner from setting a run to Cancelled after its hooks have set another state.

    It does so only if this object has a state. A worker calls hooks in another process, so there
    this has no effect.
    """
    flow_run.state = None


def wait_for(coroutine: Coroutine[Any, Any, Any]) -> None:
    from prefect.utilities.asyncutils import run_coro_as_sync

    run_coro_as_sync(coroutine)


def turn_to_temporary_server() -> None:
    """Read the settings from the environment again, and send no events, which nobody would see."""
    from prefect.context import refresh_global_settings_context
    from prefect.events.clients import NullEventsClient
    from prefect.events.worker import EventsWorker

    refresh_global_settings_context()
    EventsWorker.set_client_override(NullEventsClient)


def stop_on_ctrl_c(runner: Any) -> None:
    """Have the runner treat Ctrl-C as it does SIGTERM."""
    signal.signal(signal.SIGINT, runner.handle_sigterm)


async def send_logs() -> None:
    """Send the logs now. At the exit the server has gone, and they would be retried at length."""
    from prefect.logging.handlers import APILogHandler

    await APILogHandler.aflush()


def create_database() -> None:
    import asyncio

    from prefect.server.database import provide_database_interface

    asyncio.run(provide_database_interface().create_db())


def server_app(ephemeral: bool) -> Any:
    from prefect.server.api.server import create_app

    return create_app(ephemeral=ephemeral)


def lock_before_reading(app: Any) -> None:
    """Have each request's transaction wait for SQLite's lock before it reads.

    One that has already read is refused the lock at once. The server then answers 503, which
    Prefect's client tries again and its UI does not.
    """
    from prefect.server.database import aprovide_database_interface, provide_database_interface

    database: Any = copy(provide_database_interface())
    database.session_context = partial(database.session_context, with_for_update=True)

    async def provide() -> Any:
        return database

    app.api_app.dependency_overrides[aprovide_database_interface] = provide


def customise_ui(ui: Path) -> None:
    """Edit the workspace's copy of the UI: add `touches.html`, and list artifacts by time."""
    from recsys.config.form import USUAL

    touches = Path(__file__).with_name("touches.html").read_text(encoding="utf-8")
    head = _TOUCHES + touches.replace("$usual", str(len(USUAL))) + "</head>"
    for page in ui.glob("*/index.html"):
        before, _, after = page.read_text(encoding="utf-8").partition("</head>")
        page.write_text(before.partition(_TOUCHES)[0] + head + after, encoding="utf-8")
    for script in ui.glob("*/assets/flow-run*.js"):
        by_id, by_time = (_ARTIFACTS_BY + order for order in (b"ID_DESC", b"CREATED_DESC"))
        script.write_bytes(script.read_bytes().replace(by_id, by_time))
