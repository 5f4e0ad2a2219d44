"""Vega-Lite to SVG, in the reports' one look.

A chart is drawn at the width of a phone and only ever enlarged, so its text stays legible. The
user's text goes in the rows of `data` alone, never in a field's name or an expression.
"""

from typing import Any

import pandas as pd
from markupsafe import Markup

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


def svg(spec: Spec) -> Markup:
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
