"""Which Prefect server a command talks to. Settle this before Prefect is first imported."""

import atexit
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

NO_ANALYTICS = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "GX_ANALYTICS_ENABLED": "false",
}
_QUIET_CLIENT = {
    "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "CRITICAL",
    "PREFECT_LOGGING_INTERNAL_LEVEL": "CRITICAL",
    "PREFECT_SILENCE_API_URL_MISCONFIGURATION": "true",
}


class Connection:
    """The user's own server if they have pointed Prefect at one, or else a temporary one.

    The temporary server starts at once, so that its start overlaps with this process's imports.
    """

    def __init__(self) -> None:
        home = Path(tempfile.mkdtemp(prefix="recsys-prefect-"))
        atexit.register(shutil.rmtree, home, ignore_errors=True)
        theirs = Path(os.environ.get("PREFECT_HOME", "~/.prefect")).expanduser()
        os.environ.setdefault("PREFECT_PROFILES_PATH", str(theirs / "profiles.toml"))
        os.environ.update(NO_ANALYTICS | _QUIET_CLIENT, PREFECT_HOME=str(home))
        self._temporary = None if os.environ.get("PREFECT_API_URL") else _TemporaryServer(home)

    def open(self) -> None:
        from prefect.context import refresh_global_settings_context
        from prefect.settings import get_current_settings

        if self._temporary and get_current_settings().api.url:
            self._temporary.stop()
        elif self._temporary:
            os.environ.update(self._temporary.client_settings())
            refresh_global_settings_context()


class _TemporaryServer:
    def __init__(self, home: Path) -> None:
        self._password = f"recsys:{secrets.token_urlsafe()}"
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("PREFECT_")}
        settings = {"PREFECT_HOME": str(home), "PREFECT_SERVER_API_AUTH_STRING": self._password}
        self._process = subprocess.Popen(
            [sys.executable, "-P", str(Path(__file__).with_name("temporary_server.py"))],
            cwd=home,
            env=inherited | NO_ANALYTICS | settings,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        atexit.register(self.stop)

    def client_settings(self) -> dict[str, str]:
        assert self._process.stdout is not None
        port = int(self._process.stdout.readline())
        return {
            "PREFECT_API_URL": f"http://127.0.0.1:{port}/api",
            "PREFECT_API_AUTH_STRING": self._password,
            "PREFECT_CLIENT_CSRF_SUPPORT_ENABLED": "false",
            "PREFECT_LOGGING_TO_API_ENABLED": "false",
            "no_proxy": f"127.0.0.1,{os.environ.get('no_proxy', os.environ.get('NO_PROXY', ''))}",
        }

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()
