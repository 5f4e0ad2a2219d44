"""A file that is compressed, or is not in UTF-8, is copied to a plain one before it is read."""

import bz2
import gzip
import lzma
import re
import shutil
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
"""A file may unpack to this size however well it was compressed."""

_UNICODE = ("utf_8", "utf_16", "utf_32")
_WESTERN = "cp1252"
_NO_WESTERN_WORD = re.compile(rb"[\x80-\xff]{4}|(\x83.){3}")
"""Nearly any bytes are valid cp1252, but its accents never come four in a row, as Ñîëÿðèñ."""
_BLOCK_BYTES = 2**20


def refuse_bomb(name: str, packed: int, unpacked: int) -> None:
    """Refuse a decompression bomb, given its packed and unpacked sizes in bytes."""
    if unpacked > max(ANY_RATIO_BYTES, MAX_RATIO * packed):
        raise InputError(
            f"{name}: it unpacks to over {ANY_RATIO_BYTES >> 20} MiB and over {MAX_RATIO} times "
            "its size, which no real log does. If it is one, give it uncompressed."
        )


def members(archive: zipfile.ZipFile, name: str) -> list[zipfile.ZipInfo]:
    """List an archive's files, without those that a desktop adds, and refuse a bomb."""
    files = [member for member in archive.infolist() if not member.is_dir()]
    packed = Path(str(archive.filename)).stat().st_size
    refuse_bomb(name, packed, sum(member.file_size for member in files))
    return [
        file
        for file in files
        if not any(part.startswith((".", "__MACOSX")) for part in PurePath(file.filename).parts)
    ]


def unpack(path: Path, name: str, scratch: Path) -> Path:
    """Return the file itself, or its uncompressed copy in `scratch`."""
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


def as_utf8(
    path: Path, name: str, encoding: str | None, scratch: Path
) -> tuple[Path, tuple[str, ...]]:
    """Return the file itself or its UTF-8 copy in `scratch`, and a note if cp1252 was assumed."""
    used = encoding or _detect_encoding(_excerpt(path), name)
    if used in ("utf_8", "utf-8"):
        return path, ()
    target = scratch / "utf-8"
    with path.open(encoding=used) as text, target.open("w", encoding="utf-8") as copy:
        shutil.copyfileobj(text, copy)
    note = (
        f"{name} is not UTF-8, and was read as {used}. If its text is not in a Western European "
        "language, or looks wrong, set source.encoding."
    )
    return target, (note,) if used == _WESTERN and not encoding else ()


def _detect_encoding(excerpt: bytes, name: str) -> str:
    from charset_normalizer import from_bytes

    garbled = 4 * len(_NO_WESTERN_WORD.findall(excerpt)) > excerpt.count(b"\n")
    candidates = [*_UNICODE] if garbled else [*_UNICODE, _WESTERN]
    # A table is not prose: at the usual threshold, "Télé" on every row is too messy to be UTF-8.
    found = from_bytes(excerpt, cp_isolation=candidates, threshold=100, preemptive_behaviour=False)
    if fitting := {encoding for match in found for encoding in match.could_be_from_charset}:
        return min(fitting, key=candidates.index)
    raise InputError(
        f"{name}: it is not UTF-8 or {_WESTERN}. Set source.encoding, for example to cp1251, gbk "
        "or shift_jis. If it is not text, give it the ending of its format, such as .xlsx."
    )


def _excerpt(path: Path) -> bytes:
    """Return the first lines that are not ASCII, so that a large file is never held whole."""
    with path.open("rb") as file:
        if b"\0" in (start := file.read(256))[:4]:
            return start  # UTF-16 and UTF-32 cannot be cut into lines as bytes.
        file.seek(0)
        while block := file.read(_BLOCK_BYTES) + file.readline(_BLOCK_BYTES):
            if not block.isascii():
                cut = len(block) == 2 * _BLOCK_BYTES
                lines = (block.rstrip(bytes(range(128, 256))) if cut else block).splitlines()
                return b"\n".join([line for line in lines if not line.isascii()][:500])
    return b""
