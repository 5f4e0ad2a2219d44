"""These functions write text, shares and times for people, in the terminal and the report alike."""

import math
import re

MISSING = "–"
RELATIONS = {
    "better": "is better than",
    "worse": "is worse than",
    "unclear": "is not clearly different from",
}
"""Each verdict on two models or variants is said in these words."""
_UNPRINTABLE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)
"""A terminal obeys some of these, XML refuses some, and others reorder the text around them."""


def printable(text: str) -> str:
    return _UNPRINTABLE.sub("\ufffd", text)


def percent(share: float | None, sign: bool = False) -> str:
    """Write a share as a percentage. Only none is 0%, and only all is 100%."""
    if share is None or not math.isfinite(share):
        return MISSING
    if not sign and 0 < share < 0.0005:
        return "< 0.1%"
    if not sign and 0.9995 <= share < 1:
        return "> 99.9%"
    text = f"{share:{'+' * sign},.1%}"
    return text if sign else text.replace(".0%", "%")


def duration(seconds: float | None) -> str:
    if seconds is None or math.isnan(seconds):
        return MISSING
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    amount = seconds * scale
    return f"{amount:,.0f} {unit}" if amount >= 100 else f"{amount:.3g} {unit}"


def size(count: int | None) -> str:
    """Write a number of bytes in MiB or GiB."""
    if count is None:
        return MISSING
    return f"{count / 2**30:,.1f} GiB" if count >= 2**30 else f"{count / 2**20:,.0f} MiB"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def tallied(counts: dict[str, int]) -> str:
    """List the counts that are not 0, as in `repeats: 2; unknown items: 1,200`."""
    return "; ".join(f"{name}: {count:,}" for name, count in counts.items() if count)


def interval_text(low: float, high: float) -> str:
    """Write the interval of a difference, with signs."""
    return f"95% interval {number(low, True)} to {number(high, True)}"


def number(value: float, sign: bool = False) -> str:
    """Write three significant digits, never in scientific notation."""
    import numpy as np  # `recsys --help` loads this file, and need not wait for NumPy.

    digits = max(3, len(f"{abs(value):.0f}") + 1)
    return np.format_float_positional(value + 0.0, digits, fractional=False, trim="-", sign=sign)
