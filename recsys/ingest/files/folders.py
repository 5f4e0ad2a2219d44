"""The names of a folder's files tell which are the events, the items, the users and the links."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path

from recsys.errors import InputError
from recsys.ingest.columns.clues import is_an_order
from recsys.ingest.files.formats.unpacking import COMPRESSED
from recsys.ingest.files.reader import READERS
from recsys.ingest.files.reshape import QUERIED, by_table_name
from recsys.ingest.source import ALL_EVENTS

TABLES = ("events", "items", "users", "links")
_EXACT = {
    "events": r"u\.data|.+\.inter",
    "items": r".+\.item",
    "users": r".+\.user",
    "links": r".+\.net",
}
# In this order, so that user_ratings.csv is events and user_links.csv is links.
_WORDS = {
    "events": "events|interactions|ratings|transactions|reviews|purchases|order.?(items|lines)",
    "links": "links|scouts|follows",
    "items": "items?|movies|products|meta|catalog|catalogue|books|articles",
    "users": "users?|demographics|customers",
}
_NOT_TABLES = re.compile(r"(?i)readme|licen[cs]e|production|truth|lists?\b|manifest|state\b")
_DATED = re.compile(r"\d{4}[-_./]?\d\d|part[-_.]?\d|=")
_PART = r"part-[\w-]*|\d{6}_\d+|[\w-]*\d{4}_part_\d+"
"""Spark, Hive and Redshift give these names to a table's parts, which may have no ending."""
_NO_DATA = re.compile(r"(?i)\.(crc|md5|sha\d*|dvc|bak|old|orig|te?mp|part|partial|lock)$|~$")
VERSIONED = {
    "_delta_log": "a Delta",
    "metadata/*.metadata.json": "an Iceberg",
    ".hoodie": "a Hudi",
}
_WORKSPACE = ("runs", "stages", "downloads", "workspace")


def table_files(folder: Path, given: dict[str, list[Path]]) -> dict[str, list[Path]]:
    """Return the files of each table. The files that the study names, `given`, are kept.

    With no file named as events, the files with no known name are daily drops of events.
    """
    refuse_versioned([folder / "*"])
    taken = {file for files in given.values() for file in files}
    found: dict[str | None, list[Path]] = {table: [] for table in (*TABLES, None)}
    for path in (path for path in _visible(folder) if path not in taken):
        partition = path.is_dir() and "=" in path.name
        table = None if partition else _table_by_name(path.name)
        if path.is_dir() and (table or _DATED.search(path.name) or path.name.isdigit()):
            found[table] += [file for file in _all_below(path) if file not in taken]
        elif path.is_file() and (table or not _NOT_TABLES.match(path.name)):
            found[table].append(path)
    for table in TABLES:
        found[table] = _tables_among(found[table])
    # MovieLens's links.csv holds the ids that other sites give its films.
    if any(path.name.startswith("movies.") for path in found["items"]):
        found["links"] = [path for path in found["links"] if not path.name.startswith("links.csv")]
    if "events" in given:
        found["events"] = given["events"]
    elif not found["events"]:
        found["events"] = found[None] = _tables_among(found[None])
    else:
        # Drops beside an events.csv may carry it on, and must not be left out in silence.
        drops = [path for path in found[None] if re.match(r"[\d_-]{8,}\.", path.name)]
        found["events"] += _tables_among(drops)
    if not found["events"]:
        inner = [path for path in _visible(folder) if path.is_dir() and path.name not in _WORKSPACE]
        if len(inner) == 1 and not any(found.values()):
            return table_files(inner[0], given)
        raise InputError(
            f"{folder}: it holds no file of events. Name one events, interactions, ratings or "
            f"transactions, with one of the endings {' '.join(READERS)}, or give the file itself."
        )
    for table in (table for table in TABLES if table not in given):
        _refuse_ambiguous(found[table], table, folder)
    return {table: found[table] for table in TABLES} | given


