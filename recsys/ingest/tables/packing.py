"""Each batch of a log is made small as it is read, so that its text is never held whole."""

import pyarrow as pa

from recsys.ingest.columns.cells import is_text, pack
from recsys.ingest.columns.times import has_pattern, plain_times
from recsys.ingest.files.reader import Cells

_REPETITIVE = ("user_id", "item_id", "session_id", "rating", "kind", "category", "title")


def packed(date_format: str | None, cells: Cells) -> Cells:
    """Nothing is lost that a reader of the whole column goes by."""

    def small(role: str) -> pa.ChunkedArray:
        column = cells[role]
        if not is_text(column):
            return column
        if role in _REPETITIVE:
            return pack(column)
        if role == "timestamp" and "clock" not in cells and not has_pattern(date_format):
            return plain_times(column)
        return column

    return {role: small(role) for role in cells}
