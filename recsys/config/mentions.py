"""These functions keep users' ids out of text that others will read."""

import re
from collections.abc import Iterable

_QUOTE = r"""(?:["']|&#3[49];|&quot;)"""
_LEAD = rf"{_QUOTE}|(?i:\buser(?:[ _]?id)?s?[ :=#]+)|KeyError: (?:np\.\w+\(|\[)?|such as "


def example(one: object, noun: str) -> str:
    """Return an item's id, or only the form of a user's: `ann-042` becomes `xxx-0##`."""
    if noun != "user":
        return str(one)
    return re.sub(r"[^\W\d_]", "x", re.sub(r"[1-9]\d*", lambda n: "#" * len(n[0]), str(one)))


def is_distinctive(user: str) -> bool:
    """Tell whether an id could not be taken for an ordinary word or number of a sentence."""
    return len(user) > 2 and not (user.isalpha() or re.fullmatch(r"[\d.,-]+", user))


def without_mentions(text: str, spellings: Iterable[str], instead: str, anywhere: bool) -> str:
    """Replace each of the ids in the text by `instead`.

    Unless `anywhere`, an id counts only in quotes or after a word that announces a user.
    """
    for user in sorted({one for one in spellings if one and one in text}, key=len, reverse=True):
        before = r"(?<![\w@-])(?<!\w\.)" if anywhere else _LEAD
        pattern = rf"({before}){re.escape(user)}(?![\w@-]|[.,]\w)"
        text = re.sub(pattern, lambda found: found[1] + instead, text)
    return text
