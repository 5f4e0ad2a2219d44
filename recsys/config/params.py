"""The `params` of a user's model may hold anything, so only harmless values are recorded."""

import json
import re
from collections.abc import Mapping
from typing import Any

from recsys.config.withheld import MARK, withheld

_NAME = "[A-Z_][A-Z0-9_]*"
_REFERENCE = re.compile(rf"(?<!\$)\$\{{({_NAME})\}}")
_RECORDED = re.compile(rf"(?:(?P<reference>\$\{{\w+\}}) )?{MARK.pattern}")
_KEYWORD = re.compile(r"[A-Za-z_][\w.]{0,39}")
_INNER_NAME = re.compile(r"[a-z][a-z_]{0,29}|[a-z]\d[a-z_]{0,20}|\d{1,4}")
_WORD = re.compile(r"[a-z][a-z_-]{0,15}|(?!\d+$)[A-Za-z0-9]{1,4}|")
_SECRET_NAME = re.compile(
    r"passw|passphrase|passcode|pwd(?![a-z])|secret|credential|(?<![a-z])pin_code"
    r"|(pass|pw|psk|token|keys?|auth|authori[sz]ation|authentication|private|cookies?|creds?"
    r"|otp|salt|dsn|signature|bearer|jwt|(?<![a-z])(pin|sig|cvv|mdp))[^a-z]*$"
    r"|(user|user_?name|user_ids?|uid|login|account|session)$"
)
"""The words of the first line count anywhere in a name, and the others only at its end."""


def is_secret_name(name: str) -> bool:
    """Tell whether a name ends with a secret's word, or holds a word that has no other meaning.

    >>> [is_secret_name(name) for name in ("api_key", "password_prod", "key_dim", "max_tokens")]
    [True, True, False, False]
    """
    words = re.sub("(?<=[a-z])(?=[A-Z])", "_", name)
    return any(_SECRET_NAME.search(one.lower()) for one in (words, name))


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
        mark = withheld(filled_in(value, variables), key)
        if isinstance(value, str) and _REFERENCE.fullmatch(value):
            return f"{value} {mark}" if key else value
        return mark

    if not all(map(_KEYWORD.fullmatch, params)):
        return {"params": withheld(filled_in(params, variables), key)}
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
