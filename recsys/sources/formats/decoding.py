"""Text in any encoding, turned into a UTF-8 file."""

import shutil
from pathlib import Path

from recsys.errors import InputError

_ACCEPTED = ("utf_8", "utf_16", "utf_32", "cp1252")
"""Other code pages are told apart too seldom: "Misérables" passes for cp1250 and "£" for cp932."""
_BLOCK_BYTES = 2**20


def as_utf8(path: Path, name: str, encoding: str | None, scratch: Path) -> tuple[Path, list[str]]:
    """The file itself or its UTF-8 copy, with a note if the encoding is a guess."""
    notes = []
    if encoding is None and (encoding := _detect(path, name)) == "cp1252":
        notes.append(f"{name} was read as cp1252. If accents look wrong, set source.encoding.")
    if encoding in ("utf_8", "utf-8"):
        return path, notes
    target = scratch / "utf-8"
    with path.open(encoding=encoding) as text, target.open("w", encoding="utf-8") as copy:
        shutil.copyfileobj(text, copy)
    return target, notes


def _detect(path: Path, name: str) -> str:
    from charset_normalizer import from_bytes

    found = from_bytes(_evidence(path), preemptive_behaviour=False)
    fitting = {encoding for match in found for encoding in match.could_be_from_charset}
    if accepted := next((encoding for encoding in _ACCEPTED if encoding in fitting), None):
        return accepted
    likeliest = f" It may be {best.encoding}." if (best := found.best()) else ""
    raise InputError(
        f"{name}: it is not UTF-8, and its encoding is not certain.{likeliest} Set source.encoding "
        "or, if it is not text, give it the ending of its format, such as .parquet."
    )


def _evidence(path: Path) -> bytes:
    """The first lines that are not ASCII. Among rows of ids and dates they would go unseen."""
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
