"""A study as it may be recorded: with no password or token in its URLs or its options."""

import re
from typing import Any

HIDDEN = "(not recorded)"
_SECRET = r"(?i)(?:password|passwd|pwd|secret|token|authorization|(?:api|access|secret)[_-]?key)"


def redacted(where: str) -> str:
    """A URL without its password and its query, which may hold a token. A path stays as it is."""
    if "://" not in where:
        return where
    return re.sub(r"(?i)^(https?:.*?)[?#].*", r"\1", re.sub(r"(?<=://)[^/]*@", "", where))


def without_secrets(options: Any, name: str = "") -> Any:
    if isinstance(options, dict):
        return {key: without_secrets(value, key) for key, value in options.items()}
    if isinstance(options, list):
        return [without_secrets(value) for value in options]
    if not isinstance(options, str):
        return options
    if options and re.search(f"{_SECRET}$", name):
        return HIDDEN
    if re.match(r"\s*[\w+.:-]+://", options):
        return re.sub(f"{_SECRET}=[^&;]*", HIDDEN, redacted(options))
    return options


def text_without_secrets(text: str) -> str:
    """A message that may quote URLs and options, as it may be sent elsewhere."""
    text = re.sub(r"\S+://\S+", lambda url: re.sub(r"[?#].*", "", redacted(url[0])), text)
    return re.sub(f"{_SECRET}['\"]?[:=].*", HIDDEN, text)


def with_secrets(options: Any, original: Any) -> Any:
    """Put back the secrets of each value that has not been edited since they were removed."""
    if isinstance(options, dict) and isinstance(original, dict):
        return {key: with_secrets(value, original.get(key)) for key, value in options.items()}
    if isinstance(options, list) and isinstance(original, list):
        return [with_secrets(value, _counterpart(value, original)) for value in options]
    return original if options in (HIDDEN, without_secrets(original)) and original else options


def _counterpart(value: Any, originals: list[Any]) -> Any:
    return next((one for one in originals if without_secrets(one) == value), None)
