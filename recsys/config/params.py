"""The `params` of a user's model, which may hold anything: only the plainly harmless is told."""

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
    r"passw|passphrase|passcode|secret|credential|authori[sz]|authentic|private|cookie"
    r"|(pass|pwd?|psk|tokens?|keys?|auth|creds?|otp|salt|dsn|signature|bearer|jwt)(?![a-z])"
    r"|(?<![a-z])(pin|sig|cvv|mdp)(?![a-z])|(user|user_?name|user_ids?|uid|login|account|session)$"
)


def is_secret_name(name: str) -> bool:
    words = re.sub("(?<=[a-z])(?=[A-Z])", "_", name)
    return bool(_SECRET_NAME.search(words.lower()) or _SECRET_NAME.search(name.lower()))


def is_harmless(value: Any, name: str = "") -> bool:
    """Numbers, booleans and short plain words, under names that are not secret."""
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
    """A param is told whole or not at all. The name of an environment variable is no secret."""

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
    """A value that was recorded with its variable's name can be read from there again."""
    found = {name: _RECORDED.fullmatch(str(value)) for name, value in params.items()}
    return params | {
        name: one["reference"] for name, one in found.items() if one and one["reference"]
    }


def variables_in(value: Any) -> list[str]:
    """The environment variables that it names as `${NAME}`."""
    return _REFERENCE.findall(json.dumps(value))


def filled_in(value: Any, variables: Mapping[str, str]) -> Any:
    """`$${NAME}` stands for the text `${NAME}`."""

    def fill(found: re.Match[str]) -> str:
        return found[0][1:] if found[1] else variables.get(found[2], found[0])

    if isinstance(value, dict):
        return {name: filled_in(one, variables) for name, one in value.items()}
    if isinstance(value, list):
        return [filled_in(one, variables) for one in value]
    return re.sub(rf"(\$?)\$\{{({_NAME})\}}", fill, value) if isinstance(value, str) else value
