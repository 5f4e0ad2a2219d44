import re

import numpy as np
import pandas as pd
import pytest

from recsys.report import charts
from recsys.report.charts import style_of, svg

MODELS = [style_of(f"model {place}", place, None) for place in range(15)]


@pytest.mark.parametrize(
    ("wanted", "placed"),
    [
        ([10, 50, 90], [10, 50, 90]),
        ([50, 50, 50], [40, 50, 60]),
        ([0, 1, 99, 100], [0, 10, 90, 100]),
    ],
)
def test_labels_move_no_further_than_they_must(wanted, placed):
    assert list(charts.apart(np.array(wanted, float), gap=10, end=100)) == placed


def test_a_label_starts_at_its_models_point():
    points = pd.DataFrame({"model": ["model 1", "model 0"], "x": [1.0, 3.0], "y": [0.2, 0.4]})
    spec = charts.scatter(points, MODELS, "x", "y")
    upper, lower = spec["layer"][0]["data"]["values"]
    marks = re.findall(r'<path transform="translate\(([\d.]+),([\d.]+)\)" d', svg(spec))

    assert (upper["label"], upper["colour"], lower["label"]) == ("model 0", "#77736b", "model 1")
    assert upper["left"] > lower["left"] and upper["top"] < lower["top"]
    threads = [[row["left"], row["top"]] for row in (lower, upper)]
    assert np.array(marks[-2:], float) == pytest.approx(np.array(threads))


def test_a_chart_of_many_nights_stays_small():
    steps = [f"{day:%Y-%m-%d}" for day in pd.date_range("2021-01-01", periods=120)]
    grid = pd.MultiIndex.from_product([[one.label for one in MODELS], steps], names=["model", "x"])
    points = grid.to_frame(index=False).assign(y=np.random.default_rng(0).random(len(grid)))
    drawn = svg(charts.lines(points, MODELS, steps, "ndcg"))

    assert len(drawn) < 60_000 and "2021-01-01" in drawn and "2021-04-30" in drawn
