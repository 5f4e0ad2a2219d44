"""The people whom `source.sample` keeps. That follows from each one's id and from nothing else."""

import numpy as np
import pyarrow as pa

from recsys.compute.hashing import mix
from recsys.compute.kernel import kernel
from recsys.errors import InputError
from recsys.ingest.columns.cells import TEXT, EncodedColumn, plainest


def in_sample(ids: pa.Array, share: float) -> np.ndarray:
    """Which of these trimmed ids are kept. A larger share keeps all whom a smaller one does."""
    text = plainest(ids.cast(TEXT))
    _, ends, letters = text.buffers()
    offsets = np.frombuffer(ends, np.int64)[text.offset : text.offset + len(text) + 1]
    return _hashes(np.frombuffer(letters or b"", np.uint8), offsets) < share * 2.0**64


def expect_in_sample(user_ids: list[str], share: float) -> None:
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
    numbers: np.ndarray,
    share: float,
) -> np.ndarray:
    """The rows of `nobody` go by their session, or else by their `numbers` in the file.

    So guests and faults are as common in the sample as in the log.
    """
    chosen = rows_in_sample(user, share)
    if nobody.any():
        chosen[nobody] = in_sample(pa.array(numbers[nobody]), share)
        if session:
            visiting = nobody & ~session.among([""])
            chosen[visiting] = rows_in_sample(session, share)[visiting]
    return chosen


@kernel
def _hashes(letters: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """FNV-1a, mixed. Any change here would replace the people of every sampled study."""
    hashes = np.empty(len(offsets) - 1, np.uint64)
    for row in range(len(hashes)):
        bits = np.uint64(0xCBF29CE484222325)
        for letter in letters[offsets[row] : offsets[row + 1]]:
            bits = (bits ^ np.uint64(letter)) * np.uint64(0x100000001B3)
        hashes[row] = mix(np.uint64(1), bits)
    return hashes
