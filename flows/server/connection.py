"""A command chooses its Prefect server here, or starts one, before Prefect is first imported.

A server that it starts listens on loopback, has a password, and sends no analytics.
"""

import atexit
import gc
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from flows.server import internals
from recsys.errors import InputError, RecsysError
from recsys.store.served import new_password, password, served_at
from recsys.store.workspace import DEFAULT, Workspace

NO_ANALYTICS = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "GX_ANALYTICS_ENABLED": "false",
}
# Nobody can look at a temporary server, so it need not record what happens.
_TEMPORARY = {
    "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
    "PREFECT_SERVER_SERVICES_EVENT_PERSISTER_ENABLED": "false",
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_ENABLED": "false",
    "PREFECT_SERVER_SERVICES_TRIGGERS_ENABLED": "false",
    "PREFECT_SERVER_UI_ENABLED": "false",
    "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "CRITICAL",
}
_LASTING = {
    "PREFECT_SERVER_API_CSRF_PROTECTION_ENABLED": "true",
    "PREFECT_SERVER_UI_API_URL": "/api",
    "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
    "PREFECT_SERVER_SERVICES_DB_VACUUM_ENABLED": "events,flow_runs",
    "PREFECT_SERVER_SERVICES_DB_VACUUM_RETENTION_PERIOD": "P90D",
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_BATCH_SIZE": "500",
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_READ_BATCH_SIZE": "100",
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_FLUSH_INTERVAL": "1",
    "PREFECT_SERVER_SERVICES_EVENT_PERSISTER_BATCH_SIZE": "500",
    "PREFECT_SERVER_LOGGING_LEVEL": "ERROR",
}


class LocalServer:
    """A local server has its address at once, and runs in a child process once it is started."""

    def __init__(self, port: int = 0) -> None:
        try:
            self._listener = socket.create_server(("127.0.0.1", port))
        except OSError as error:
            cause = os.strerror(error.errno or 0)
            raise InputError(f"Port {port}: {cause}. Choose another with --port.") from None
        # Accepted sockets inherit this. Without it, each small reply waits 40 ms for an ACK.
        self._listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.address = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        self.password = new_password()

    def start_temporary(self, home: Path) -> None:
        """Start a server that has no UI, and whose folder is removed when the command ends."""
        self._start(home, _TEMPORARY)

    def start_lasting(self, workspace: Workspace) -> None:
        """Start the server of `recsys serve`, whose database stays in the workspace."""
        self.password = password(workspace)
        settings = {
            "PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS": self.address,
            "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(workspace.server / "ui"),
            "PREFECT_UI_URL": self.address,
        }
        self._start(workspace.server, _LASTING | settings, str(workspace.root))

    def _start(self, home: Path, settings: dict[str, str], *arguments: str) -> None:
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("PREFECT_")}
        own = {"PREFECT_HOME": str(home), "PREFECT_SERVER_API_AUTH_STRING": self.password}
        with self._listener as listener:
            module = [sys.executable, "-P", "-m", "flows.server.process"]
            self.process = subprocess.Popen(
                [*module, str(listener.fileno()), *arguments],
                cwd=home,
                env=inherited | NO_ANALYTICS | settings | own,
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=None if arguments else subprocess.DEVNULL,
                pass_fds=[listener.fileno()],
                start_new_session=True,
            )

    def stop(self, seconds: float = 0) -> None:
        """Stop the server, which has that long to write down what it has been told."""
        self.process.terminate()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(seconds)
        self.process.kill()
        self.process.wait()


def client_settings(address: str, password: str) -> dict[str, str]:
    """Give the environment variables that turn Prefect's client to a local server."""
    exempt = os.environ.get("no_proxy", os.environ.get("NO_PROXY"))
    return {
        "PREFECT_API_URL": f"{address}/api",
        "PREFECT_API_AUTH_STRING": password,
        "PREFECT_CLIENT_SERVER_VERSION_CHECK_ENABLED": "false",
        "no_proxy": ",".join(filter(None, ["127.0.0.1", exempt])),
    }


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

    def __init__(self, out: str | Path = DEFAULT, verbose: bool = True) -> None:
        self._verbose = verbose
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
        from recsys.display import terminal

        gc.freeze()
        gc.set_threshold(*self._threshold)
        try:
            with terminal.progress(self._verbose), _reaching_prefect():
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
