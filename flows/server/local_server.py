"""A command can start a Prefect server on loopback, with a password and no analytics."""

import os
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from recsys.errors import InputError
from recsys.store.served import new_password, password
from recsys.store.workspace import Workspace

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
