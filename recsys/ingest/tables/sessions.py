"""The sessions that a log names, and guests who are known by nothing else."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.ingest.columns.cells import ROUNDED, TEXT, EncodedColumn, is_absent
from recsys.ingest.columns.table import SourceTable


def read_sessions(table: SourceTable, notes: list[str]) -> EncodedColumn | None:
    """Each row's session id, or "". An id that lost digits would join sessions, so it is none."""
    if "session_id" not in table:
        return None
    ids = table.ids("session_id")
    if count := np.count_nonzero(ids.matching(ROUNDED)):
        notes.append(
            f"{table.place('session_id')}: {count:,} rows have an id that was rounded by a "
            "spreadsheet or a float, and count as having no session. Export it as text."
        )
    return usable_sessions(ids)


def usable_sessions(ids: EncodedColumn) -> EncodedColumn:
    rounded = pc.match_substring_regex(ids.values, ROUNDED)
    return EncodedColumn(
        ids.codes, pc.if_else(pc.or_(rounded, is_absent(ids.values)), "", ids.values)
    )


def with_guests(
    user: EncodedColumn, session: EncodedColumn, guest: np.ndarray, others: Sequence[pa.Array]
) -> EncodedColumn:
    """A guest is called `guest:` and the session, with more colons if any real id starts so."""
    real, prefix = pa.chunked_array([user.values, *others], TEXT), "guest:"
    while pc.any(pc.starts_with(real, prefix)).as_py():
        prefix += ":"
    ids = pa.concat_arrays([user.values, pc.utf8_replace_slice(session.values, 0, 0, prefix)])
    return EncodedColumn(np.where(guest, session.codes + len(user.values), user.codes), ids)
