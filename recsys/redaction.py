"""A study as it may be recorded: with no password or token in any of its URLs."""

import re
from typing import Any

from recsys.sources.source import redacted


def without_secrets(options: Any) -> Any:
    if isinstance(options, dict):
        return {key: without_secrets(value) for key, value in options.items()}
    if isinstance(options, list):
        return [without_secrets(value) for value in options]
    is_url = isinstance(options, str) and re.match(r"\s*[\w+.:-]+://", options)
    return redacted(options) if is_url else options


def with_secrets(options: Any, original: Any) -> Any:
    """Put back the secrets of each URL that has not been edited since they were removed."""
    if isinstance(options, dict) and isinstance(original, dict):
        return {key: with_secrets(value, original.get(key)) for key, value in options.items()}
    if isinstance(options, list) and isinstance(original, list):
        return [with_secrets(value, _counterpart(value, original)) for value in options]
    return original if options == without_secrets(original) else options


def _counterpart(value: Any, originals: list[Any]) -> Any:
    return next((one for one in originals if without_secrets(one) == value), None)
