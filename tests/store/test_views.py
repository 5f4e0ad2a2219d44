import csv

import pandas as pd
import pytest

from recsys.errors import InputError
from recsys.store.views import export_table

TEXTS = ["=1+1", " @SUM(A1)", "-2+3", "\t=x", "a\r=1", "-5", "007", "Léon", None]


@pytest.fixture
def frame():
    text = pd.Series(TEXTS, dtype="str")
    return pd.DataFrame({"=id": text, "shelf": text.astype("category"), "value": -1.5})


def test_no_csv_cell_is_a_formula_and_numbers_stay_numbers(frame, tmp_path):
    export_table(frame, tmp_path / "table.csv")
    with (tmp_path / "table.csv").open(encoding="utf-8", newline="") as file:
        header, *rows = csv.reader(file)
    safe = ["'=1+1", "' @SUM(A1)", "'-2+3", "'\t=x", "a\r=1", "-5", "007", "Léon", ""]
    assert header == ["'=id", "shelf", "value"]
    assert rows == [[text, text, "-1.5"] for text in safe]


def test_parquet_is_exact(frame, tmp_path):
    export_table(frame, tmp_path / "table.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "table.parquet"), frame)


def test_an_unknown_suffix_is_refused(frame, tmp_path):
    with pytest.raises(InputError, match=r"\.csv or \.parquet"):
        export_table(frame, tmp_path / "table.xls")
    assert not list(tmp_path.iterdir())
