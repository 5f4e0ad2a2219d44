"""A command chooses its Prefect server here, or starts one, before Prefect is first imported.

A server that it starts listens on loopback, has a password, and sends no analytics.
"""

import atexit
import gc
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from flows.server import internals
from flows.server.local_server import NO_ANALYTICS, LocalServer, client_settings
from recsys.errors import RecsysError
from recsys.store.served import password, served_at
from recsys.store.workspace import DEFAULT, Workspace

Result = TypeVar("Result")

INTERRUPTED = 130
_QUIET_CLIENT = {
    "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "CRITICAL",
    "PREFECT_LOGGING_INTERNAL_LEVEL": "CRITICAL",
    "PREFECT_SILENCE_API_URL_MISCONFIGURATION": "true",
}
_TEMPORARY_CLIENT = {
    "PREFECT_CLIENT_CSRF_SUPPORT_ENABLED": "false",
    "PREFECT_LOGGING_TO_API_ENABLED": "false",
    "RECSYS_TEMPORARY_SERVER": "1",
}


class PrefectConnection:
    """A connection leads a command to the Prefect server on which its flow runs.

    It takes the first of these that there is: PREFECT_API_URL, `recsys serve` on the workspace, the
    server in the user's Prefect profile, and a temporary server. The temporary server starts at
    once, so that its start overlaps with this process's imports.
    """

    def __init__(self, out: str | Path = DEFAULT) -> None:
        self._home = Path(tempfile.mkdtemp(prefix="recsys-prefect-"))
        self._temporary: LocalServer | None = None
        atexit.register(self._close)
        theirs = Path(os.environ.get("PREFECT_HOME", "~/.prefect")).expanduser()
        os.environ.setdefault("PREFECT_PROFILES_PATH", str(theirs / "profiles.toml"))
        os.environ.update(NO_ANALYTICS | _QUIET_CLIENT, PREFECT_HOME=str(self._home))
        workspace = Workspace(out)
        address, named = served_at(workspace), os.environ.get("PREFECT_API_URL")
        if address and named in (None, "", f"{address}/api"):
            os.environ.update(client_settings(address, password(workspace)))
        elif not named:
            self._temporary = LocalServer()
            self._temporary.start_temporary(self._home)
        # The imports that follow make a million objects and no garbage.
        self._threshold = gc.get_threshold()
        gc.set_threshold(1_000_000)

    def open(self) -> None:
        """Import Prefect, and turn it to the temporary server unless its settings name another."""
        from prefect.settings import get_current_settings

        if self._temporary and not get_current_settings().api.url:
            settings = client_settings(self._temporary.address, self._temporary.password)
            os.environ.update(settings | _TEMPORARY_CLIENT)
            internals.turn_to_temporary_server()
        else:
            if self._temporary:
                self._temporary.stop()
            check_server(retries=1)

    def run(self, flow: Callable[..., Result], *arguments: Any, **options: Any) -> Result:
        """Run a flow, with its progress in the terminal. Ctrl-C ends the process at once."""
        from recsys.report import terminal

        gc.freeze()
        gc.set_threshold(*self._threshold)
        try:
            with terminal.progress(), _reaching_prefect():
                return flow(*arguments, **options)
        except KeyboardInterrupt:
            terminal.err.print("Interrupted. Finished stages are kept: run again to resume.")
            self._close()
            sys.stdout.flush()
            os._exit(INTERRUPTED)  # A normal exit would wait for the model that is being fitted.

    def _close(self) -> None:
        if self._temporary:
            self._temporary.stop()
        shutil.rmtree(self._home, ignore_errors=True)


def check_server(retries: int) -> None:
    """Make sure that the server answers, and lets us in."""
    from prefect.client.orchestration import get_client
    from prefect.settings import temporary_settings

    settings: dict[Any, int] = {"client.max_retries": retries}
    with _reaching_prefect(), temporary_settings(settings), get_client(sync_client=True) as client:
        client.hello()


@contextmanager
def _reaching_prefect() -> Iterator[None]:
    """Turn a failed request to Prefect's server into an error that says what to check."""
    import httpx
    from prefect.settings import get_current_settings

    from recsys.config.redaction import redacted

    address = redacted(str(get_current_settings().api.url))
    try:
        yield
    except (httpx.HTTPError, httpx.InvalidURL, RuntimeError) as error:
        cause = error.__cause__ if isinstance(error, RuntimeError) else error
        if isinstance(cause, httpx.HTTPError) and cause.request.url.host not in address.lower():
            raise
        if isinstance(cause, httpx.HTTPStatusError):
            status = cause.response.status_code
            cure = "PREFECT_API_AUTH_STRING or PREFECT_API_KEY" if status in (401, 403) else "it"
            problem = f"answers {status} {cause.response.reason_phrase}. Check {cure}"
        elif isinstance(cause, httpx.HTTPError | httpx.InvalidURL):
            problem = "does not answer. Start it, or unset PREFECT_API_URL to run without it"
        else:
            raise
        raise RecsysError(f"The Prefect server at {address} {problem}.") from None
