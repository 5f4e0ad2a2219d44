"""What a model says, without the secrets of its params and the ids of its users."""

import json
import re
from base64 import b64encode
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any
from urllib.parse import quote, quote_plus, unquote

import pandas as pd

from recsys.config.mentions import is_distinctive, without_mentions
from recsys.config.params import filled_in, is_harmless, is_secret_name
from recsys.errors import ModelError

_SHORT = 5
"""Shorter text also occurs by chance, so it is masked only where it stands alone."""
_SETTING = re.compile(r"""(\w+)["']?\s*[=:]\s*(?:\{(.*?)\}|'(.*?)'|"(.*?)"|([^\s;&,]+))""")
_LOGIN = re.compile(r"(?:^|://)([^\s:/]*:(?!//)(.+))@")
_BETWEEN_PIECES = re.compile(r"""[\s;,&=:@?'"{}()\[\]]+""")


class Secrets:
    """A library that quotes a connection string may quote any part of it, in any spelling."""

    def __init__(self, params: dict[str, Any], variables: Mapping[str, str]) -> None:
        found = {text: f"${{{name}}}" for name, one in variables.items() for text in _parts(one)}
        for name, value in filled_in(params, variables).items():
            texts = (text for one in _withheld(value, name) for text in _parts(one))
            found = dict.fromkeys(texts, f"<params.{name}>") | found
        self._names = {spelt: name for text, name in found.items() for spelt in _spellings(text)}

    def mask(self, text: str) -> str:
        present = sorted((one for one in self._names if one in text), key=len, reverse=True)
        if not present:
            return text
        patterns = [
            re.escape(one) if len(one) >= _SHORT else rf"(?<!\w){re.escape(one)}(?!\w)"
            for one in present
        ]
        return re.sub("|".join(patterns), lambda one: self._names[one[0]], text)


class Redactor:
    """A model's failure and its notes reach the report, which people share."""

    def __init__(self, secrets: Secrets, user_ids: pd.Series) -> None:
        self.secrets, self._user_ids, self._said = secrets, user_ids, dict[str, str]()

    def masked(self, text: str) -> str:
        if text not in self._said:
            self._said[text] = without_users(self.secrets.mask(text), self._user_ids)
        return self._said[text]

    @contextmanager
    def masking(self) -> Iterator[None]:
        try:
            yield
        except ModelError as error:
            error.args = (self.masked(str(error)),)
            raise


def without_users(text: str, ids: pd.Series) -> str:
    """In our own sentences a short id is an item's, so it counts only in the model's error."""
    present = [one for one in ids.tolist() if one in text]
    clear = [one for one in present if is_distinctive(one) or len(one) >= _SHORT]
    ours, raised, theirs = text.partition(" raised ")
    ours = without_mentions(ours, filter(is_distinctive, present), "<user>", anywhere=True)
    theirs = without_mentions(theirs, clear, "<user>", anywhere=True)
    return ours + raised + without_mentions(theirs, present, "<user>", anywhere=False)


def _withheld(value: Any, name: str) -> Iterator[str]:
    """Each text and number in it that is not plainly harmless."""
    if isinstance(value, dict):
        for inner, one in value.items():
            if not is_harmless({inner: None}):
                yield inner
            yield from _withheld(one, name if is_secret_name(name) else inner)
    elif isinstance(value, list):
        flagged = any(isinstance(one, str) and is_secret_name(one) for one in value)
        for one in value:
            yield from _withheld(one, "secret" if flagged else name)
    elif not is_harmless(value, name):
        yield str(value)


def _parts(text: str) -> Iterator[str]:
    yield text
    for name, *values in _SETTING.findall(text):
        if is_secret_name(name):
            yield from values
    for login in _LOGIN.findall(text):
        yield from login
    pieces = _BETWEEN_PIECES.split(text)
    if "://" in text:
        pieces += [step for piece in pieces for step in piece.split("/")]
    if is_secret_name(pieces[0]) and len(text.split()) == 2:  # As in "Bearer abc".
        yield text.split()[1]
    yield from (
        one for one in pieces if (len(one) >= _SHORT and not one.isalpha()) or len(one) > 15
    )


def _spellings(text: str) -> set[str]:
    raw = text.encode(errors="replace")
    escaped = repr(text)[1:-1], json.dumps(text)[1:-1], repr(raw)[2:-1], b64encode(raw).decode()
    spelt = {text, *escaped, quote(raw, safe=""), quote_plus(raw), unquote(text)}
    return {one for one in spelt if one.strip()}
