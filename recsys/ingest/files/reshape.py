"""`source.reshape` is one DuckDB query, whose result takes the place of the events' files.

Our own readers copy each table that the query names to Parquet, so its cells stay as they were
written. DuckDB may open those copies and nothing else. It streams the result to another Parquet
file, so neither the tables nor the result need fit in memory.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import reduce
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from recsys.errors import InputError
from recsys.ingest.columns.cells import TEXT, as_text, is_text
from recsys.ingest.columns.roles import any_columns
from recsys.ingest.columns.suggestions import identifier
from recsys.ingest.columns.table import Origin
from recsys.ingest.files.formats.part import MALFORMED, FilePart, partition_of, with_partition
from recsys.ingest.files.formats.unpacking import COMPRESSED
from recsys.ingest.files.reader import opened
from recsys.ingest.source import ALL_EVENTS, Source

if TYPE_CHECKING:
    from duckdb import DuckDBPyRelation

QUERIED = "reshape:"
"""Among a source's tables, this starts the key of a file or subfolder that the query names."""
_FILE = "_recsys_file"
"""In a table's copy, this column tells its files apart."""
_SETTINGS: dict = {
    # A second thread, or spilling at another point, would change the order of the rows.
    "threads": 1,
    "memory_limit": "1GiB",
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
}
_CLOCK = re.compile(
    r"(now|today|transaction_timestamp)\(0\)|(age|ago)\(1\)"
    r"|(get_current_|current_|current_local|local)(date|time|timestamp)(\(0\))?"
)
"""These keywords, and these functions with so many arguments, read the clock."""


def by_table_name(paths: Iterable[Path]) -> dict[str, list[Path]]:
    """Group files and folders under the names by which a query knows them, in lower case.

    Each has its own name without the ending. Drops such as `orders_1.csv` and `orders_2.csv` are
    also one table, `orders`, unless a file has that name. Such names come first.
    """
    own, drops = defaultdict(list), defaultdict(list)
    for path in dict.fromkeys(paths):
        bare = path.with_suffix("") if path.suffix.lower() in COMPRESSED else path
        own[name := (path.name if path.is_dir() else bare.stem).lower()].append(path)
        drops[re.sub(r"(?<=[^\W\d_])[\W\d_]+$", "", name)].append(path)
    return drops | own


def tables_named(query: str) -> set[str]:
    """Give the names of the tables that a query reads. Stop unless it is one repeatable SELECT."""
    import duckdb

    with duckdb.connect(config=_SETTINGS) as database:
        [(tree,)] = database.execute("select json_serialize_sql(?::varchar)", [query]).fetchall()
    parsed = json.loads(tree)
    if len(parsed.get("statements", ())) != 1:
        cause = f" ({parsed['error_message']})" if parsed.get("error_type") == "parser" else ""
        raise InputError(f"source.reshape: it must be one SELECT query of DuckDB{cause}.")
    for node in _nodes(parsed):
        name = node.get("function_name") or ".".join(node.get("column_names", ()))
        arguments = node.get("arguments", node.get("children", ()))  # It varies by release.
        if _CLOCK.fullmatch(name.lower() + f"({len(arguments)})" * ("function_name" in node)):
            raise InputError(
                f"source.reshape: {name} would give other rows on another day, while the cache "
                "keeps the first. Write the date itself."
            )
    return {node["table_name"].lower() for node in _nodes(parsed) if "table_name" in node}


def _nodes(tree: object) -> Iterator[dict]:
    """Give every node of a query's syntax tree."""
    if isinstance(tree, dict):
        yield tree
        tree = [*tree.values()]
    for branch in tree if isinstance(tree, list) else ():
        yield from _nodes(branch)


@contextmanager
def reshaped(
    tables: Mapping[str, Sequence[Origin]], source: Source, notes: list[str]
) -> Iterator[tuple[Sequence[Origin], Sequence[Origin]]]:
    """Yield the events and the held-out events, as any query makes them from the `tables`."""
    if not source.reshape:
        yield tables["events"], tables.get("held_out", ())
        return
    known = _by_name(tables)
    read = {name: known[name] for name in sorted(tables_named(source.reshape) & known.keys())}
    events = {*map(_identity, tables["events"])}
    of_events = [name for name in read if _identity(read[name][0]) in events]
    inputs = {"events": read}
    if held_out := tables.get("held_out"):
        if len(of_events) != 1:
            raise InputError(
                "source.reshape: the test file takes the place of the query's table of events, so "
                f"there must be one. Call the events {ALL_EVENTS} in the query."
            )
        inputs["held_out"] = read | {of_events[0]: held_out}
    side = source.model_copy(update={"header": [], "sheets": [], "delimiter": None})
    notes.append(f"source.reshape made the events from {', '.join(read)}.")
    with TemporaryDirectory() as scratch:
        results = {}
        for key, named in inputs.items():
            copies = {
                name: _copied(origins, name, source if name in of_events else side, scratch, notes)
                for name, origins in named.items()
            }
            results[key] = [Path(scratch, "source.reshape" + " (test)" * (key != "events"))]
            _run(source, copies, results[key][0], sorted(known))
        yield results["events"], results.get("held_out", ())


