"""From what a study names to the local files that will be read."""

import glob
from dataclasses import dataclass
from pathlib import Path

from recsys.errors import InputError
from recsys.sources.folders import is_hidden, table_files
from recsys.sources.source import Source


@dataclass(frozen=True)
class Located:
    events: tuple[Path, ...]
    items: tuple[Path, ...] = ()
    users: tuple[Path, ...] = ()
    links: tuple[Path, ...] = ()
    held_out: tuple[Path, ...] = ()
    notes: tuple[str, ...] = ()
    """To show on every run, such as a data set's terms."""

    @property
    def files(self) -> list[Path]:
        return [*self.events, *self.held_out, *self.items, *self.users, *self.links]


def locate(source: Source, downloads: Path, held_out: str | None = None) -> Located:
    """Find, download or snapshot every table of a source."""
    where = str(source.events)
    tables = (
        table_files(Path(where))
        if Path(where).is_dir()
        else {"events": find_files(where, downloads)}
    )
    for table in ("items", "users", "links"):
        if given := getattr(source, table):
            tables[table] = find_files(given, downloads)
    tables["held_out"] = find_files(held_out, downloads) if held_out else []
    return Located(**{table: tuple(files) for table, files in tables.items()})


def find_files(where: str, downloads: Path) -> list[Path]:
    if Path(where).is_file():
        return [Path(where)]
    files = [Path(name) for name in sorted(glob.glob(where, recursive=True))]  # noqa: PTH207
    if not files:
        raise InputError(f"{where}: there is no such file.")
    return [file for file in files if not is_hidden(file)]
