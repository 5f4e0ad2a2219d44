"""DuckDB reads JSON Lines, or one JSON array of objects. Every value is read as text."""

import glob
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, reduce
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pyarrow as pa

from recsys.errors import InputError
from recsys.ingest.columns.names import INSIDE
from recsys.ingest.columns.spec import SAMPLE_ROWS, ColumnSpec
from recsys.ingest.files.formats.part import (
    MALFORMED,
    FilePart,
    RowBatch,
    Shape,
    fields_of,
    with_records,
)
from recsys.ingest.files.formats.unpacking import as_utf8
from recsys.ingest.source import Dialect

_LINES = "read_json_objects($file, format='newline_delimited', ignore_errors=true)"
_WHOLE = "read_json_objects($file, format='auto')"
_SHAPES = "select distinct json_structure(json) as shape from {} where json_type(json) = 'OBJECT'"
_MOST_KEYS = 10_000
_AS_LIST = """if({0} like '[%' and json_valid({0}), json_extract_string({0}, '$[*]'),
    list_filter([{0}], lambda cell: cell is not null))"""
_STRETCHES = f"""(select json from (select json, row_number() over () as line from {{}}
    order by hash(line // 100), line limit {SAMPLE_ROWS}) order by line)"""
"""This draws stretches of a hundred objects, which keep an order's lines together."""
_RECORDS = """(select json, unnest(if(json_type(json) = 'OBJECT',
    json_extract(json_extract(json, $list), '$[*]'), [null])) as record from {})"""


def read_json(path: Path, name: str, spec: ColumnSpec, dialect: Dialect) -> Iterator[FilePart]:
    """Open a JSON file as one part, or as none if the file is blank."""
    import duckdb

    with TemporaryDirectory() as scratch, duckdb.connect() as database:
        text, notes = as_utf8(path, name, dialect.encoding, Path(scratch))
        with text.open(encoding="utf-8-sig", errors="replace") as file:
            start = file.read(2**16).lstrip()
        if not start:
            return
        whole = start.startswith("[") or start.partition("\n")[0].strip() == "{"
        objects, given = _WHOLE if whole else _LINES, {"file": glob.escape(str(text))}
        database.execute("set enable_progress_bar = false")

        def query(sql: str, **more: Any) -> pa.Table:
            try:
                return database.sql(sql, params=given | more).to_arrow_table()
            except duckdb.Error as error:
                cause = str(error).splitlines()[0]
                message = f"{name}: it is not valid JSON ({cause}). Export it again."
                raise InputError(message) from None

        shapes = map(json.loads, query(_SHAPES.format(objects))["shape"].to_pylist())
        row = _sorted(reduce(_merged, shapes, None))
        if not row or not isinstance(row, dict):
            raise InputError(f"{name}: no line is a JSON object. Write one on each line.")
        key, header = with_records(row, spec, name)
        fields = {".".join(path): (path, shape) for path, shape in fields_of(row)}
        if key:
            inner = fields_of(fields[key][1][0])  # type: ignore[arg-type, index]
            fields |= {key + INSIDE + ".".join(path): (path, shape) for path, shape in inner}
        pointers = {one: _pointer(path) for one, (path, _) in fields.items()}
        lists = {one for one, (_, shape) in fields.items() if shape == [None] and spec.flattens}
        table = _JsonTable(query, objects, header[:_MOST_KEYS], key, pointers, lists)
        yield FilePart(name, table.header, table.sample, table.read, notes=notes)


def _merged(known: Shape, structure: Any) -> Shape:
    """Add to a shape what DuckDB found in one value. A record or a list outranks a cell."""
    if isinstance(structure, dict):
        known = known if isinstance(known, dict) else {}
        for key, inner in structure.items():
            known[key] = _merged(known.get(key), inner)
    elif isinstance(structure, list) and not isinstance(known, dict):
        return [_merged(known[0] if known else None, structure[0])]
    return known


def _sorted(shape: Shape) -> Shape:
    """Put every record's fields in the order of their names, whatever that of the lines."""
    if isinstance(shape, dict):
        return {key: _sorted(shape[key]) for key in sorted(shape)}
    return shape and [_sorted(shape[0])]


@dataclass(frozen=True)
class _JsonTable:
    """An open JSON file is sampled and read through the `header` that was made for it."""

    query: Callable[..., pa.Table]
    objects: str
    """This SQL expression gives a row for each object of the file."""
    header: list[str]
    record_list: str | None
    """If the rows are the records of a list, this key holds the list."""
    pointers: dict[str, str]
    """Each column is at this JSON Pointer in its object, or in its record of that list."""
    lists: set[str]
    """These columns hold lists of cells, and are read as lists of text."""

    def read(self, places: list[int]) -> list[RowBatch]:
        return [RowBatch(self._select(places, self.objects))]

    def sample(self, place: int) -> pa.ChunkedArray:
        return self._samples[place]

    @cached_property
    def _samples(self) -> dict[int, pa.ChunkedArray]:
        return self._select([*range(len(self.header))], _STRETCHES.format(self.objects))

    def _select(self, places: list[int], objects: str) -> dict[int, pa.ChunkedArray]:
        inside, given = f"{self.record_list}{INSIDE}", {}
        paths = [self.pointers[self.header[at]] for at in places]
        if self.record_list:
            objects, given = _RECORDS.format(objects), {"list": self.pointers[self.record_list]}
        sources = ["inner_" if self.header[at].startswith(inside) else "outer_" for at in places]
        forms = [_AS_LIST if self.header[at] in self.lists else "{}" for at in places]
        cells = ", ".join(forms[at].format(f"{one}[{at + 1}]") for at, one in enumerate(sources))
        inner = "json_extract_string(record, $paths) as inner_, " if self.record_list else ""
        table = self.query(
            f"select {cells}, malformed from (select {inner}json_extract_string(json, $paths) as "
            f"outer_, json_type(json) is distinct from 'OBJECT' as malformed from {objects})",
            paths=paths,
            **given,
        )
        return dict(zip([*places, MALFORMED], table.columns, strict=True))


def _pointer(path: tuple[str, ...]) -> str:
    """Write a field's path as a JSON Pointer (RFC 6901)."""
    return "".join("/" + key.replace("~", "~0").replace("/", "~1") for key in path)
