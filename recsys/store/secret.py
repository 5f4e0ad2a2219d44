"""A folder's secret keys its digests, so that no password can be guessed from one of them."""

import os
import secrets
from contextlib import suppress
from pathlib import Path

SECRET = ".recsys.secret"
_FOR_THIS_PROCESS = secrets.token_bytes(32)


def make_secret(folder: Path) -> bytes:
    """Make the secret once. Of several runs that start together, the first to append decides."""
    file = folder / SECRET
    if not file.exists() or not file.stat().st_size:
        folder.mkdir(parents=True, exist_ok=True)
        with open(file, "a", opener=lambda path, flags: os.open(path, flags, 0o640)) as text:
            text.write(f"{secrets.token_hex(32)}\n")
    return file.read_bytes().partition(b"\n")[0]


def secret_of(folder: Path) -> bytes:
    """Read the secret. A folder with none holds no digest to match, so any secret will do."""
    with suppress(OSError):
        return (folder / SECRET).read_bytes().partition(b"\n")[0]
    return _FOR_THIS_PROCESS