def _by_name(tables: Mapping[str, Sequence[Origin]]) -> dict[str, Sequence[Origin]]:
    """Name all that a query may read. A data frame goes by its table, such as `items`."""
    given = {key: origins for key, origins in tables.items() if origins and key != "held_out"}
    files = [one for origins in given.values() for one in origins if isinstance(one, Path)]
    keyed = {
        key.removeprefix(QUERIED): origins
        for key, origins in given.items()
        if key.startswith(QUERIED) or not isinstance(origins[0], Path)
    }
    return {ALL_EVENTS: tables["events"], **by_table_name(files), **keyed}


def _identity(origin: Origin) -> Path | int:
    return origin if isinstance(origin, Path) else id(origin)


def _copied(
    origins: Sequence[Origin], name: str, source: Source, scratch: str, notes: list[str]
) -> list[str]:
    """Copy a table to Parquet files, and account for the rows that cannot be split into cells."""
    files: list[str] = []
    for origin in origins:
        label = origin.name if isinstance(origin, Path) else name
        keys = partition_of(origin) if isinstance(origin, Path) else {}
        with opened(origin, label, any_columns(), source) as parts:
            for part in parts:
                whole = with_partition(part, keys, {})
                copies, rows, bad = _copied_part(whole, len(files), scratch)
                said = f"{part.name}: {bad:,} of {rows:,} rows are malformed"
                if bad > source.max_rejected * rows:
                    raise InputError(f"{said}. Mend them, or raise source.max_rejected.")
                notes += [*part.notes, *[f"{said}, and are left out."] * (bad > 0)]
                files += copies
    if not files:
        raise InputError(f"source.reshape: the table {name} is empty. Export it again.")
    return files


def _copied_part(part: FilePart, number: int, scratch: str) -> tuple[list[str], int, int]:
    """Write a file for each batch. Give the files, and the numbers of rows and malformed rows."""
    header = {at: cell.strip() for at, cell in enumerate(part.header) if cell.strip()}
    files: list[str] = []
    folder, rows, bad = mkdtemp(dir=scratch), 0, 0
    for batch in part.read([*header]):
        if batch.start == 0:
            files, rows, bad = [], 0, 0
        columns = [_with_nulls(batch.columns[at]) for at in header]
        table = pa.table([*columns, pa.repeat(number, len(batch))], [*header.values(), _FILE])
        malformed = batch.columns.get(MALFORMED, pa.repeat(False, len(table))).fill_null(False)
        skipped = [malformed, reduce(pc.and_, map(pc.is_null, columns))]
        if all(map(is_text, columns)):  # The header comes again where files were joined.
            same = map(pc.equal, columns, header.values())
            skipped.append(reduce(pc.and_, same).fill_null(False))
        files.append(f"{folder}/{len(files)}.parquet")
        pq.write_table(table.filter(pc.invert(reduce(pc.or_, skipped))), files[-1])
        rows, bad = rows + len(table), bad + (pc.sum(malformed).as_py() or 0)
    return files, rows, bad


def _with_nulls(column: pa.ChunkedArray) -> pa.ChunkedArray | pa.Array:
    """Trim a column of text, and make its empty cells NULL."""
    if not is_text(column):
        return column
    text = as_text(column)
    return pc.if_else(pc.equal(text, ""), pa.scalar(None, TEXT), text)


def _rows_of(copies: "DuckDBPyRelation", adds_up: bool) -> "DuckDBPyRelation":
    """Give a table's rows. If equal rows add up, those that overlapping drops repeat must not."""
    cells = ", ".join(identifier(name) for name in copies.columns if name != _FILE)
    if adds_up:
        copies = copies.select("*, row_number() over () as _recsys_row")
        copy = f"row_number() over (partition by {cells}, {_FILE} order by _recsys_row)"
        copies = copies.select(f"*, {copy} as _recsys_copy")
        first = f"min({_FILE}) over (partition by {cells}, _recsys_copy)"
        copies = copies.select(f"*, {first} as _recsys_first").filter(f"{_FILE} = _recsys_first")
        copies = copies.order("_recsys_row")
    return copies.select(cells)


def _run(source: Source, copies: Mapping[str, list[str]], result: Path, known: list[str]) -> None:
    """Run the query where it can open only the `copies`, and write its rows to `result`."""
    import duckdb

    with duckdb.connect(config=_SETTINGS | {"temp_directory": f"{result}.spill"}) as database:
        try:
            for name, files in copies.items():
                table = database.read_parquet(files, union_by_name=True, hive_partitioning=False)
                _rows_of(table, source.duplicates == "add").create_view(name)
            allowed = [file for files in copies.values() for file in files]
            database.execute("set allowed_paths = ?", [allowed])
            database.execute("set timezone = ?", [source.zone])
            database.execute(
                "select setseed(0); set enable_progress_bar = false; "
                "set enable_external_access = false; set lock_configuration = true"
            )
            batches = pa.RecordBatchReader.from_stream(database.sql(str(source.reshape)))
            # Compressed, a regular result could be taken for a decompression bomb.
            with pq.ParquetWriter(result, batches.schema, compression="none") as writer:
                for batch in batches:
                    writer.write_batch(batch)
        except (duckdb.Error, pa.ArrowException, OSError) as error:
            cause = " ".join(str(error).partition("\n\n")[0].split())[:500].rstrip(".")
            raise InputError(
                f"source.reshape: {cause}. The query can read only the source's tables "
                f"({', '.join(known[:20])}). Cells of text files are text, so cast a number, as "
                "in price::double."
            ) from None