def queried_files(
    folder: Path, given: dict[str, list[Path]], names: set[str]
) -> dict[str, list[Path]]:
    """Return what `table_files` would, for a `source.reshape` that reads the tables of `names`.

    A table of the query is also a side table only if its whole name says so, as `products` does.
    """
    entries = [path for path in _visible(folder) if path.is_dir() or is_table(path)]
    known = by_table_name(entries)
    read = {
        name: [file for one in paths for file in (files_below(one) if one.is_dir() else [one])]
        for name, paths in known.items()
        if name in names
    }
    sides = "|".join(_WORDS[table] for table in TABLES[1:])
    events = [file for name in read if not re.fullmatch(sides, name) for file in read[name]]
    keyed = {QUERIED + name: files for name, files in read.items()}
    if ALL_EVENTS in names - read.keys():
        return table_files(folder, given) | keyed
    if not read and len(entries) == 1 and entries[0].is_dir():
        return queried_files(entries[0], given, names)
    if not any(read.values()):
        listed = ", ".join([ALL_EVENTS, *known][:20])
        raise InputError(f"source.reshape: it reads none of the tables of {folder}: {listed}.")
    return table_files(folder, given | {"events": events or [*chain(*read.values())]}) | keyed


def tables_to_join(folder: Path) -> dict[str, Path]:
    """Give a file of each table by its name in a query, if the names leave the events in doubt."""
    entries = _visible(folder)
    if len(entries) == 1 and entries[0].is_dir():
        return tables_to_join(entries[0])
    of_orders = [one for one in entries if is_an_order(one.name)]
    listed = [one for one in entries if (one in of_orders if one.is_dir() else is_table(one))]
    names: dict[Path, str] = {}
    for name, paths in by_table_name(listed).items():
        names |= {path: name for path in paths if path not in names}
    tables = {name: path for path, name in names.items() if not _NOT_TABLES.match(name)}
    kinds = {path: _table_by_name(path.name) for path in tables.values()}
    doubtful = [one for one in kinds if kinds[one] in (None, "events") or one in of_orders]
    if len({*map(_pattern, doubtful)}) < 2 and not (of_orders and "events" not in kinds.values()):
        return {}
    return {
        name: file
        for name, path in sorted(tables.items(), key=lambda pair: kinds[pair[1]] != "events")
        for file in (files_below(path)[:1] if path.is_dir() else [path])
    }


def is_table(path: Path) -> bool:
    """Tell from its name whether a file may hold a table."""
    name = _uncompressed(path.name)
    exact = any(re.fullmatch(pattern, name) for pattern in _EXACT.values())
    # Athena starts a part's name with the date, and Redshift without PARALLEL ends it in 000.
    is_part = re.fullmatch(rf"{_PART}|\d{{6}}[\w-]*|([\w-]*[a-z_-])?0\d\d", name)
    return exact or bool(is_part) or Path(name).suffix in READERS


def _tables_among(files: Sequence[Path]) -> list[Path]:
    """Keep the files that may hold a table, and refuse one that would be missed among them."""
    if file := next(_unreadable_parts(files), None):
        raise InputError(
            f'{file}: it seems to hold rows, but files that end in "{file.suffix}" cannot be read. '
            f"Export it as Parquet, CSV or JSON, plain or compressed ({' '.join(COMPRESSED)}), or "
            "take it out of the folder."
        )
    return [*filter(is_table, files)]


def _unreadable_parts(files: Sequence[Path]) -> Iterator[Path]:
    """Yield the files with another ending that are named like a part, a table or a readable file.

    Beside a readable file of its own name, such a file is only a copy.
    """
    stems = {_without_endings(file) for file in files if is_table(file)}
    patterns = {*map(_pattern, stems)}
    for file in files:
        if (stem := _without_endings(file)) in stems or _NO_DATA.search(file.name):
            continue
        named = _table_by_name(file.name) and READERS.keys() & file.suffixes
        if named or re.fullmatch(_PART, stem.name) or _pattern(stem) in patterns:
            yield file


