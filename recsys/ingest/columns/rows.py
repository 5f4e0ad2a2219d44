"""The fate of each row of a table: kept, empty, outside the sample, or rejected for a reason."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from recsys.errors import InputError
from recsys.ingest.columns.cells import ROUNDED, SWALLOWED, EncodedColumn
from recsys.ingest.columns.table import SourceTable

_KEPT, _EMPTY, _UNSAMPLED = 0, 1, 2


@dataclass(frozen=True)
class RejectReason:
    text: str
    fault: bool


class RowStatus:
    """The first reason that is given for a row stands."""

    def __init__(self, table: SourceTable, name: str) -> None:
        self.table, self.name = table, name
        self._fate = np.zeros(len(table), np.uint8)
        self._reasons = [RejectReason(text, False) for text in ("kept", "empty", "unsampled")]
        self.reject(table.malformed(), "malformed row")

    def skip(self, rows: np.ndarray) -> None:
        """Empty lines are not rows at all."""
        self._mark(rows, _EMPTY)

    def sample(self, chosen: np.ndarray) -> None:
        """The other rows are neither kept nor rejected."""
        self._mark(~chosen, _UNSAMPLED)

    def reject(self, rows: np.ndarray, reason: str, *, fault: bool = True) -> None:
        """A row that the study leaves out, or a guest's, is not at `fault`."""
        self._reasons.append(RejectReason(reason, fault))
        self._mark(rows, len(self._reasons) - 1)

    def reject_bad_ids(
        self, ids: EncodedColumn, role: str, but: np.ndarray | np.bool_ = np.False_
    ) -> None:
        noun = role.replace("_", " ")
        if (swallowed := np.flatnonzero(ids.matching(SWALLOWED))).size:
            file, row = self.table.whereabouts(swallowed[:1]).iloc[0]
            raise InputError(
                f"{file}: the {noun} in row {row} runs over several lines, as when a quote is "
                'left open. Close it, or set source.quote to "".'
            )
        self.reject(ids.among([""]) & ~but, f"no {noun}")
        self.reject(ids.matching(ROUNDED), f"{noun} rounded by a spreadsheet or a float")

    def _mark(self, rows: np.ndarray, fate: int) -> None:
        if rows.any():
            self._fate[rows & self.kept] = fate

    @property
    def kept(self) -> np.ndarray:
        return self._fate == _KEPT

    @property
    def faulty(self) -> np.ndarray:
        return np.array([reason.fault for reason in self._reasons])[self._fate]

    @property
    def count(self) -> int:
        return int(np.count_nonzero(self._fate != _EMPTY)) + self.table.passed_over

    @property
    def unsampled(self) -> int:
        return int(np.count_nonzero(self._fate == _UNSAMPLED)) + self.table.passed_over

    def rejected(self) -> pd.DataFrame:
        """`table`, `file`, `row`, `reason` and `fault` of every rejected row."""
        rows = np.flatnonzero(self._fate > _UNSAMPLED)
        reasons = pd.Categorical([reason.text for reason in self._reasons]).take(self._fate[rows])
        frame = self.table.whereabouts(rows).assign(reason=reasons, fault=self.faulty[rows])
        frame.insert(0, "table", pd.Categorical([self.name]).repeat(len(rows)))
        return frame
