"""This module draws Vega-Lite charts as SVG, and gives each model its colour and shape.

A chart is drawn at the width of a phone and only ever enlarged, so its text stays legible. Every
series is named beside it, so that none is known by colour alone. The user's text goes in the rows
of `data`, never in a field's name or an expression.
"""

import mmap
import resource
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from markupsafe import Markup

from recsys.display.formatting import fit, shorten, told_apart
from recsys.text import printable

Spec = dict[str, Any]
WIDTH, HEIGHT = 380, 250
INK, GREY, RULE = "#1d2733", "#5b6675", "#e4e8ed"
BLUE, STONE = "#0072b2", "#77736b"
COLOURS = (STONE, "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#332288", BLUE)
"""Six of Okabe and Ito's colours for colour-blind readers, an indigo and a grey.

The grey is first, since a study's first model is usually the one to beat.
"""

_TEXT = {"labelColor": GREY, "titleColor": GREY, "labelFontSize": 12, "titleFontSize": 12}
_CONFIG = {
    "font": "Helvetica, Arial, sans-serif",
    "aria": False,
    "view": {"stroke": None},
    "mark": {"color": BLUE},
    "range": {"category": (BLUE, *COLOURS[1:-1], STONE)},
    "axis": _TEXT
    | {"titleFontWeight": "normal", "gridColor": RULE, "domainColor": RULE, "tickColor": RULE},
    "legend": _TEXT | {"orient": "bottom", "columns": 3, "labelLimit": 100, "title": None},
}


NO_CHARTS = (
    "Charts are left out, because drawing them needs more virtual memory than `ulimit -v` allows. "
    "To get them, lift that limit and run again."
)
_RESERVED_BYTES = 66 * 2**30
"""The renderer reserves up to this much address space as it starts, and uses little of it."""


@cache
def can_draw() -> bool:
    """Tell whether the renderer can start. If it cannot, it aborts the whole process."""
    if resource.getrlimit(resource.RLIMIT_AS)[0] == resource.RLIM_INFINITY:
        return True
    with suppress(OSError), mmap.mmap(-1, _RESERVED_BYTES, mmap.MAP_PRIVATE, prot=0):
        return True
    return False


def svg(spec: Spec) -> Markup:
    if not can_draw():
        return Markup("<p>{}</p>").format(NO_CHARTS)
    import vl_convert

    size = {"width": WIDTH, "height": HEIGHT, "autosize": {"type": "fit", "contains": "padding"}}
    whole = size | {"config": _CONFIG} | spec
    return Markup(vl_convert.vegalite_to_svg(whole, allowed_base_urls=[]))


def data(frame: pd.DataFrame) -> Spec:
    """Inline rows of numbers and text. Give dates as text."""
    rows = frame.astype(object).where(frame.notna(), None).to_dict("records")
    return {"values": [{name: _plain(value) for name, value in row.items()} for row in rows]}


def _plain(value: Any) -> Any:
    return printable(value) if isinstance(value, str) else value


SHAPES = (
    "M1,0A1,1,0,1,1,-1,0A1,1,0,1,1,1,0Z",
    "M-0.85,-0.85H0.85V0.85H-0.85Z",
    "M0,-1.1L1.1,0.9H-1.1Z",
    "M0,-1.2L1.2,0L0,1.2L-1.2,0Z",
    "M0,1.1L1.1,-0.9H-1.1Z",
    "M-0.4,-1.1H0.4V-0.4H1.1V0.4H0.4V1.1H-0.4V0.4H-1.1V-0.4H-0.4Z",
    "M1.1,0L-0.9,1.1V-1.1Z",
)
"""Seven shapes and eight colours give 56 models a pair of their own."""


@dataclass(frozen=True)
class ModelStyle:
    """A model's colour and shape follow its place in the study, so they last across nights."""

    label: str
    colour: str
    shape: str
    is_baseline: bool


def style_of(label: str, place: int, baseline: str | None) -> ModelStyle:
    colour, shape = COLOURS[place % len(COLOURS)], SHAPES[place % len(SHAPES)]
    return ModelStyle(label, colour, shape, label == baseline)


