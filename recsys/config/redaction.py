"""A study is recorded with no password, token or member's name in it.

A placeholder stands for each value that is withheld. With the workspace's key it carries a digest,
so that two runs can tell whether the value changed:

    {"damping": 0.7, "token": "abc"}  ->  {"damping": 0.7, "token": "(not recorded: 5f0c…)"}
"""

import re
from collections.abc import Mapping
from copy import deepcopy
from typing import Any

from recsys.config.params import recorded_params
from recsys.config.withheld import HIDDEN, withheld

_SECRET = r"(?i)(?:password|passwd|pwd|secret|token|authorization|(?:api|access|secret)[_-]?key)"
# After a colon that no port follows, a slash is still part of the password.
_LOGIN = r"(?<=://)(?:[^/:@\[]*:(?!\d+/).*@|[^/]*@)"
_CREDENTIALS_IN_SQL = rf"{_SECRET}(?:_id)?\s*[=']|://[^\s/]*:\S*@|identified by|credentials"


def redacted(where: str) -> str:
    """Remove a URL's login, and its query, which may hold a token. A path stays as it is."""
    if "://" not in where:
        return where
    return re.sub(r"(?i)^(https?:.*?)[?#].*", r"\1", re.sub(_LOGIN, "", where))


def without_secrets(
    options: Any, key: bytes | None = None, variables: Mapping[str, str] | None = None
) -> Any:
    """Return the options as they may be recorded. Options that were recorded stay as they are.

    With a `key`, a withheld value leaves a digest, which also follows the environment `variables`.
    A URL leaves no digest, since a new token does not make another log.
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
    """Remove the secrets from a message that may quote URLs and options."""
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


def with_known_params(earlier: dict[str, Any], later: dict[str, Any], key: bytes) -> dict[str, Any]:
    """Return a study's `earlier` record, with the withheld params that a `later` record shows.

    Released versions withheld more, such as `max_tokens: 50`. Where the stored digest is that of
    the later value, the model has not changed, and the two records have to compare as equal.
    """
    known = {
        (name, withheld(value, key)): value
        for params in _params_in(later)
        for name, value in params.items()
    }
    record = deepcopy(earlier)
    for params in _params_in(record):
        params |= {name: known.get((name, str(value)), value) for name, value in params.items()}
    return record


def _params_in(study: dict[str, Any]) -> list[dict[str, Any]]:
    models = [*study["models"], *study.get("adjusted_models", ())]
    return [one.get("params", {}) for model in models for one in (model, model.get("tune") or {})]


def _counterpart(value: Any, pairs: list[tuple[Any, Any]]) -> tuple[Any, Any]:
    """Find a value's record and original. An edited model is known by its class, then label."""
    found = [pair for pair in pairs if pair[0] == value]
    if not found and isinstance(value, dict):
        found = [pair for pair in pairs if isinstance(pair[0], dict)]
        found = [pair for pair in found if pair[0].get("path") == value.get("path")]
        if len(found) > 1:
            found = [pair for pair in found if pair[0].get("label") == value.get("label")]
    return found[0] if found else (None, None)
