"""Missing text stays missing under pandas 2, as it does under pandas 3."""

import re

import pandas as pd
import pyarrow as pa

from recsys.frames import STRING, to_pandas
from recsys.ids import UNKNOWN, rows_of
from tests.conftest import REPOSITORY


def test_missing_text_stays_missing():
    converted = pd.Series(["a", None], dtype=object).astype(STRING)
    for column in (converted, to_pandas(pa.array(["a", None]))):
        assert column.dtype == STRING and column.isna().tolist() == [False, True]


def test_a_missing_id_is_nobody():
    ids = pd.Index([None, float("nan"), "nan"], dtype=object)
    assert rows_of(ids, ["None", "nan"]).tolist() == [UNKNOWN, UNKNOWN, 1]


def test_the_source_does_not_leave_the_type_of_text_to_pandas():
    files = [
        file for top in ("recsys", "tasks", "flows") for file in REPOSITORY.glob(f"{top}/**/*.py")
    ]
    # These also run in a model's own environment, whose pandas may be older.
    allowed = re.compile(r"recsys/(frames\.py|ids\.py|models/python/child/)")
    by_default = re.compile(r'"str"|\.to_pandas\(|pd\.read_parquet\(')
    names = [
        file.relative_to(REPOSITORY).as_posix()
        for file in files
        if by_default.search(file.read_text("utf-8"))
    ]
    assert [name for name in names if not allowed.match(name)] == []