LABEL_WIDTH, LINE = 124, 15
_LEFT, _TOP, _BOTTOM, _GAP, _LEAST_HEIGHT = 46, 28, 44, 18, 200
_SHADES = ["#2f3b4a", "#748294", "#b4bdc9", "#e0e5eb"]
_MOST_MARKED = 16
_SPACED = {"labelOverlap": True, "labelSeparation": 4}
_COLOUR = {"color": {"field": "colour", "type": "nominal", "scale": None}}
_MARKED = _COLOUR | {"shape": {"field": "shape", "type": "nominal", "scale": None}}
_POINT = {"type": "point", "filled": True, "opacity": 1, "size": 70}
_LABEL = {"type": "text", "align": "left", "color": INK, "fontSize": 12, "dx": 9}


def lines(points: pd.DataFrame, models: list[ModelStyle], steps: list[str], y_title: str) -> Spec:
    """Draw a line for each model. `points` has `model`, `y`, and `x`, one of the `steps`."""
    rows = _marked(points, models).assign(step=lambda rows: rows.x.map(steps.index))
    ticks = steps if len(steps) < 3 else [steps[0], steps[len(steps) // 2], steps[-1]]
    axis = {"values": ticks, "labelAngle": 0, "title": None, "labelFlush": 8} | _SPACED
    # With no padding at all, rounding can put the first tick outside the range, and Vega drops it.
    scale = {"type": "point", "domain": steps, "padding": 0.001}
    x = {"field": "x", "type": "ordinal", "scale": scale, "axis": axis}
    series = {"detail": {"field": "series"}, "order": {"field": "step"}}
    line = {"mark": {"type": "line", "strokeWidth": 1.8}, "encoding": _COLOUR | series}
    last = rows.step == rows.groupby("series").step.transform("max")
    point = {"mark": _POINT | {"size": 42}, "encoding": _MARKED}
    if len(steps) > _MOST_MARKED:
        point["data"] = data(rows[last])
    ends = rows[last].assign(along=rows.step / max(len(steps) - 1, 1))
    return _labelled(rows, ends, [line, point], x, y_title)


def scatter(points: pd.DataFrame, models: list[ModelStyle], x_title: str, y_title: str) -> Spec:
    """Draw a mark for each model, from its row of `points` with `model`, `x` and `y`."""
    rows = _marked(points, models)
    low, high = _domain(rows.x)
    scale = {"domain": [low, high], "nice": False, "zero": False}
    axis = {"title": x_title, "tickCount": 4, "grid": False, "format": "~f"}
    x = {"field": "x", "type": "quantitative", "scale": scale, "axis": axis | _SPACED}
    ends = rows.assign(along=(rows.x - low) / (high - low))
    return _labelled(
        rows, ends, [{"mark": _POINT | {"size": 110}, "encoding": _MARKED}], x, y_title
    )


def stacks(shares: pd.DataFrame, models: list[ModelStyle]) -> Spec:
    """Draw a bar for each row of `shares`, divided among its columns, with its model's mark."""
    ends, height, rows = shares.cumsum(axis=1), 24 * len(shares), np.arange(len(shares))
    y = (rows + 0.5) * 24
    parts = pd.concat(
        pd.DataFrame({"y": y, "part": part, "end": ends[part], "start": ends[part] - shares[part]})
        for part in shares
    )
    labels = shares.index.map(told_apart([*shares.index], _short))
    names = pd.DataFrame({"model": shares.index, "y": y, "label": labels})
    room = _room(names.label)
    shade = {"domain": list(shares), "range": _SHADES}
    legend = {"columns": 4, "columnPadding": 6, "symbolType": "square"}
    axis = {"format": ".0%", "tickCount": 4, "title": None, "grid": False}
    bars = {
        "x": {"field": "start", "type": "quantitative", "axis": axis, "scale": {"domain": [0, 1]}},
        "x2": {"field": "end"},
        "y": _pixels("y"),
        "fill": {"field": "part", "scale": shade, "legend": legend},
    }
    beside = {"x": {"value": WIDTH - room - 2}, "y": _pixels("y")}
    layers = [
        {"data": data(parts), "mark": {"type": "bar", "height": 16}, "encoding": bars},
        {"data": data(_marked(names, models)), "mark": _POINT, "encoding": beside | _MARKED},
        {"data": data(names), "mark": _LABEL, "encoding": beside | {"text": {"field": "label"}}},
    ]
    return _frame(layers, height, left=2, right=room + 12, top=6, bottom=58)


def apart(wanted: np.ndarray, gap: float, end: float) -> np.ndarray:
    """Find the places nearest to the rising `wanted` that are `gap` apart, between 0 and `end`."""
    steps, runs = np.arange(len(wanted)) * gap, list[list[float]]()
    for place in wanted - steps:
        runs.append([place])
        while len(runs) > 1 and np.mean(runs[-2]) > np.mean(runs[-1]):
            runs[-2:] = [runs[-2] + runs[-1]]
    level = np.concatenate([np.full(len(run), np.mean(run)) for run in runs])
    return level.clip(0, end - steps[-1]) + steps


def _labelled(
    rows: pd.DataFrame, ends: pd.DataFrame, layers: list[Spec], x: Spec, y_title: str
) -> Spec:
    """Name each of the `ends` in the right margin, at the end of a thin line."""
    (low, high), right = _domain(rows.y), _room(ends.label) + _GAP
    width, height = WIDTH - _LEFT - right, max(_LEAST_HEIGHT, (LINE + 3) * len(ends))
    ends = ends.assign(left=ends.along * width, top=(high - ends.y) / (high - low) * height)
    ends = ends.sort_values("top", kind="stable")
    ends["line"] = apart(ends.top.to_numpy(), LINE, height)
    title = {"titleAngle": 0, "titleAlign": "left", "titleX": 2 - _LEFT, "titleY": -14}
    axis = title | {"title": printable(shorten(y_title, 50)), "tickCount": 5, "format": "~f"}
    scale = {"domain": [low, high], "nice": False, "zero": False}
    y = {"field": "y", "type": "quantitative", "scale": scale, "axis": axis}
    beside = {"x": {"value": width + _GAP}, "y": _pixels("line")}
    thread = {"x": _pixels("left"), "y": _pixels("top"), "x2": beside["x"], "y2": {"field": "line"}}
    dotted = {"type": "rule", "color": GREY, "strokeDash": [1, 3], "opacity": 0.6}
    labels = [
        {"mark": dotted, "encoding": thread},
        {"mark": _POINT | {"size": 50}, "encoding": beside | _MARKED},
        {"mark": _LABEL, "encoding": beside | {"text": {"field": "label"}}},
    ]
    plot = {"data": data(rows), "encoding": {"x": x, "y": y}, "layer": layers}
    both = [{"data": data(ends), "layer": labels}, plot]
    bottom = _BOTTOM if x["axis"]["title"] else _TOP
    return _frame(both, height, left=_LEFT, right=right, top=_TOP, bottom=bottom)


def _frame(layers: list[Spec], height: float, **padding: float) -> Spec:
    width = WIDTH - padding["left"] - padding["right"]
    size = {"width": width, "height": height, "autosize": "none", "padding": padding}
    return size | {"layer": layers}


def _marked(points: pd.DataFrame, models: list[ModelStyle]) -> pd.DataFrame:
    """A series is a number: Vega would take a label such as `constructor` for its own."""
    names = told_apart([one.label for one in models], _short)
    marks = pd.DataFrame(
        [(one.label, names[one.label], one.colour, one.shape) for one in models],
        columns=["model", "label", "colour", "shape"],
    ).reset_index(names="series")
    return points.drop(columns="label", errors="ignore").merge(marks).drop(columns="model")


def _short(label: str) -> str:
    return fit(label, LABEL_WIDTH, _width_of)


def _room(labels: pd.Series) -> int:
    return int(max(map(_width_of, labels))) + 12


def _width_of(label: str) -> float:
    """Overestimate a label's width in pixels, since the reader's browser chooses the font."""
    return sum(
        12 if one in "MWmw@%" or one > "\u024f" else 8.7 if one.isupper() else 6.4 for one in label
    )


def _pixels(field: str) -> Spec:
    return {"field": field, "type": "quantitative", "scale": None, "axis": None}


def _domain(values: pd.Series) -> tuple[float, float]:
    low, high = float(values.min()), float(values.max())
    margin = max(0.08 * (high - low), 0.01 * abs(high)) or 1.0
    return max(low - margin, 0.0) if low >= 0 else low - margin, high + margin
