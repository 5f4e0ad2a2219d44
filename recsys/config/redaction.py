"""A study as it may be recorded: with no password, token or member's name in it."""

import re
from collections.abc import Mapping
from typing import Any

from recsys.config.params import recorded_params
from recsys.config.withheld import HIDDEN, withheld

_SECRET = r"(?i)(?:password|passwd|pwd|secret|token|authorization|(?:api|access|secret)[_-]?key)"
# After a colon that no port follows, a slash is still part of the password.
_LOGIN = r"(?<=://)(?:[^/:@\[]*:(?!\d+/).*@|[^/]*@)"
_CREDENTIALS_IN_SQL = rf"{_SECRET}(?:_id)?\s*[=']|://[^\s/]*:\S*@|identified by|credentials"


def redacted(where: str) -> str:
    """A URL without its password and its query, which may hold a token. A path stays as it is."""
    if "://" not in where:
        return where
    return re.sub(r"(?i)^(https?:.*?)[?#].*", r"\1", re.sub(_LOGIN, "", where))


def without_secrets(
    options: Any, key: bytes | None = None, variables: Mapping[str, str] | None = None
) -> Any:
    """With a `key`, what is withheld leaves a digest, which also follows the `variables`.

    A record stays as it is. A URL leaves no digest, since a new token does not make another log.
    """

    def record(value: Any, name: str) -> Any:
        if name == "params" and isinstance(value, dict):
            return recorded_params(value, key, variables or {})
        if name == "usernames":
            return [HIDDEN]
        if isinstance(value, dict):
            return {inner: record(one, inner) for inner, one in value.items()}
        if isinstance(value, list):
            return [record(one, "") for one in value]
        if not isinstance(value, str):
            return value
        if name.endswith("query") and re.search(_CREDENTIALS_IN_SQL, value):
            return withheld(value, key)
        if re.match(r"\s*[\w+.:-]+://", value):
            return re.sub(f"{_SECRET}=[^&;]*", HIDDEN, redacted(value))
        return value

    return record(options, "")


def text_without_secrets(text: str) -> str:
    """A message that may quote URLs and options, as it may be sent elsewhere."""
    text = re.sub(r"\S+://\S+", lambda url: re.sub(r"[?#].*", "", redacted(url[0])), text)
    return re.sub(f"{_SECRET}['\"]?[:=].*", HIDDEN, text)


def with_secrets(options: Any, record: Any, original: Any) -> Any:
    """Put the `original` back wherever the options still equal its `record`."""
    if options == record:
        return original
    if isinstance(options, dict) and isinstance(record, dict):
        shared = options.keys() & record.keys() & original.keys()
        return options | {
            one: with_secrets(options[one], record[one], original[one]) for one in shared
        }
    if isinstance(options, list) and isinstance(record, list):
        pairs = list(zip(record, original, strict=False))
        return [with_secrets(one, *_counterpart(one, pairs)) for one in options]
    return options


def _counterpart(value: Any, pairs: list[tuple[Any, Any]]) -> tuple[Any, Any]:
    """A model that was edited is known by its class, and among several by its label too."""
    found = [pair for pair in pairs if pair[0] == value]
    if not found and isinstance(value, dict):
        found = [pair for pair in pairs if isinstance(pair[0], dict)]
        found = [pair for pair in found if pair[0].get("path") == value.get("path")]
        if len(found) > 1:
            found = [pair for pair in found if pair[0].get("label") == value.get("label")]
    return found[0] if found else (None, None)
