"""DuckDB reads JSON Lines, or one JSON array of objects. Every value is read as text."""

import glob
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pyarrow as pa

from recsys.errors import InputError
from recsys.ingest.columns.names import INSIDE
from recsys.ingest.columns.spec import SAMPLE_ROWS, ColumnSpec
from recsys.ingest.files.formats.part import MALFORMED, FilePart, RowBatch, with_records
from recsys.ingest.files.formats.unpacking import as_utf8
from recsys.ingest.source import Dialect

_LINES = "read_json_objects($file, format='newline_delimited', ignore_errors=true)"
_WHOLE = "read_json_objects($file, format='auto')"
_KEYS = "select distinct unnest(json_keys(json)) as key from {} order by key limit 10000"
_FIELDS = """select key, list(distinct field order by field) from (
    select key, unnest(json_keys(record)) as field from (
        select entry.key, unnest(json_extract(entry.value, '$[*]')) as record
        from {} as objects, json_each(objects.json) as entry where entry.type = 'ARRAY'))
    group by key order by key"""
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

        header = query(_KEYS.format(objects))["key"].to_pylist()
        if not header:
            raise InputError(f"{name}: no line is a JSON object. Write one on each line.")
        lists = {} if spec.fits(header) else query(_FIELDS.format(objects)).to_pydict()
        key, header = with_records(header, dict(zip(*lists.values(), strict=True)), spec, name)
        table = _JsonTable(query, objects, header, key)
        yield FilePart(name, header, table.sample, table.read, notes=notes)


@dataclass(frozen=True)
class _JsonTable:
    """An open JSON file is sampled and read through the `header` that was made for it."""

    query: Callable[..., pa.Table]
    objects: str
    """This SQL expression gives a row for each object of the file."""
    header: list[str]
    record_list: str | None
    """If the rows are the records of a list, this key holds the list."""

    def read(self, places: list[int]) -> list[RowBatch]:
        return [RowBatch(self._select(places, self.objects))]

    def sample(self, place: int) -> pa.ChunkedArray:
        return self._samples[place]

    @cached_property
    def _samples(self) -> dict[int, pa.ChunkedArray]:
        some = f"(select json from {self.objects} order by hash(json) limit {SAMPLE_ROWS})"
        return self._select([*range(len(self.header))], some)

    def _select(self, places: list[int], objects: str) -> dict[int, pa.ChunkedArray]:
        inside, given = f"{self.record_list}{INSIDE}", {}
        paths = [_pointer(self.header[at]) for at in places]
        if self.record_list:
            objects, given = _RECORDS.format(objects), {"list": _pointer(self.record_list)}
            paths = [path.replace(_pointer(inside), "/", 1) for path in paths]
        sources = ["inner_" if self.header[at].startswith(inside) else "outer_" for at in places]
        cells = ", ".join(f"{source}[{number}]" for number, source in enumerate(sources, 1))
        inner = "json_extract_string(record, $paths) as inner_, " if self.record_list else ""
        table = self.query(
            f"select {cells}, malformed from (select {inner}json_extract_string(json, $paths) as "
            f"outer_, json_type(json) is distinct from 'OBJECT' as malformed from {objects})",
            paths=paths,
            **given,
        )
        return dict(zip([*places, MALFORMED], table.columns, strict=True))


def _pointer(key: str) -> str:
    """Write a key as a JSON Pointer (RFC 6901)."""
    return "/" + key.replace("~", "~0").replace("/", "~1")
