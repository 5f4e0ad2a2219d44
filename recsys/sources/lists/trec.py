"""TREC's run and qrels files: no header, and any white space between the fields."""

import csv
import re
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from recsys.errors import InputError
from recsys.sources.formats.unpacking import unpack
from recsys.sources.table import Origin

RUN = r"\S+\s+Q?0\s+\S+\s+\d+\s+[-+.\deE]+\s+\S+", "user_id round item_id place score model"
QRELS = r"\S+\s+Q?0\s+\S+\s+-?\d\d?", "user_id round item_id relevance"
_OTHER_FORMATS = {".csv", ".json", ".jsonl", ".ndjson", ".parquet", ".pq", ".xlsx"}


def read_trec(origin: Origin, form: tuple[str, str]) -> pd.DataFrame | None:
    """The file's fields as text, or None if its first line is not of that form."""
    if isinstance(origin, pd.DataFrame) or _OTHER_FORMATS & {*map(str.lower, origin.suffixes)}:
        return None
    line, names = form
    with TemporaryDirectory() as scratch:
        try:
            path = unpack(origin, origin.name, Path(scratch))
            with path.open(encoding="utf-8-sig", errors="replace") as file:
                first = file.read(1000).strip().partition("\n")[0].strip()
        except Exception:  # The table reader meets the same damage, and words it.
            return None
        return _fields(path, origin.name, names.split()) if re.fullmatch(line, first) else None


def _fields(path: Path, name: str, names: list[str]) -> pd.DataFrame:
    cure = f"Each line of this TREC file needs {len(names)} fields."
    try:
        fields = pd.read_csv(
            path, sep=r"\s+", names=names, dtype="str", na_filter=False, quoting=csv.QUOTE_NONE
        )
    except ValueError as error:
        raise InputError(f"{name}: it cannot be read ({str(error).strip()}). {cure}") from None
    if (short := fields[names[-1]] == "").any():
        raise InputError(f"{name}: row {short.argmax() + 1} is cut short. {cure}")
    return fields
