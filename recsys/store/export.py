"""A table is exported as Parquet or CSV, for people and for other programs."""

from pathlib import Path
from typing import Any

import pandas as pd

from recsys.errors import InputError
from recsys.frames import STRING
from recsys.store.files import replacing
from recsys.store.runs import Run
from recsys.store.tables import write_table
from recsys.store.workspace import Workspace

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


def refuse_overwriting(path: Path, workspace: Workspace, run: Run) -> None:
    """An export may replace an earlier one, but not what the run read, nor a stored result."""
    manifest, target = run.manifest(), path.resolve()
    named = [*manifest["inputs"], *_paths(manifest["study"])]
    stored = any(map(target.is_relative_to, (workspace.runs, workspace.stages)))
    if target.exists() and (stored or target in {Path(name).resolve() for name in named}):
        raise InputError(f"{path} is one of a run's own files. Export to another name.")


def _paths(options: Any) -> list[str]:
    """Find the paths among a resolved study's options, where every path is absolute."""
    if isinstance(options, dict | list):
        values = options.values() if isinstance(options, dict) else options
        return [path for value in values for path in _paths(value)]
    return [options] if isinstance(options, str) and Path(options).is_absolute() else []


def as_csv(frame: pd.DataFrame) -> pd.DataFrame:
    """Give the frame with no formula in any cell or header."""
    columns = [one if one.dtype.kind in "biufM" else _inert(one) for _, one in frame.items()]
    return pd.concat(columns, axis=1).set_axis(list(_inert(pd.Series(frame.columns))), axis=1)


def _inert(column: pd.Series) -> pd.Series:
    text = column.astype(STRING)
    return text.mask(text.str.contains(_FORMULA) & ~text.str.fullmatch(_NUMBER), "'" + text)
