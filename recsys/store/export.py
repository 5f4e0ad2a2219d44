"""Writing a table for people and for other programs."""

from pathlib import Path

import pandas as pd

from recsys.errors import InputError
from recsys.store.files import replacing
from recsys.store.stages import write_table

_FORMULA = r"^(?:[\t\r\n]|\s*[=+\-@＝＋－＠])"
_NUMBER = r"[+-]?[0-9]+(?:\.[0-9]+)?"


def export_table(frame: pd.DataFrame, path: str | Path) -> None:
    """Write Parquet or CSV, by the suffix, whole or not at all.

    Parquet is exact. In CSV, text that a spreadsheet would run as a formula gets a leading `'`.
    """
    path = Path(path)
    if path.suffix.lower() == ".parquet":
        write_table(frame, path)
    elif path.suffix.lower() == ".csv":
        with replacing(path) as temporary:
            as_csv(frame).to_csv(temporary, index=False, encoding="utf-8", lineterminator="\r\n")
    else:
        raise InputError(f"{path}: the name must end in .csv or .parquet.")


def as_csv(frame: pd.DataFrame) -> pd.DataFrame:
    """The frame with no formula in any cell or header."""
    columns = [one if one.dtype.kind in "biufM" else _inert(one) for _, one in frame.items()]
    return pd.concat(columns, axis=1).set_axis(list(_inert(pd.Series(frame.columns))), axis=1)


def _inert(column: pd.Series) -> pd.Series:
    text = column.astype("str")
    return text.mask(text.str.contains(_FORMULA) & ~text.str.fullmatch(_NUMBER), "'" + text)
