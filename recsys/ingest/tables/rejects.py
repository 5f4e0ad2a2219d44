"""When rejected rows are too many to go on."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from recsys.errors import InputError
from recsys.ingest.columns.rows import RowStatus
from recsys.log import DAY

FEW = 10
"""So few rows stop a run only if they are over a quarter of all."""
PART_FACTOR = 5
"""One file, or the last week, may have this many times the accepted share."""
_CURES = {
    "unreadable time": "source.date_format says how times are written, and "
    "source.columns.timestamp: none reads the log without them",
    "no time": "source.columns.timestamp names the column of times, or none",
    "time in the future": "source.timezone gives the zone of the log's times",
    "unreadable score": "source.columns.rating names the column of scores, or none",
    "no score": "source.no_score says what a row without a score is",
    "score off the scale": "source.scale names the scale, or with like_above any number is a score",
    "malformed row": "source.delimiter, source.quote and source.escape say how cells are written",
}


def refuse_if_too_many(rows: RowStatus, accepted: float, time: np.ndarray | None = None) -> None:
    """Faults that gather in one drop or in the last days count more: they spoil a test window."""
    faulty = rows.faulty
    if not faulty.any():
        return
    judged = faulty | rows.kept
    for words, part, factor in _parts(rows, time):
        bad, count = np.count_nonzero(faulty[part]), np.count_nonzero(judged[part])
        if bad > accepted * factor * count and (bad > FEW or bad > count / 4 or accepted == 0):
            enough = np.ceil(100 * bad / count / factor) / 100
            rejected = rows.rejected()
            cells = [f'Column "{k}" holds "{cell}". ' for k, cell in rows.table.unreadable.items()]
            accept = f", or set source.max_rejected to {enough:g} to go on without them"
            raise InputError(
                f"{words}: {bad:,} of {count:,} rows ({bad / count:.1%}) cannot be used, which "
                f"could change the verdict. {describe(rejected[rejected.fault])} {''.join(cells)}"
                f"Mend them{accept if rows.kept.any() else ''}."
            )


def _parts(
    rows: RowStatus, time: np.ndarray | None
) -> Iterator[tuple[str, slice | np.ndarray, int]]:
    table = rows.table
    yield table.name, slice(None), 1
    for at, file in enumerate(table.files):
        yield file, slice(table.starts[at], table.starts[at + 1]), PART_FACTOR
    if time is not None and rows.kept.any():
        recent = time > time[rows.kept].max() - 7 * DAY
        if np.count_nonzero(recent & rows.faulty) > FEW:
            yield f"{table.name}, from its last week on", recent, PART_FACTOR


def describe(rejected: pd.DataFrame) -> str:
    """Each reason with its count, its first row and any option that bears on it."""
    sentences = []
    for reason, some in rejected.groupby("reason", observed=True):
        cure = f"; {_CURES[str(reason)]}" if reason in _CURES else ""
        first = f"first in {some.file.iloc[0]}, row {some.row.iloc[0]}"
        sentences.append(
            f"{str(reason)[0].upper()}{str(reason)[1:]}: {len(some):,} ({first}{cure})."
        )
    return " ".join(sentences)
