"""This module draws the interval of each variant of an A/B test, night by night."""

from collections.abc import Iterator

import pandas as pd

from recsys.display.formatting import shorten
from recsys.display.readout import OUTCOMES
from recsys.online.experiment import INVALID
from recsys.report.charts import BLUE, INK, Spec, data
from recsys.report.findings import Findings

MOST_CHARTS = 6
_ZOOM = 4
"""The axis reaches at most this many times as far as the latest interval."""


def night_by_night(found: Findings) -> Iterator[tuple[str, str, Spec]]:
    """Give the title, the caption and the chart of each variant that has had a verdict."""
    test, plan = found.ab_tests.readout, found.study.production
    if not (test and test.experiment_nights and plan):
        return
    rows = test.experiment_nights.frame()
    rows = rows[(rows.verdict != INVALID) & (rows.control_mean > 0)]
    for variant, own in [*rows.groupby("variant")][:MOST_CHARTS]:
        shares = own[["difference", "low", "high"]].div(own.control_mean, axis=0)
        yield (
            f'"{shorten(variant, 40)}" against "{shorten(test.control, 40)}", night by night',
            f"The line is the change in {OUTCOMES[test.outcome]}, and each bar is that night's "
            "interval. A verdict is clear once a bar no longer crosses 0.",
            _intervals(shares.assign(day=own.day), plan.days),
        )


def _intervals(nights: pd.DataFrame, days: int) -> Spec:
    ends = nights[["low", "high"]].abs().max(axis=1)
    reach = float(min(ends.max(), _ZOOM * ends.iloc[-1]))
    scale = {"domain": [-reach, reach], "clamp": True}
    y = {"type": "quantitative", "scale": scale, "axis": {"format": "+~%", "tickCount": 6}}
    axis = {"title": "day of the test", "tickMinStep": 1, "grid": False}
    days_shown = {"domain": [0, days + 1], "nice": False}
    x = {"field": "day", "type": "quantitative", "scale": days_shown, "axis": axis}
    bars = {"x": x, "y": y | {"field": "low", "title": None}, "y2": {"field": "high"}}
    line = {"x": x, "y": y | {"field": "difference", "title": None}}
    width = min(8, 200 / days)
    bar = {"type": "rule", "color": BLUE, "strokeWidth": width, "opacity": 0.35}
    layers = [
        {"mark": bar, "encoding": bars},
        {"mark": {"type": "rule", "color": INK}, "encoding": {"y": {"datum": 0}}},
        {"mark": {"type": "line", "point": {"size": 2 * width}}, "encoding": line},
    ]
    return {"data": data(nights), "layer": layers}
