"""Text in any encoding, turned into a UTF-8 file."""

import re
import shutil
from pathlib import Path

from recsys.errors import InputError

_UNICODE = ("utf_8", "utf_16", "utf_32")
_WESTERN = "cp1252"
_NO_WESTERN_WORD = re.compile(rb"[\x80-\xff]{4}|(\x83.){3}")
"""Nearly any bytes are valid cp1252, but its accents never come four in a row, as Ñîëÿðèñ."""
_BLOCK_BYTES = 2**20


def as_utf8(
    path: Path, name: str, encoding: str | None, scratch: Path, published_in: str | None = None
) -> tuple[Path, list[str]]:
    """The file itself or its UTF-8 copy, with a note if the encoding is a guess.

    `published_in` is the encoding of a known data set, unless it has been saved again as Unicode.
    """
    notes = []
    if encoding is None:
        excerpt = _excerpt(path)
        encoding = _first_that_fits(excerpt, name, [*_UNICODE, published_in or _WESTERN])
        if encoding not in (*_UNICODE, published_in):
            _refuse_garbled(excerpt, name)
            notes.append(
                f"{name} is not UTF-8, and was read as {encoding}. If its text is not in a "
                "Western European language, or looks wrong, set source.encoding."
            )
    if encoding in ("utf_8", "utf-8"):
        return path, notes
    target = scratch / "utf-8"
    with path.open(encoding=encoding) as text, target.open("w", encoding="utf-8") as copy:
        shutil.copyfileobj(text, copy)
    return target, notes


def _first_that_fits(excerpt: bytes, name: str, candidates: list[str]) -> str:
    from charset_normalizer import from_bytes

    # A table is not prose: at the usual threshold, "Télé" on every row is too messy to be UTF-8.
    found = from_bytes(excerpt, cp_isolation=candidates, threshold=100, preemptive_behaviour=False)
    if fitting := {encoding for match in found for encoding in match.could_be_from_charset}:
        return min(fitting, key=candidates.index)
    raise InputError(
        f"{name}: it is not UTF-8 or {candidates[-1]}. Set source.encoding or, if it is not text, "
        "give it the ending of its format, such as .xlsx."
    )


def _refuse_garbled(excerpt: bytes, name: str) -> None:
    if 4 * len(_NO_WESTERN_WORD.findall(excerpt)) > excerpt.count(b"\n"):
        raise InputError(
            f"{name}: it is not UTF-8, and as {_WESTERN} its text is garbled. Set source.encoding, "
            "for example to cp1251, gbk or shift_jis, or save it as UTF-8."
        )


def _excerpt(path: Path) -> bytes:
    """The first lines that are not ASCII, so that a large file is never held whole."""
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
