"""A server leaves its address and password in the workspace, for other commands to find."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from recsys.errors import InputError
from recsys.store.files import write_text
from recsys.store.locks import if_free, is_held
from recsys.store.workspace import Workspace, claim

_LOCK, _ADDRESS = "serve.lock", "address"


@contextmanager
def serving(workspace: Workspace, address: str) -> Iterator[None]:
    claim(workspace.server).chmod(0o700)
    with if_free(workspace.server / _LOCK, seconds=1) as free:
        if not free:
            raise InputError(f"{workspace.root} is already served at {served_at(workspace)}.")
        try:
            _ensure_password(password_file(workspace))
            write_text(workspace.server / _ADDRESS, address)
            yield
        finally:
            (workspace.server / _ADDRESS).unlink(missing_ok=True)


def served_at(workspace: Workspace) -> str | None:
    """Give the address if this user's server is alive: a dead one's port may be a stranger's."""
    with suppress(OSError):
        if is_held(workspace.server / _LOCK):
            return (workspace.server / _ADDRESS).read_text(encoding="utf-8")
    return None


def password_file(workspace: Workspace) -> Path:
    return workspace.server / "password"


def password(workspace: Workspace) -> str:
    return password_file(workspace).read_text(encoding="utf-8").strip()


def new_password() -> str:
    """Prefect's passwords have the form `name:secret`."""
    return f"recsys:{secrets.token_urlsafe(24)}"


def _ensure_password(file: Path) -> None:
    if not file.exists() or not file.read_bytes().strip():
        write_text(file, f"{new_password()}\n")
    file.chmod(0o600)
