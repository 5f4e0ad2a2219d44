"""Compressed files, unpacked within a limit."""

import bz2
import gzip
import lzma
import zipfile
from pathlib import Path, PurePath
from typing import IO, Any

import pyarrow as pa

from recsys.errors import InputError

OPENERS: dict[str, Any] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": lambda path: pa.input_stream(path, compression="zstd"),
}
COMPRESSED = (*OPENERS, ".zip")
MAX_RATIO = 200
ANY_RATIO_BYTES = 256 * 2**20


def refuse_bomb(name: str, packed: int, unpacked: int) -> None:
    if unpacked > max(ANY_RATIO_BYTES, MAX_RATIO * packed):
        raise InputError(
            f"{name}: it unpacks to over {ANY_RATIO_BYTES >> 20} MiB and over {MAX_RATIO} times "
            "its size, which no real log does. If it is one, give it uncompressed."
        )


def members(archive: zipfile.ZipFile, name: str) -> list[zipfile.ZipInfo]:
    """An archive's files, without those that a desktop adds."""
    files = [member for member in archive.infolist() if not member.is_dir()]
    packed = Path(str(archive.filename)).stat().st_size
    refuse_bomb(name, packed, sum(member.file_size for member in files))
    return [
        file
        for file in files
        if not any(part.startswith((".", "__MACOSX")) for part in PurePath(file.filename).parts)
    ]


def unpack(path: Path, name: str, scratch: Path) -> Path:
    """The file itself, or its uncompressed copy in `scratch`."""
    suffix = path.suffix.lower()
    if suffix == ".zip":
        with zipfile.ZipFile(path) as archive:
            files = members(archive, name)
            if len(files) != 1:
                raise InputError(f"{name}: it holds {len(files)} files. Unpack it and name one.")
            with archive.open(files[0]) as packed:
                return _copy(packed, scratch / PurePath(files[0].filename).name, path, name)
    if suffix in OPENERS:
        with OPENERS[suffix](path) as packed:
            return _copy(packed, scratch / path.stem, path, name)
    return path


def _copy(packed: IO[bytes], target: Path, origin: Path, name: str) -> Path:
    with target.open("wb") as unpacked:
        while block := packed.read(2**22):
            unpacked.write(block)
            refuse_bomb(name, origin.stat().st_size, unpacked.tell())
    return target
