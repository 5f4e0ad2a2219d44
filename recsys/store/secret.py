"""The key of a folder's digests, without which no password can be guessed from one of them."""

import os
import secrets
from contextlib import suppress
from pathlib import Path

SECRET = ".recsys.secret"
_FOR_THIS_PROCESS = secrets.token_bytes(32)


def make_secret(folder: Path) -> bytes:
    """It is made once. Of several runs that start together, the first to append to it decides."""
    file = folder / SECRET
    if not file.exists() or not file.stat().st_size:
        folder.mkdir(parents=True, exist_ok=True)
        with open(file, "a", opener=lambda path, flags: os.open(path, flags, 0o640)) as text:
            text.write(f"{secrets.token_hex(32)}\n")
    return file.read_bytes().partition(b"\n")[0]


def secret_of(folder: Path) -> bytes:
    """For a reader. A folder that has none holds no digest that this one would have to match."""
    with suppress(OSError):
        return (folder / SECRET).read_bytes().partition(b"\n")[0]
    return _FOR_THIS_PROCESS
