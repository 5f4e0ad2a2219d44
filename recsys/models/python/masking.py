"""This module takes secret params and users' ids out of a model's errors, notes and prints."""

import json
import re
from base64 import b64encode
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any
from urllib.parse import quote, quote_plus, unquote

import pandas as pd

from recsys.config.mentions import is_distinctive, without_mentions
from recsys.config.redaction import filled_in, is_harmless, is_secret_name
from recsys.errors import ModelError

_SHORT = 5
"""Shorter text also occurs by chance, so it is masked only where it stands alone."""
_ALONE = r"(?<!\w)(?<!\d\.){}(?!\w|\.\d)"
_SETTING = re.compile(r"""(\w+)["']?\s*[=:]\s*(?:\{(.*?)\}|'(.*?)'|"(.*?)"|([^\s;&,]+))""")
_LOGIN = re.compile(r"(?:^|://)([^\s:/]*:(?!//)(.+))@")
_BETWEEN_PIECES = re.compile(r"""[\s;,&=:@?'"{}()\[\]]+""")


class SecretMasker:
    """The secrets of a model are its environment variables and the params that are not recorded.

    A library may quote only a part of a connection string, so the parts are masked too.

    >>> SecretMasker({"dsn": "host=db password=hunter"}, {}).mask("hunter was refused by db")
    '<params.dsn> was refused by db'
    """

    def __init__(self, params: dict[str, Any], variables: Mapping[str, str]) -> None:
        found = {text: f"${{{name}}}" for name, one in variables.items() for text in _parts(one)}
        for name, value in filled_in(params, variables).items():
            texts = (text for one in _withheld(value, name) for text in _parts(one))
            found = dict.fromkeys(texts, f"<params.{name}>") | found
        self._names = {spelt: name for text, name in found.items() for spelt in _spellings(text)}

    def mask(self, text: str) -> str:
        """Replace each secret in the text by the name of its param or variable."""
        present = sorted((one for one in self._names if one in text), key=len, reverse=True)
        if not present:
            return text
        patterns = [
            re.escape(one) if len(one) >= _SHORT else _ALONE.format(re.escape(one))
            for one in present
        ]
        return re.sub("|".join(patterns), lambda one: self._names[one[0]], text)


class Redactor:
    """A redactor masks a model's failure and notes, which reach the report that people share."""

    def __init__(self, secrets: SecretMasker, user_ids: pd.Series) -> None:
        self.secrets, self._user_ids, self._cache = secrets, user_ids, dict[str, str]()

    def masked(self, text: str) -> str:
        """Return the text without secrets and without users' ids."""
        if text not in self._cache:
            self._cache[text] = without_users(self.secrets.mask(text), self._user_ids)
        return self._cache[text]

    @contextmanager
    def masking(self) -> Iterator[None]:
        """Mask the message of a ModelError that the block raises."""
        try:
            yield
        except ModelError as error:
            error.args = (self.masked(str(error)),)
            raise


def without_users(text: str, ids: pd.Series) -> str:
    """Replace users' ids in a failure's message by `<user>`.

    In our own sentences a short id is an item's, so it is masked only in what the model raised.
    """
    present = [one for one in ids.tolist() if one in text]
    clear = [one for one in present if is_distinctive(one) or len(one) >= _SHORT]
    ours, raised, theirs = text.partition(" raised ")
    ours = without_mentions(ours, filter(is_distinctive, present), "<user>", anywhere=True)
    theirs = without_mentions(theirs, clear, "<user>", anywhere=True)
    return ours + raised + without_mentions(theirs, present, "<user>", anywhere=False)


def _withheld(value: Any, name: str) -> Iterator[str]:
    """Yield each text and number in a param that is not plainly harmless."""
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
    """Yield the text, the passwords in it, and its pieces that are not ordinary words."""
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
    """Return the text as it is written, with backslash escapes, as in a URL, and in Base64."""
    raw = text.encode(errors="replace")
    escaped = repr(text)[1:-1], json.dumps(text)[1:-1], repr(raw)[2:-1], b64encode(raw).decode()
    spelt = {text, *escaped, quote(raw, safe=""), quote_plus(raw), unquote(text)}
    return {one for one in spelt if one.strip()}
