"""A study is recorded with no password, token or member's name in it.

A placeholder stands for each value that is withheld. With the workspace's key it carries a digest,
so that two runs can tell whether the value changed:

    {"damping": 0.7, "token": "abc"}  ->  {"damping": 0.7, "token": "(not recorded: 5f0c…)"}
"""

import hmac
import json
import re
from collections.abc import Mapping
from copy import deepcopy
from typing import Any

NOT_RECORDED = "(not recorded)"
PLACEHOLDER = re.compile(r"\(not recorded(?:: [0-9a-f]{16})?\)")


def placeholder(value: Any, key: bytes | None) -> str:
    """Return a value's placeholder, which carries a digest of the value if there is a key."""
    if key is None:
        return NOT_RECORDED
    return f"(not recorded: {keyed_digest(json.dumps(value, sort_keys=True), key)[:16]})"


def keyed_digest(text: str, key: bytes) -> str:
    """Return a digest of the text, against which nobody can test a guess without the key."""
    return hmac.new(key, text.encode(errors="replace"), "sha256").hexdigest()[:32]


_NAME = "[A-Z_][A-Z0-9_]*"
_REFERENCE = re.compile(rf"(?<!\$)\$\{{({_NAME})\}}")
_RECORDED = re.compile(rf"(?:(?P<reference>\$\{{\w+\}}) )?{PLACEHOLDER.pattern}")
_KEYWORD = re.compile(r"[A-Za-z_][\w.]{0,39}")
_INNER_NAME = re.compile(r"[a-z][a-z_]{0,29}|[a-z]\d[a-z_]{0,20}|\d{1,4}")
_WORD = re.compile(r"[a-z][a-z_-]{0,15}|(?!\d+$)[A-Za-z0-9]{1,4}|")
_SECRET_ANYWHERE = re.compile(
    r"passw|passphrase|passcode|secret|credential|authori[sz]|authentic|private|cookie"
    r"|(pwd?|psk|auth|creds?|otp|dsn|bearer|jwt|(?<![a-z])(pin|cvv|mdp))(?![a-z])"
    r"|(api|access|refresh|db)[^a-z]?(key|token|pass)s?(?![a-z])"
)
_SECRET_AT_THE_END = re.compile(
    r"(pass|token|keys?|salt|signature|(?<![a-z])sig)([^a-z]|v\d)*$"
    r"|^(?!(max|min|num|n)(_|tokens)).*tokens$"
    r"|(user|user_?name|user_ids?|uid|login|account|session)$"
)
"""Models use these words too, as in `key_dim`. A number or a version after one is no word."""


def is_secret_name(name: str) -> bool:
    """Tell whether a name ends with a secret's word, or holds a word that has no other meaning.

    >>> [is_secret_name(name) for name in ("hub_token", "api_key_prod", "key_dim", "max_tokens")]
    [True, True, False, False]
    """
    spellings = name.lower(), re.sub("(?<=[a-z])(?=[A-Z])", "_", name).lower()
    return any(_SECRET_ANYWHERE.search(one) or _SECRET_AT_THE_END.search(one) for one in spellings)


def is_harmless(value: Any, name: str = "") -> bool:
    """Tell whether a value holds only booleans, and numbers and short words with no secret name."""
    if value is None or isinstance(value, bool):
        return True
    if is_secret_name(name):
        return False
    if isinstance(value, dict):
        return all(_INNER_NAME.fullmatch(k) and is_harmless(one, k) for k, one in value.items())
    if isinstance(value, list):
        return all(map(is_harmless, value))
    return not isinstance(value, str) or bool(_WORD.fullmatch(value) and not is_secret_name(value))


def recorded_params(
    params: dict[str, Any], key: bytes | None, variables: Mapping[str, str]
) -> dict[str, Any]:
    """Record each param whole or not at all. The name of an environment variable is no secret."""

    def record(name: str, value: Any) -> Any:
        if is_harmless(value, name) or (isinstance(value, str) and _RECORDED.fullmatch(value)):
            return value
        mark = placeholder(filled_in(value, variables), key)
        if isinstance(value, str) and _REFERENCE.fullmatch(value):
            return f"{value} {mark}" if key else value
        return mark

    if not all(map(_KEYWORD.fullmatch, params)):
        return {"params": placeholder(filled_in(params, variables), key)}
    return {name: record(name, value) for name, value in params.items()}


def from_record(params: dict[str, Any]) -> dict[str, Any]:
    """Turn each value that was recorded as `${NAME}` and a digest back into `${NAME}`."""
    found = {name: _RECORDED.fullmatch(str(value)) for name, value in params.items()}
    return params | {
        name: one["reference"] for name, one in found.items() if one and one["reference"]
    }


def variables_in(value: Any) -> list[str]:
    """Return the environment variables that the value names as `${NAME}`."""
    return _REFERENCE.findall(json.dumps(value))


def filled_in(value: Any, variables: Mapping[str, str]) -> Any:
    """Replace each `${NAME}` by that variable's value, and each `$${NAME}` by `${NAME}`."""

    def fill(found: re.Match[str]) -> str:
        return found[0][1:] if found[1] else variables.get(found[2], found[0])

    if isinstance(value, dict):
        return {name: filled_in(one, variables) for name, one in value.items()}
    if isinstance(value, list):
        return [filled_in(one, variables) for one in value]
    return re.sub(rf"(\$?)\$\{{({_NAME})\}}", fill, value) if isinstance(value, str) else value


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
            return [NOT_RECORDED]
        if isinstance(value, dict):
            return {inner: record(one, inner) for inner, one in value.items()}
        if isinstance(value, list):
            return [record(one, "") for one in value]
        if not isinstance(value, str):
            return value
        if name.endswith("query") and re.search(_CREDENTIALS_IN_SQL, value):
            return placeholder(value, key)
        if re.match(r"\s*[\w+.:-]+://", value):
            return re.sub(f"{_SECRET}=[^&;]*", NOT_RECORDED, redacted(value))
        return value

    return record(options, "")


def text_without_secrets(text: str) -> str:
    """Remove the secrets from a message that may quote URLs and options."""
    text = re.sub(r"\S+://\S+", lambda url: re.sub(r"[?#].*", "", redacted(url[0])), text)
    return re.sub(f"{_SECRET}['\"]?[:=].*", NOT_RECORDED, text)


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
        (name, placeholder(value, key)): value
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
