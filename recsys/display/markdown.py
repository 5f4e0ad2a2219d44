"""These functions write Markdown for artifacts, in which the user's text stays text."""

import re
from typing import Any

import pandas as pd

PREVIEW_ROWS = 10


def text(value: Any) -> str:
    if isinstance(value, float):
        return _number(value)
    if isinstance(value, list):
        return ", ".join(map(text, value))
    if isinstance(value, int) and not isinstance(value, bool):
        return f"{value:,}"
    plain = " ".join(str(value).split())
    return re.sub(r"[\\`*_\[\]<>|&#!~@$]|:(?=/)|(?<=www)\.", lambda c: f"&#{ord(c[0])};", plain)


def _number(value: float) -> str:
    """Four digits are not grouped: they may be a year."""
    form = ".4f" if abs(value) < 100 else ".1f" if abs(value) < 10_000 else ",.1f"
    return "" if pd.isna(value) else format(value, form).rstrip("0").rstrip(".")


def table(frame: pd.DataFrame, rows: int = PREVIEW_ROWS) -> str:
    cells = [frame.columns, *frame.head(rows).astype(object).itertuples(index=False)]
    lines = ["| " + " | ".join(map(text, row)) + " |" for row in cells]
    return "\n".join([lines[0], "|" + " --- |" * frame.shape[1], *lines[1:]])


def facts(values: dict[str, Any]) -> str:
    return "\n".join(f"- {text(name)}: **{text(value)}**" for name, value in values.items())


def page(title: str, *blocks: str, notes: list[str] | None = None) -> str:
    """`blocks` are Markdown already; the title and the notes are plain text."""
    return "\n\n".join([f"### {text(title)}", *blocks, *map(text, notes or [])])