def grounds_to_refuse(files: Sequence[Path], listing: Iterable[Path]) -> set[Path]:
    """Find the unreadable parts among the files, and the marks of versioned tables in the listing.

    The copy of a remote or zipped folder gets an empty file for each, so that it is refused
    exactly when the same folder on disk would be.
    """
    marks = (path for path, _ in _marks(listing) if is_hidden(path))
    return {*_unreadable_parts(files), *marks}


def _without_endings(file: Path) -> Path:
    return file.parent / re.sub(r"(?i)\.[a-z].*", "", file.name)


def _pattern(stem: Path) -> str:
    """Blank out what differs between a table's files: numbers, UUIDs and partitions' values."""
    return re.sub(r"=[^/]*|[0-9a-f-]{32,}|\d+", "#", str(stem))


def is_hidden(path: Path, below: Path | None = None) -> bool:
    """Tell whether a file, or a folder between `below` and the file, is to be passed over.

    That covers dot files, Spark's `_SUCCESS` and `_temporary`, and the lock file of an open
    workbook. It does not cover `_day=1`, which is a partition.
    """
    names = path.relative_to(below).parts if below else [path.name]
    return any(re.match(r"\.(?!\.$)|_[^=]*$|~\$", name) for name in names)


def refuse_versioned(
    files: Iterable[Path], listing: Iterable[Path] | None = None, place: str = ""
) -> None:
    """Refuse a Delta, Iceberg or Hudi table, whose files keep changed and removed rows.

    For files that are not on this disk, `listing` has the paths around them, and `place` their URL
    or archive.
    """
    folders = {folder for file in files for folder in file.parents}
    if listing is None:
        listing = [one for folder in folders for mark in VERSIONED for one in folder.glob(mark)]
    for path, mark in _marks(listing):
        if (folder := path.parents[mark.count("/")]) in folders:
            raise InputError(
                f"{place}{folder}: it is {VERSIONED[mark]} table, whose files also hold rows that "
                "were removed. Export its live rows as plain Parquet, for example in Spark with "
                "table.write.parquet(...), and give that."
            )


def _marks(listing: Iterable[Path]) -> Iterator[tuple[Path, str]]:
    """Yield each listed path or folder that marks a versioned table, with its pattern."""
    for path in {path for listed in listing for path in (listed, listed.parent)}:
        yield from ((path, mark) for mark in VERSIONED if path.match(mark))


def _uncompressed(name: str) -> str:
    path = Path(name.lower())
    return path.stem if path.suffix in COMPRESSED else path.name


def _visible(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if not is_hidden(path))


def files_below(folder: Path) -> list[Path]:
    """List the visible table files in a folder and its subfolders, sorted by name."""
    return _tables_among(_all_below(folder))


def _all_below(folder: Path) -> list[Path]:
    return [
        file
        for path in _visible(folder)
        for file in (_all_below(path) if path.is_dir() else [path])
    ]


def _table_by_name(name: str) -> str | None:
    name = _uncompressed(name)
    exact = (table for table, pattern in _EXACT.items() if re.fullmatch(pattern, name))
    worded = (t for t, words in _WORDS.items() if re.search(rf"(?<![a-z])({words})(?![a-z])", name))
    # Amazon's Books_5.json.gz holds reviews.
    reviews = "events" if re.search(r"_5\.json$", name) else None
    return reviews or next(exact, None) or next(worded, None)


def _refuse_ambiguous(files: list[Path], table: str, folder: Path) -> None:
    """Refuse files whose names differ in more than digits, as ratings and ratings_old do."""
    named = [file.name for file in files if file.parent == folder]
    stems = {re.sub(r"[0-9a-f-]{32,}|[\W\d_]+", "", name.lower().split(".")[0]) for name in named}
    if len(stems) > 1:
        raise InputError(
            f"{folder}: any of {', '.join(named[:8])} could be the {table}. Name the file in "
            f'source.{table}, or several with a glob such as "*.csv".'
        )
