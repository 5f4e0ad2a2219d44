"""The paths, globs, URLs, data sets and queries of a source are resolved to local files."""

import glob
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import unquote

import platformdirs

from recsys.config.machine import is_writable
from recsys.config.redaction import redacted
from recsys.errors import InputError
from recsys.ingest.columns.table import Origin
from recsys.ingest.files.downloads import data_set, download, unzipped
from recsys.ingest.files.folders import (
    files_below,
    is_hidden,
    queried_files,
    refuse_versioned,
    table_files,
    tables_to_join,
)
from recsys.ingest.files.joins import ask_for_join
from recsys.ingest.files.reshape import tables_named
from recsys.ingest.locations import DATA_SETS, LOCATION_OPTIONS
from recsys.ingest.source import Source
from recsys.store.workspace import Workspace


@dataclass(frozen=True)
class SourceFiles:
    """This holds the local files, or the data frames, of each table of a source."""

    tables: Mapping[str, Sequence[Origin]]
    """The key `events` is always there. `held_out` and the side tables are there if given."""
    notes: tuple[str, ...] = ()
    """These notes, such as a data set's terms, are shown on every run."""

    def depends_on(self) -> list[Path]:
        """List the files whose content belongs in a cache key."""
        return [part for parts in self.tables.values() for part in parts if isinstance(part, Path)]


@contextmanager
def download_folders(workspace: Workspace | None) -> Iterator[tuple[Path, Path]]:
    """Yield the folder for downloads, and the folder where named data sets are kept.

    Only a workspace is ever cleaned, so without one the downloads last no longer than the block.
    """
    if workspace:
        yield workspace.downloads, workspace.downloads
    else:
        with TemporaryDirectory(prefix="recsys-") as scratch:
            kept = platformdirs.user_cache_path("recsys") / "downloads"
            yield (
                Path(scratch),
                kept if kept.is_dir() or is_writable(kept.parent) else Path(scratch),
            )


def locate(
    source: Source, downloads: Path, held_out: str | None = None, data_sets: Path | None = None
) -> SourceFiles:
    """Find, download or snapshot every table of a source.

    Copies go under `downloads`, as does a named data set unless `data_sets` is a place for those.
    """
    named = DATA_SETS.get(source.events or "")
    queries = {"events": source.query, "items": source.items_query, "users": source.users_query}
    files = {table: getattr(source, table) for table in LOCATION_OPTIONS if table != "events"}
    found = {
        table: find_files(where, downloads)
        for table, where in (files | {"held_out": held_out}).items()
        if where
    }
    for table, query in queries.items():
        if query:
            from recsys.ingest.files.sql import snapshot  # Only a query imports SQLAlchemy.

            found[table] = [snapshot(query, table, source.database_env, downloads)]
    if source.events:
        kept = data_sets or downloads
        place = data_set(source.events, kept) if named else _resolve(source.events, downloads)
        if isinstance(place, list) and len(place) == 1:
            place = unzipped(place[0], downloads) or place
        if isinstance(place, Path) and source.reshape:
            found = queried_files(place, found, tables_named(source.reshape))
        elif isinstance(place, Path):
            ask_for_join(tables_to_join(place), source)
            found = table_files(place, found)
        else:
            # A glob may also catch the file that the study names for another table.
            others = {file for chosen in found.values() for file in chosen}
            found["events"] = [file for file in place if file not in others] or place
    refuse_versioned(file for files in found.values() for file in files)
    return SourceFiles(found, (named.terms,) if named else ())


def find_files(where: str, downloads: Path) -> list[Path]:
    """Return the files of one table, from a path, a glob, a folder of parts or a URL."""
    place = _resolve(where, downloads)
    if not (files := files_below(place) if isinstance(place, Path) else place):
        raise InputError(f"{redacted(where)}: the folder holds no table file.")
    refuse_versioned(files)
    return files


def _resolve(where: str, downloads: Path) -> Path | list[Path]:
    """Return the local folder, or the list of local files, that a location stands for."""
    where = unquote(where.removeprefix("file://")) if where.startswith("file://") else where
    if "://" in where:
        return download(where, downloads)
    path = Path(where)
    if path.is_dir():
        return path
    if path.is_file():
        return [path]
    # A folder that exists is meant as it is written, even with brackets in its name.
    written = next(folder for folder in path.parents if folder.is_dir())
    pattern = str(glob.escape(str(written)) / path.relative_to(written))
    matches = [Path(name) for name in sorted(glob.glob(pattern, recursive=True))]  # noqa: PTH207
    shown = [match for match in matches if not is_hidden(match, written)]
    files = [file for one in shown for file in (files_below(one) if one.is_dir() else [one])]
    if not files:
        siblings = [other.name for other in path.parent.glob("*")]
        close = get_close_matches(path.name, [*siblings, *DATA_SETS], n=1)
        cure = f'Did you mean "{close[0]}"?' if close else "Check the path."
        raise InputError(f"{where}: there is no such file. {cure}")
    return list(dict.fromkeys(files))
