"""JSON Lines, or one JSON array of objects. Every value is read as text."""

import glob
from pathlib import Path
from tempfile import TemporaryDirectory

from recsys.errors import InputError
from recsys.sources.columns import Wanted
from recsys.sources.formats.decoding import as_utf8
from recsys.sources.formats.part import MALFORMED, Part
from recsys.sources.source import Dialect

_KEYS = "select distinct unnest(json_keys(json)) as key from {objects} order by key limit 10000"


def read_json(path: Path, name: str, wanted: Wanted, dialect: Dialect) -> list[Part]:
    import duckdb

    with TemporaryDirectory() as scratch, duckdb.connect() as database:
        text, notes = as_utf8(path, name, dialect.encoding, Path(scratch))
        with text.open(encoding="utf-8-sig", errors="replace") as file:
            start = file.read(2**16).lstrip()
        if not start:
            return []
        objects = "read_json_objects($file, format='newline_delimited', ignore_errors=true)"
        if start.startswith("[") or start.partition("\n")[0].strip() == "{":
            objects = "read_json_objects($file, format='auto')"
        given: dict[str, object] = {"file": glob.escape(str(text))}
        try:
            database.execute("set enable_progress_bar = false")
            keys = database.execute(_KEYS.format(objects=objects), given).fetchall()
            header = [key for (key,) in keys]
            if not header:
                raise InputError(f"{name}: no line is a JSON object. Write one on each line.")
            chosen = wanted.choose(header, name)
            given["paths"] = [_pointer(header[at]) for at in chosen.values()]
            cells = ", ".join(f"cells[{at + 1}]" for at in range(len(chosen)))
            table = database.sql(
                f"select {cells}, malformed from (select json_extract_string(json, $paths) as "
                f"cells, json_type(json) is distinct from 'OBJECT' as malformed from {objects})",
                params=given,
            ).to_arrow_table()
        except duckdb.Error as error:
            cause = str(error).splitlines()[0]
            raise InputError(f"{name}: it is not valid JSON ({cause}). Export it again.") from None
    columns = dict(zip([*chosen, MALFORMED], table.columns, strict=True))
    return [Part(name, header, chosen, columns, notes=tuple(notes))]


def _pointer(key: str) -> str:
    return "/" + key.replace("~", "~0").replace("/", "~1")
