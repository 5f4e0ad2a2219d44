"""The crawl keeps all that it knows in one SQLite database, inside the scraped folder.

A page's rows and the position after that page are saved in one transaction, so a crawl that is
killed goes on where it stopped. A member has one `cursors` row for each of their collections, one
`entries` row for each work in a collection, and one or more `events` for a wish or a work done.
The folder's Parquet files are only an `export` of the database, and are written afresh each time.
"""

import hashlib
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from filelock import FileLock, Timeout

from recsys.errors import InputError, RecsysError

FORMAT = 1
HIDDEN = ".crawl"
TABLES = ["items", "users", "links", "events"]
DAY = 86_400
ZONE = "Europe/Paris"
"""The site's days are those of this time zone."""
DONE, RATING, WISH = "DONE", "RATING", "WISH"
"""The site has a collection for each of these actions. The tables store them as `action`."""

# Times are seconds since 1970. `missed_in` is the crawl that first failed to find the row.
_SCHEMA = f"""
BEGIN;
CREATE TABLE crawl (number INTEGER, not_before REAL);
INSERT INTO crawl VALUES (1, 0);
CREATE TABLE members (
    name TEXT COLLATE NOCASE PRIMARY KEY, site_id TEXT UNIQUE,
    tried_at REAL, finished_at REAL, finished_in INTEGER);
CREATE TABLE cursors (
    name TEXT REFERENCES members ON DELETE CASCADE, action TEXT, cursor TEXT,
    PRIMARY KEY (name, action));
CREATE TABLE entries (
    id INTEGER PRIMARY KEY, name TEXT REFERENCES members ON DELETE CASCADE, action TEXT, item TEXT,
    declared REAL, is_listed INTEGER, seen_in INTEGER, missed_in INTEGER,
    UNIQUE (name, action, item));
CREATE TABLE events (
    id INTEGER PRIMARY KEY, entry INTEGER REFERENCES entries ON DELETE CASCADE,
    timestamp REAL, collected_at REAL, rating REAL, text TEXT);
CREATE INDEX events_of_entry ON events (entry);
CREATE TABLE items (item TEXT PRIMARY KEY, title TEXT, category TEXT, genres TEXT, released TEXT);
CREATE TABLE links (
    follower TEXT COLLATE NOCASE, scout TEXT COLLATE NOCASE, first_seen REAL, missed_in INTEGER,
    PRIMARY KEY (follower, scout));
CREATE INDEX links_to_scout ON links (scout);
PRAGMA user_version = {FORMAT};
COMMIT;
"""


class CrawlState:
    """The state wraps the open database. A change lasts only once `save` is called."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self.database = database
        self.crawl: int = self.value("SELECT number FROM crawl")

    def run(self, sql: str, *values: Any) -> sqlite3.Cursor:
        return self.database.execute(sql, values)

    def column(self, sql: str, *values: Any) -> list[Any]:
        """Return the first column of a query's rows."""
        return [row[0] for row in self.run(sql, *values)]

    def value(self, sql: str, *values: Any) -> Any:
        """Return the first cell of a query's rows, or None if there is no row."""
        return next(iter(self.column(sql, *values)), None)

    def save(self) -> None:
        self.database.commit()

    def not_before(self) -> float:
        """Return the time before which no request may be sent."""
        return self.value("SELECT not_before FROM crawl")

    def hold_off(self, seconds: float) -> None:
        """Forbid requests for some seconds. The ban is saved, so it outlives a kill."""
        self.run("UPDATE crawl SET not_before = ?", time.time() + seconds)
        self.save()

    def has(self, name: str) -> bool:
        """Return whether the name is that of a collected member."""
        return bool(self.value("SELECT 1 FROM members WHERE name = ?", name))

    def forget(self, name: str) -> None:
        """Erase a member: their collections, their name in links, and items only they had."""
        self.run("DELETE FROM links WHERE follower = ?1 OR scout = ?1", name)
        if self.run("DELETE FROM members WHERE name = ?", name).rowcount:
            self.run("DELETE FROM items WHERE item NOT IN (SELECT item FROM entries)")
        self.save()

    def erase(self, name: str) -> None:
        """Forget a member for good. Only digests of their name and of the site's id stay."""
        site_ids = self.column("SELECT 'id ' || site_id FROM members WHERE name = ?", name)
        for text in [name, *site_ids]:
            self.run("INSERT OR IGNORE INTO erased VALUES (?)", _digest(text))
        self.forget(name)

    def is_erased(self, name: str, site_id: str | None = None) -> bool:
        digests = _digest(name), _digest(f"id {site_id}")
        return bool(self.value("SELECT 1 FROM erased WHERE digest IN (?, ?)", *digests))


def _digest(text: str) -> str:
    return hashlib.sha256(text.lower().encode()).hexdigest()


