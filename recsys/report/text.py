"""Numbers and the user's text as a reader sees them."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from recsys.verdicts.sentences import number

MISSING = "–"
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ufffe\uffff]")
"""XML refuses some of these, and the others would reorder the text around them."""


def printable(text: str) -> str:
    return _UNPRINTABLE.sub("\ufffd", text)


def shorten(text: str, most: int) -> str:
    """Both ends are kept, since labels often differ only in their last letters."""
    text, end = " ".join(text.split()), most // 3
    return text if len(text) <= most else f"{text[: most - end - 1]}…{text[-end:]}"


def fit(text: str, room: float, width_of: Callable[[str], float]) -> str:
    """Shorten a label until it is no wider than the room."""
    shorter = (shorten(printable(text), most) for most in range(max(len(text), 3), 2, -1))
    return next(one for one in shorter if width_of(one) <= room or len(one) <= 3)


def figure(value: Any, sign: bool = False) -> str:
    """Three significant digits, zeros included so that a column lines up. Counts are whole."""
    if pd.isna(value):
        return MISSING
    if isinstance(value, int | np.integer):
        return f"{value:,}"
    if not 1e-4 <= abs(value) < 100:
        return number(round(value, 9), sign)
    places = 2 - int(np.floor(np.log10(abs(float(f"{value:.3g}")))))
    return f"{value:{'+' * sign}.{places}f}"


def percent(share: float | None, sign: bool = False) -> str:
    """Only none is 0%, and only all is 100%."""
    if share is None or not np.isfinite(share):
        return MISSING
    if not sign and 0 < share < 0.0005:
        return "< 0.1%"
    if not sign and 0.9995 <= share < 1:
        return "> 99.9%"
    return f"{share:{'+' * sign},.1%}".replace(".0%", "%")


def duration(seconds: float | None) -> str:
    if seconds is None or pd.isna(seconds):
        return MISSING
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    amount = seconds * scale
    return f"{amount:,.0f} {unit}" if amount >= 100 else f"{number(amount)} {unit}"


def p_value(p: float) -> str:
    return "< 0.001" if p < 0.001 else f"{p:.3f}"


def cell(value: Any) -> str:
    return str(value) if isinstance(value, str | bool | np.bool_ | pd.Timestamp) else figure(value)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
