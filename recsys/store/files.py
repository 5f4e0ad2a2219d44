"""Files are written whole or not at all. Digests, keyed by a secret if need be, show changes."""

import errno
import hashlib
import os
import re
import secrets
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import xxhash

TEMPORARY = re.compile(r"\.[0-9a-f]{32}\.tmp")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary name, which becomes `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        yield temporary
        temporary.replace(path)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            cure = "Make room, for example with `recsys clean --keep 1`, and run again"
            raise OSError(error.errno, f"{os.strerror(error.errno)}. {cure}", str(path)) from None
        raise
    finally:
        temporary.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as temporary:
        temporary.write_text(text, encoding="utf-8")


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()


def files_within(paths: Iterable[Path], above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Yield the files at and below these paths. Unlike `rglob`, this enters linked folders.

    `above` has the real folders that lead to the paths, so that a link to one of them is no loop.
    """
    for path in paths:
        if path.is_file():
            yield path
        elif path.is_dir() and (real := path.resolve()) not in above:
            with suppress(PermissionError):
                yield from files_within(path.iterdir(), (*above, real))


def stamps(files: list[Path]) -> list[tuple[int, int]]:
    """Give each file's size and time, which change if it is written to. Skip one that is gone."""
    return [(one.st_size, one.st_mtime_ns) for one in map(Path.stat, filter(Path.exists, files))]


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
