"""These functions write the numbers of tables, and shorten the user's text to fit."""

import re
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from recsys.text import MISSING, number, printable


def shorten(text: str, most: int) -> str:
    """Cut the middle out of a long text, since labels often differ only in their last letters."""
    text, end = " ".join(text.split()), most // 3
    return text if len(text) <= most else f"{text[: most - end - 1]}…{text[-end:]}"


def fit(text: str, room: float, width_of: Callable[[str], float]) -> str:
    """Shorten a label until it is no wider than the room."""
    shorter = (shorten(printable(text), most) for most in range(max(len(text), 3), 2, -1))
    return next(one for one in shorter if width_of(one) <= room or len(one) <= 3)


def told_apart(labels: list[str], short: Callable[[str], str]) -> dict[str, str]:
    """Give each label a short form. Those that would look alike lose what they share instead."""
    names = {label: short(label) for label in labels}
    for name, count in Counter(names.values()).items():
        if count > 1:
            alike = [label for label in names if names[label] == name]
            shared = next(
                alike[0][:n]
                for n in range(len(alike[0]), -1, -1)
                if len({one[:n] for one in alike}) == 1
            )
            start = len(re.sub(r"[^\W_]{0,6}$", "", shared))
            names |= {label: short("…" * bool(start) + label[start:]) for label in alike}
    counts = Counter(names.values())
    return {
        label: name if counts[name] == 1 else short(f"{place}. {label}")
        for place, (label, name) in enumerate(names.items(), 1)
    }


def figure(value: Any, sign: bool = False) -> str:
    """Write a count whole, and else three significant digits, with zeros so columns line up."""
    if pd.isna(value):
        return MISSING
    if np.isinf(value):
        return "∞" if value > 0 else "-∞"
    if isinstance(value, int | np.integer):
        return f"{value:,}"
    if not 1e-4 <= abs(value) < 100:
        return number(round(value, 9), sign and value != 0)
    places = 2 - int(np.floor(np.log10(abs(float(f"{value:.3g}")))))
    return f"{value:{'+' * sign}.{places}f}"


def p_value(p: float) -> str:
    return "< 0.001" if p < 0.001 else f"{p:.3f}"


def cell(value: Any) -> str:
    return str(value) if isinstance(value, str | bool | np.bool_ | pd.Timestamp) else figure(value)


def titles_of(rows: pd.DataFrame) -> pd.Series:
    return rows.title.mask(rows.title.fillna("") == "", rows.item_id)
