"""Text in any encoding, turned into a UTF-8 file."""

import re
import shutil
from pathlib import Path

from recsys.errors import InputError

_UNICODE = ["utf_8", "utf_16", "utf_32"]
_OTHER_SCRIPTS = ["cp1251", "koi8_r", "cp932", "euc_jp", "gb18030", "big5", "cp949", "cp1253"]
"""Offered in the message and never assumed: the library takes "£20" for cp932."""
_UNBROKEN = re.compile(rb"[\x80-\xff]{4}|(\x83.){3}")
"""Accents come one or two at a time, and other scripts (katakana too) in whole words."""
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

    evidence = _evidence(path)
    latin = 4 * len(_UNBROKEN.findall(evidence)) <= evidence.count(b"\n")
    accepted = [*_UNICODE, "cp1252"] if latin else _UNICODE
    candidates = accepted if latin else accepted + _OTHER_SCRIPTS
    # A table is not prose: at the usual threshold, "Télé" on every row is too messy to be UTF-8.
    found = from_bytes(evidence, cp_isolation=candidates, threshold=100, preemptive_behaviour=False)
    fitting = {encoding for match in found for encoding in match.could_be_from_charset}
    if first := next((encoding for encoding in accepted if encoding in fitting), None):
        return first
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
