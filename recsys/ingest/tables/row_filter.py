"""Which rows of a sampled log are held in memory, decided a batch at a time."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from recsys.ingest.columns.cells import ROUNDED, SWALLOWED, EncodedColumn, as_text, encode, read_ids
from recsys.ingest.columns.table import MALFORMED_ROWS
from recsys.ingest.files.reader import Cells
from recsys.ingest.source import Source
from recsys.ingest.tables import checks
from recsys.ingest.tables.sampling import events_in_sample
from recsys.ingest.tables.sessions import usable_sessions


def rows_to_hold(source: Source, cells: Cells, header: Sequence[str], start: int) -> np.ndarray:
    """The sample's rows, and those that can only be judged with the whole log at hand."""
    session = usable_sessions(read_ids(cells["session_id"])) if "session_id" in cells else None
    user = read_ids(cells["user_id"]) if "user_id" in cells else session
    assert user is not None
    nobody = user.among(["", *source.guest_ids]) | user.matching(ROUNDED)
    numbers = np.arange(start, start + len(nobody))
    chosen = events_in_sample(user, nobody, session, numbers, source.sample)
    names = [*map(str.strip, header), *checks.USUAL_HEADERS]
    broken = user.matching(SWALLOWED) | _swallowed(cells["item_id"]) | user.among(names)
    return chosen | broken | (user.matching(checks.NAMELESS) & ~nobody) | _blank(user, cells)


def _swallowed(items: pa.ChunkedArray) -> np.ndarray:
    return encode(items).matching(SWALLOWED)


def _blank(user: EncodedColumn, cells: Cells) -> np.ndarray:
    """Empty lines are no rows, so they must not be counted among those outside the sample."""
    blank = user.among([""])
    for role in cells.keys() & {"item_id", "timestamp", "rating"}:
        blank[blank] = np.array(as_text(cells[role].filter(blank))) == ""
    return blank & ~np.array(cells[MALFORMED_ROWS]) if MALFORMED_ROWS in cells else blank
