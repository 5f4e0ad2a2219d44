"""The crawl's state is exported as the Parquet files of a source."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from recsys.senscritique.state import HIDDEN, TABLES, WISH, ZONE, CrawlState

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
