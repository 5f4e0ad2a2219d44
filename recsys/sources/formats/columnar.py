"""Parquet files and data frames, whose columns have types."""

from pathlib import Path
from urllib.parse import unquote
from zoneinfo import ZoneInfo

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from recsys.sources.cells import TEXT
from recsys.sources.columns import Wanted
from recsys.sources.formats.part import Part
from recsys.sources.formats.unpacking import refuse_bomb
from recsys.sources.source import Dialect

BATCH_ROWS = 2**18


def read_parquet(path: Path, name: str, wanted: Wanted, dialect: Dialect) -> list[Part]:
    with pq.ParquetFile(path, pre_buffer=False, buffer_size=2**20) as file:
        header = file.schema_arrow.names
        # Spark and Hive keep a partition's column in the folder's name alone.
        keys = dict(folder.split("=", 1) for folder in path.parts[:-1] if "=" in folder)
        keys = {key: value for key, value in keys.items() if key not in header}
        header = [*header, *keys]
        chosen = wanted.choose(header, name)
        rows = file.metadata.num_rows
        refuse_bomb(name, path.stat().st_size, rows * 8 * len(chosen))
        stored = [header[at] for at in set(chosen.values()) if header[at] not in keys]
        # In batches, since whole columns take twice their size to decode.
        batches = list(file.iter_batches(BATCH_ROWS, columns=stored))
        table = pa.Table.from_batches(batches) if batches else file.read(stored)
    for key, value in keys.items():
        if header.index(key) in chosen.values():
            table = table.append_column(key, pa.repeat(pa.scalar(unquote(value), TEXT), rows))
    return [Part(name, header, chosen, {role: table[header[at]] for role, at in chosen.items()})]


def stated_zone(path: Path) -> str | None:
    """The zone that a Parquet file's writer, such as the scraper, gave for the whole log."""
    try:
        zone = (pq.read_schema(path).metadata or {})[b"recsys.timezone"].decode()
        return ZoneInfo(zone).key
    except (KeyError, ValueError, OSError):
        return None


def read_frame(frame: pd.DataFrame, name: str, wanted: Wanted) -> Part:
    if any(level is not None and level not in frame for level in frame.index.names):
        frame = frame.reset_index()
    header = [str(label) for label in frame.columns]
    chosen = wanted.choose(header, name)
    columns = {role: to_arrow(frame.iloc[:, at]) for role, at in chosen.items()}
    return Part(name, header, chosen, columns)


def to_arrow(cells: pd.Series) -> pa.ChunkedArray:
    """A column with its type or, if its cells are of several types, as text."""
    try:
        # Arrow would give every datetime object the zone of the first.
        mixed = cells.dtype == object and pd.api.types.infer_dtype(cells).startswith("date")
        column = pa.array(cells.astype("str") if mixed else cells, from_pandas=True)
    except (pa.ArrowException, OverflowError):
        column = pa.array(cells.astype("str"), TEXT, from_pandas=True)
    return column if isinstance(column, pa.ChunkedArray) else pa.chunked_array([column])
