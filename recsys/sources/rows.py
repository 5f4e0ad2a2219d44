"""The fate of each row of a table: kept, empty, or rejected for a reason."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from recsys.errors import InputError
from recsys.sources.cells import ROUNDED, Coded
from recsys.sources.table import Table

_KEPT, _EMPTY = 0, 1


@dataclass(frozen=True)
class Reason:
    text: str
    fault: bool


class Rows:
    """The first reason that is given for a row stands."""

    def __init__(self, table: Table, name: str) -> None:
        self.table, self.name = table, name
        self._fate = np.zeros(len(table), np.uint8)
        self._reasons = [Reason("kept", False), Reason("empty", False)]
        self.reject(table.malformed(), "malformed row")

    def skip(self, rows: np.ndarray) -> None:
        """Empty lines are not rows at all."""
        self._mark(rows, _EMPTY)

    def reject(self, rows: np.ndarray, reason: str, *, fault: bool = True) -> None:
        """A row that the study leaves out, or a guest's, is not at `fault`."""
        self._reasons.append(Reason(reason, fault))
        self._mark(rows, len(self._reasons) - 1)

    def reject_bad_ids(self, ids: Coded, role: str, but: np.ndarray | np.bool_ = np.False_) -> None:
        noun = role.replace("_", " ")
        if (swallowed := np.flatnonzero(ids.matching(r"[\r\n].*[,;\t|]"))).size:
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
        return int(np.count_nonzero(self._fate != _EMPTY))

    def rejected(self) -> pd.DataFrame:
        """`table`, `file`, `row`, `reason` and `fault` of every rejected row."""
        rows = np.flatnonzero(self._fate > _EMPTY)
        reasons = pd.Categorical([reason.text for reason in self._reasons]).take(self._fate[rows])
        frame = self.table.whereabouts(rows).assign(reason=reasons, fault=self.faulty[rows])
        frame.insert(0, "table", pd.Categorical([self.name]).repeat(len(rows)))
        return frame
