"""This module chooses the users whom `source.sample` keeps, from a hash of each id alone."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from recsys.compute.hashing import mix
from recsys.compute.kernel import kernel
from recsys.errors import InputError
from recsys.ingest.columns.cells import (
    ROUNDED_ID,
    TEXT,
    UNCLOSED_QUOTE,
    EncodedColumn,
    as_text,
    canonical_ids,
    encode,
    read_ids,
)
from recsys.ingest.columns.names import PLACEHOLDER_ID
from recsys.ingest.columns.table import MALFORMED_ROWS
from recsys.ingest.files.reader import Cells
from recsys.ingest.source import Source
from recsys.ingest.tables.ids import USUAL_HEADERS, usable_sessions


def in_sample(ids: pa.Array, share: float) -> np.ndarray:
    """Mark the trimmed ids that are kept. A larger share keeps all whom a smaller one does."""
    text = canonical_ids(ids.cast(TEXT))
    _, ends, letters = text.buffers()
    offsets = np.frombuffer(ends, np.int64)[text.offset : text.offset + len(text) + 1]
    return _hashes(np.frombuffer(letters or b"", np.uint8), offsets) < share * 2.0**64


def expect_in_sample(user_ids: list[str], share: float) -> None:
    """Stop if one of these users is outside the sample."""
    if share < 1 and not (kept := in_sample(pa.array(user_ids, TEXT), share)).all():
        raise InputError(
            f'User "{user_ids[kept.argmin()]}" is not among the {100 * share:g}% that '
            "source.sample keeps. Choose another, or raise it."
        )


def rows_in_sample(ids: EncodedColumn, share: float) -> np.ndarray:
    return in_sample(ids.values, share)[ids.codes]


def events_in_sample(
    user: EncodedColumn,
    nobody: np.ndarray,
    session: EncodedColumn | None,
    positions: np.ndarray,
    share: float,
) -> np.ndarray:
    """Mark the rows of the sample.

    The rows of `nobody` have no usable user id, so they go by their session, or else by their
    `positions` in the file. Guests and faults are then as common in the sample as in the log.
    """
    chosen = rows_in_sample(user, share)
    if nobody.any():
        chosen[nobody] = in_sample(pa.array(positions[nobody]), share)
        if session:
            visiting = nobody & ~session.among([""])
            chosen[visiting] = rows_in_sample(session, share)[visiting]
    return chosen


def rows_to_hold(source: Source, cells: Cells, header: Sequence[str], start: int) -> np.ndarray:
    """Mark the rows of a batch to hold in memory while a sampled log is read.

    These are the sample's rows, and those that can only be judged with the whole log at hand.
    """
    session = usable_sessions(read_ids(cells["session_id"])) if "session_id" in cells else None
    user = read_ids(cells["user_id"]) if "user_id" in cells else session
    assert user is not None
    nobody = user.among(["", *user.spelt(source.guest_ids)]) | user.matching(ROUNDED_ID)
    positions = np.arange(start, start + len(nobody))
    chosen = events_in_sample(user, nobody, session, positions, source.sample)
    names = [*map(str.strip, header), *USUAL_HEADERS]
    unclosed = user.matching(UNCLOSED_QUOTE) | encode(cells["item_id"]).matching(UNCLOSED_QUOTE)
    broken = unclosed | user.among(names)
    return chosen | broken | (user.matching(PLACEHOLDER_ID) & ~nobody) | _blank_lines(user, cells)


def _blank_lines(user: EncodedColumn, cells: Cells) -> np.ndarray:
    """Mark empty lines, which must not be counted among the rows outside the sample."""
    blank = user.among([""])
    for role in cells.keys() & {"item_id", "timestamp", "rating"}:
        blank[blank] = np.array(as_text(cells[role].filter(blank))) == ""
    return blank & ~np.array(cells[MALFORMED_ROWS]) if MALFORMED_ROWS in cells else blank


def describe_sample(share: float, has_links: bool) -> str:
    """Tell the user what a sample means for the results."""
    return (
        f"source.sample keeps {100 * share:g}% of the users, with all their events. Every count, "
        "model and list is of them alone, and models that learn from other users tend to do "
        "better on the whole log."
    ) + " A link counts only if both its people are kept." * has_links


@kernel
def _hashes(letters: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Hash each text by FNV-1a. Any change would replace the people of every sampled study."""
    hashes = np.empty(len(offsets) - 1, np.uint64)
    for row in range(len(hashes)):
        bits = np.uint64(0xCBF29CE484222325)
        for letter in letters[offsets[row] : offsets[row + 1]]:
            bits = (bits ^ np.uint64(letter)) * np.uint64(0x100000001B3)
        hashes[row] = mix(np.uint64(1), bits)
    return hashes
