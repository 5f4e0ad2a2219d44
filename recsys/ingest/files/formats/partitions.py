"""Spark and Hive keep a partition's column in the names of its folders alone."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from recsys.ingest.columns.cells import TEXT, Column
from recsys.ingest.files.formats.part import FilePart, RowBatch


def partition_of(path: Path) -> dict[str, str | None]:
    """As text, since `item=007` is an id."""
    keys = {folder.partition("=")[0]: TEXT for folder in path.parts[:-1] if "=" in folder}
    if not keys:
        return {}
    from pyarrow import dataset

    hive = dataset.partitioning(pa.schema(keys), flavor="hive")
    return dataset.get_partition_keys(hive.parse(path.as_posix()))


def with_partition(part: FilePart, keys: dict[str, str | None], seen: dict[str, list]) -> FilePart:
    """`seen` has each key's values in all the files, by which its role is judged."""
    width = len(part.header)
    header = [*part.header, *(key for key in keys if key not in part.header)]

    def sample(at: int) -> Column:
        if at < width:
            return part.sample(at)
        return pa.array([keys[header[at]]] * len(part.sample(0)) + seen[header[at]], TEXT)

    def read(places: list[int]) -> Iterator[RowBatch]:
        values = {at: pa.scalar(keys[header[at]], TEXT) for at in places if at >= width}
        for batch in part.read([at for at in places if at < width] or [0]):
            more = {
                at: pa.chunked_array([pa.repeat(one, len(batch))]) for at, one in values.items()
            }
            yield replace(batch, columns=batch.columns | more)

    return replace(part, header=header, sample=sample, read=read)
