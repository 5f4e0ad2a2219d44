"""This module records which rows of a table are rejected and why, and stops if too many are.

A rejected row is a fault if it cannot be read. A row that the study leaves out, or a guest's, is
rejected without being a fault. Only faults can stop a run.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from recsys.errors import InputError
from recsys.ingest.columns.cells import ROUNDED_ID, UNCLOSED_QUOTE, EncodedColumn
from recsys.ingest.columns.table import SourceTable
from recsys.log import DAY

FEW_ROWS = 10
"""This many faults or fewer stop a run only if they are over a quarter of the rows."""
_PART_FACTOR = 5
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

_KEPT, _EMPTY, _UNSAMPLED, _RETURN = 0, 1, 2, 3


class RowStatus:
    """Each row of a table is kept, empty, outside the sample, a return, or rejected for a reason.

    A row starts as kept, and its first other status is final. So the order of the checks decides
    which reason the user sees.
    """

    def __init__(self, table: SourceTable, name: str) -> None:
        self.table, self.name = table, name
        self._status = np.zeros(len(table), np.uint8)
        # A status is a position in these two lists.
        self._reasons, self._faults = ["kept", "empty", "unsampled", "return"], [False] * 4
        self.reject(table.malformed(), "malformed row")

    def skip(self, rows: np.ndarray) -> None:
        """Mark empty lines, which are not counted as rows at all."""
        self._mark(rows, _EMPTY)

    def sample(self, chosen: np.ndarray) -> None:
        """Mark the rows that are not `chosen` as outside the sample: neither kept nor rejected."""
        self._mark(~chosen, _UNSAMPLED)

    def set_aside(self, returns: np.ndarray) -> None:
        """Mark those of the returns that are still kept. They are used, but they are no events."""
        self._mark(returns, _RETURN)

    def reject(self, rows: np.ndarray, reason: str, *, fault: bool = True) -> None:
        """Reject those of the marked rows that are still kept."""
        self._reasons.append(reason)
        self._faults.append(fault)
        self._mark(rows, len(self._reasons) - 1)

    def reject_bad_ids(
        self, ids: EncodedColumn, role: str, exempt: np.ndarray | np.bool_ = np.False_
    ) -> None:
        """Reject rounded ids, and empty ones unless `exempt`. Stop at a quote that is left open."""
        noun = role.replace("_", " ")
        if (unclosed := np.flatnonzero(ids.matching(UNCLOSED_QUOTE))).size:
            file, row = self.table.file_and_row(unclosed[:1]).iloc[0]
            raise InputError(
                f"{file}: the {noun} in row {row} runs over several lines, as when a quote is "
                'left open. Close it, or set source.quote to "".'
            )
        self.reject(ids.among([""]) & ~exempt, f"no {noun}")
        self.reject(ids.matching(ROUNDED_ID), f"{noun} rounded by a spreadsheet or a float")

    def _mark(self, rows: np.ndarray, status: int) -> None:
        if rows.any():
            self._status[rows & self.kept] = status

    @property
    def kept(self) -> np.ndarray:
        """This is true for each row that is kept so far."""
        return self._status == _KEPT

    @property
    def returns(self) -> np.ndarray:
        """These are the positions of the rows that are set aside as returns."""
        return np.flatnonzero(self._status == _RETURN)

    @property
    def faulty(self) -> np.ndarray:
        """This is true for each row that is rejected as a fault."""
        return np.array(self._faults)[self._status]

    @property
    def count(self) -> int:
        """This is the number of rows in the files, without empty lines."""
        return int(np.count_nonzero(self._status != _EMPTY)) + self.table.dropped_rows

    @property
    def unsampled(self) -> int:
        """This is the number of rows outside the sample."""
        return int(np.count_nonzero(self._status == _UNSAMPLED)) + self.table.dropped_rows

    def rejected(self) -> pd.DataFrame:
        """Give the `table`, `file`, `row`, `reason` and `fault` of every rejected row."""
        rows = np.flatnonzero(self._status > _RETURN)
        reasons = pd.Categorical(self._reasons).take(self._status[rows])
        frame = self.table.file_and_row(rows).assign(reason=reasons, fault=self.faulty[rows])
        frame.insert(0, "table", pd.Categorical([self.name]).repeat(len(rows)))
        return frame


def refuse_if_too_many(rows: RowStatus, accepted: float, time: np.ndarray | None = None) -> None:
    """Stop if faults are over the `accepted` share of the rows.

    Faults that gather in one file or in the last week can spoil a test window, so those parts are
    judged by themselves too.
    """
    faulty = rows.faulty
    if not faulty.any():
        return
    judged = faulty | rows.kept
    for place, part, factor in _parts(rows, time):
        bad, count = np.count_nonzero(faulty[part]), np.count_nonzero(judged[part])
        if bad > accepted * factor * count and (bad > FEW_ROWS or bad > count / 4 or accepted == 0):
            enough = np.ceil(100 * bad / count / factor) / 100
            rejected = rows.rejected()
            faults = describe_rejected(rejected[rejected.fault])
            cells = [f'Column "{k}" holds "{cell}". ' for k, cell in rows.table.unreadable.items()]
            accept = f", or set source.max_rejected to {enough:g} to go on without them"
            raise InputError(
                f"{place}: {bad:,} of {count:,} rows ({bad / count:.1%}) cannot be used, which "
                f"could change the verdict. {faults} {''.join(cells)}"
                f"Mend them{accept if rows.kept.any() else ''}."
            )


def _parts(
    rows: RowStatus, time: np.ndarray | None
) -> Iterator[tuple[str, slice | np.ndarray, int]]:
    """Give the name and rows of each part to judge, and its multiple of the accepted share."""
    table = rows.table
    yield table.name, slice(None), 1
    for at, file in enumerate(table.files):
        yield file, slice(table.starts[at], table.starts[at + 1]), _PART_FACTOR
    if time is not None and rows.kept.any():
        recent = time > time[rows.kept].max() - 7 * DAY
        if np.count_nonzero(recent & rows.faulty) > FEW_ROWS:
            yield f"{table.name}, from its last week on", recent, _PART_FACTOR


def describe_rejected(rejected: pd.DataFrame) -> str:
    """Give each reason with its count, its first row and any option that bears on it."""
    sentences = []
    for reason, some in rejected.groupby("reason", observed=True):
        cure = f"; {_CURES[reason]}" if reason in _CURES else ""
        first = f"first in {some.file.iloc[0]}, row {some.row.iloc[0]}"
        sentences.append(f"{reason[0].upper()}{reason[1:]}: {len(some):,} ({first}{cure}).")
    return " ".join(sentences)
