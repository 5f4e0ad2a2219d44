"""This module reads runs and judgements as search tools write them.

A file has TREC's lines, or JSON keyed by user and then by item:

    run:    u Q0 a 1 0.9 model     {"u": {"a": 0.9}}
    qrels:  u 0 a 1                {"u": {"a": 1}}
"""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from recsys.errors import InputError
from recsys.frames import STRING, to_pandas
from recsys.ingest.columns.cells import TEXT
from recsys.ingest.columns.spec import ColumnSpec
from recsys.ingest.columns.table import Origin, SourceTable
from recsys.ingest.files.formats.unpacking import unpack
from recsys.ingest.files.reader import read_table
from recsys.ingest.source import Dialect

ITERATION = "iteration"
_NUMBER = r"[-+]?\.?\d[-+.\deE]*"
_RUN = rf"(\S+\s+){{3}}{_NUMBER}\s+{_NUMBER}\s+\S.*"
_OTHER_FORMATS = {".csv", ".jsonl", ".ndjson", ".parquet", ".pq", ".xlsx"}


@dataclass(frozen=True)
class TrecFormat:
    """A format gives the pattern of a TREC file's first line, and the names of its fields."""

    pattern: str
    fields: tuple[str, ...]
    value: str
    """In JSON, the number under each item stands for this field."""


RUN = TrecFormat(_RUN, ("user_id", ITERATION, "item_id", "place", "score", "model"), "score")
QRELS = TrecFormat(
    rf"(?!{_RUN})(\S+\s+){{3}}-?\d\d?(\.0+)?(\s.*)?",
    ("user_id", ITERATION, "item_id", "relevance"),
    "relevance",
)


def read_by_query(
    origins: Sequence[Origin], trec: TrecFormat, spec: ColumnSpec, dialect: Dialect, name: str
) -> SourceTable:
    """Read a table from files in the `trec` format, its JSON forms, or any ordinary format."""
    frames = [None if dialect.header else _read_frame(origin, trec, spec) for origin in origins]
    given = [origin if one is None else one for origin, one in zip(origins, frames, strict=True)]
    table = read_table(given, spec, dialect, name)
    files = zip(table.origins, table.files, strict=True)
    names = [one if frames[at] is None else Path(origins[at]).name for at, one in files]
    return replace(table, files=names)


def _read_frame(origin: Origin, trec: TrecFormat, spec: ColumnSpec) -> pd.DataFrame | None:
    """Return the rows of a TREC file or its JSON forms, or None for any other origin."""
    if isinstance(origin, pd.DataFrame) or _OTHER_FORMATS & {*map(str.lower, origin.suffixes)}:
        return None
    with TemporaryDirectory() as scratch:
        try:
            path = unpack(origin, origin.name, Path(scratch))
            with path.open(encoding="utf-8-sig") as file:
                if path.suffix.lower() == ".json":
                    content = json.load(file, parse_int=str, parse_float=str)
                    return _from_nested_json(content, trec, spec)
                first = re.search(r"(?m)^\s*([^#\s].*)", file.read(2**16))
                if not first or not re.fullmatch(trec.pattern, first[1].strip()[:1000]):
                    return None
                file.seek(0)
                lines = pc.split_pattern(pa.array([file.read()], TEXT), "\n").flatten()
        except Exception:  # The table reader meets the same damage, and words it.
            return None
    return _split_fields(lines, origin.name, trec.fields)


def _split_fields(lines: pa.Array, name: str, names: Sequence[str]) -> pd.DataFrame | None:
    """Split lines on whitespace. As in trec_eval, comments and further fields do not count."""
    lines = pc.utf8_trim_whitespace(lines)
    real = pc.match_substring_regex(lines, "^[^#]")
    cells = pc.utf8_split_whitespace(lines.filter(real))
    if (short := pc.index(pc.less(pc.list_value_length(cells), len(names)), True).as_py()) >= 0:
        raise InputError(
            f"{name}: row {pc.indices_nonzero(real)[short].as_py() + 1} is cut short. "
            f"Each line of this TREC file needs {len(names)} fields."
        )
    fields = pa.table({field: pc.list_element(cells, at) for at, field in enumerate(names)})
    rounds, items = (pc.count_distinct(fields[one]).as_py() for one in (ITERATION, "item_id"))
    # A log with no header has its items in the second field.
    return to_pandas(fields) if rounds <= items else None


def _from_nested_json(content: object, trec: TrecFormat, spec: ColumnSpec) -> pd.DataFrame | None:
    """Read `{user: {item: number}}` or `{user: [item]}`, unless the keys are columns' names.

    pandas saves the columns of a table in the same two shapes.
    """
    if not isinstance(content, dict) or not content or spec.fits([*content][:1000]):
        return None
    if all(isinstance(items, list) for items in content.values()):
        return pd.DataFrame({"user_id": [*content], "items": [*map(json.dumps, content.values())]})
    if all(isinstance(items, dict) for items in content.values()):
        rows = [(user, *pair) for user, items in content.items() for pair in items.items()]
        return pd.DataFrame(rows, columns=["user_id", "item_id", trec.value], dtype=STRING)
    return None
