"""`recsys.experiment` returns an `ExperimentReadout`, which has what `recsys experiment` prints."""

from dataclasses import dataclass

import pandas as pd

from recsys.display.readout import shown
from recsys.text import printable


@dataclass(frozen=True, eq=False, repr=False)
class ExperimentReadout:
    """The readout of an A/B test has its verdict in words, and its numbers."""

    answer: list[str]
    """These sentences give each variant's verdict, or say why there is none."""
    table: pd.DataFrame
    """This is the table that a run has as `experiment.parquet`."""
    notes: list[str]
    """These sentences say who counted, who was left out, and what the caps took off."""

    def __repr__(self) -> str:
        rows = shown(self.table)
        table = ["", rows.to_string(index=False, float_format="%.4f"), ""] if len(rows) else []
        return printable("\n".join([*self.answer, *table, *self.notes]))