def is_scraped(folder: Path) -> bool:
    return (folder / HIDDEN / "state.sqlite").is_file()


@contextmanager
def open_state(folder: Path) -> Iterator[CrawlState]:
    """Open or create the folder's state, and lock it against other processes."""
    path = folder / HIDDEN / "state.sqlite"
    if not path.exists():
        _refuse_to_overwrite(folder)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_name("lock"), timeout=0), closing(sqlite3.connect(path)) as db:
            _prepare(db, folder)
            yield CrawlState(db)
    except Timeout:
        raise RecsysError(f"{folder}: another scrape is writing here. Let it finish.") from None
    except (OSError, sqlite3.OperationalError) as error:
        raise RecsysError(f"{folder}: cannot be written ({error}).") from error
    except sqlite3.DatabaseError as error:
        raise InputError(
            f"{path} is damaged ({error}). Restore it from a backup, or scrape into a new folder."
        ) from error


def _refuse_to_overwrite(folder: Path) -> None:
    for table in TABLES:
        if (folder / f"{table}.parquet").exists():
            raise InputError(
                f"{folder} has {table}.parquet and no state in {HIDDEN}/, so a scrape would "
                "replace data that it knows nothing of. Choose another folder."
            )


def _prepare(database: sqlite3.Connection, folder: Path) -> None:
    (found,) = database.execute("PRAGMA user_version").fetchone()
    if found > FORMAT:
        raise InputError(
            f"{folder} was scraped by a newer recsys (format {found}; this one reads {FORMAT}). "
            "Upgrade recsys, or scrape into another folder."
        )
    if not found:
        _refuse_to_overwrite(folder)
        database.executescript(_SCHEMA)
    database.execute("CREATE TABLE IF NOT EXISTS erased (digest TEXT PRIMARY KEY)")
    # Without secure_delete, a private member's text would linger in the file's free pages.
    database.executescript("PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON;")
    database.row_factory = sqlite3.Row


_TEXT, _TIME = pa.string(), pa.timestamp("ms", "UTC")
_METADATA = {"recsys.timezone": ZONE}

# A member whose first visit is unfinished has half a history, and is held back.
_VIEWS = f"""
WITH users AS (SELECT name FROM members WHERE finished_at IS NOT NULL),
log AS (
    SELECT name, item, action, events.*,
        CASE WHEN action = '{WISH}' THEN 'bookmark' WHEN rating IS NULL THEN 'interaction'
             WHEN text IS NULL THEN 'review' ELSE 'critic' END AS kind
    FROM events JOIN entries ON entries.id = entry WHERE name IN users)
"""
_QUERIES = {
    "events": (
        "SELECT name, item, round(timestamp * 1000), round(collected_at * 1000), kind, rating, text"
        " FROM log ORDER BY name, item, action DESC, id",
        {"user_id": _TEXT, "item_id": _TEXT, "timestamp": _TIME, "collected_at": _TIME}
        | {"kind": _TEXT, "rating": pa.float64(), "text": _TEXT},
    ),
    "items": (
        "SELECT item, title, category, genres, released, NULL FROM items"
        " WHERE item IN (SELECT item FROM log) ORDER BY item",
        {"item_id": _TEXT, "title": _TEXT, "category": _TEXT, "genres": _TEXT}
        | {"release_date": pa.date32(), "description": _TEXT},
    ),
    "users": ("SELECT name FROM users ORDER BY name", {"user_id": _TEXT}),
    "links": (
        "SELECT coalesce(a.name, follower), coalesce(b.name, scout), round(first_seen * 1000)"
        " FROM links LEFT JOIN users a ON a.name = follower LEFT JOIN users b ON b.name = scout"
        " WHERE a.name IS NOT NULL OR b.name IS NOT NULL ORDER BY 1, 2",
        {"user_id": _TEXT, "scout_id": _TEXT, "first_seen": _TIME},
    ),
}


def export(state: CrawlState, folder: Path) -> dict[str, int]:
    """Replace each file in one step, and return its number of rows."""
    counts = {}
    for name in TABLES:
        query, types = _QUERIES[name]
        rows = state.run(_VIEWS + query).fetchall()
        columns = [_column([row[n] for row in rows], kind) for n, kind in enumerate(types.values())]
        # A fixed name: the next export overwrites what a kill left, with any private rows in it.
        draft = folder / HIDDEN / f"{name}.draft"
        pq.write_table(pa.table(columns, names=list(types), metadata=_METADATA), draft)
        draft.replace(folder / f"{name}.parquet")
        counts[name] = len(rows)
    return counts


def _column(values: list[object], kind: pa.DataType) -> pa.Array:
    column = pa.array(values)
    return (column.cast(pa.int64()) if kind == _TIME else column).cast(kind)
