"""Requests for a file over HTTP, sent to the address exactly as it is written."""

import gzip
import logging
import netrc
import os
import re
import ssl
import string
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from urllib.parse import quote, urljoin

import httpx

TIMEOUT_SECONDS = 60
MOST_REDIRECTS = 10

# These loggers write whole addresses and headers, and so passwords and signatures.
_requesting = ContextVar("requesting", default=False)
for _name in ("httpx", "httpcore.http11"):
    logging.getLogger(_name).addFilter(lambda _: not _requesting.get())


class StatusError(Exception):
    def __init__(self, status: int) -> None:
        self.status = status


@contextmanager
def answer(method: str, url: str) -> Iterator[httpx.Response]:
    """The successful answer at the end of any redirects, with its body still to be read."""
    client = httpx.Client(
        headers={"Accept-Encoding": "gzip"},
        timeout=TIMEOUT_SECONDS,
        verify=ssl.create_default_context(),  # The system's authorities, a company's own included.
    )
    before = _requesting.set(True)
    try:
        with client, closing(_follow(client, method, url)) as response:
            if response.status_code == httpx.codes.NOT_FOUND:
                raise FileNotFoundError
            if not response.is_success:
                raise StatusError(response.status_code)
            yield response
    except (httpx.InvalidURL, httpx.UnsupportedProtocol) as error:
        raise ValueError from error
    finally:
        _requesting.reset(before)


def etag(url: str) -> str:
    """Empty if the server gives none, or refuses HEAD, as it may for a signed URL."""
    with suppress(httpx.HTTPError, StatusError, FileNotFoundError), answer("HEAD", url) as response:
        return response.headers.get("ETag", "")
    return ""


def decoded(response: httpx.Response) -> Iterator[bytes]:
    """The body, without the compression that the server added."""
    encoding = response.headers.get("Content-Encoding", "").lower()
    if encoding != "gzip":
        yield from response.iter_bytes() if encoding == "deflate" else response.iter_raw()
        return
    # httpx would stop in silence after the first of several members, or where one is cut short.
    with tempfile.TemporaryFile() as packed:
        packed.writelines(response.iter_raw())
        packed.seek(0)
        with gzip.open(packed) as unpacked:
            yield from iter(lambda: unpacked.read(2**20), b"")


def _follow(client: httpx.Client, method: str, url: str) -> httpx.Response:
    """A login goes only to the scheme, host and port that it was given for."""
    logins: dict[tuple[str, bytes], tuple[str, str]] = {}
    for _ in range(MOST_REDIRECTS + 1):
        request = client.build_request(method, url)
        address = request.url = _AsWritten(url)
        if not address.host:
            raise httpx.InvalidURL("no host")
        server = address.scheme, address.netloc
        if address.userinfo:
            logins[server] = address.username, address.password
        login = logins.get(server) or _saved(address.host)
        response = client.send(request, stream=True, auth=login)
        if not response.has_redirect_location:
            return response
        response.close()
        url = urljoin(url, response.headers["Location"])
    raise httpx.TooManyRedirects("")


def _saved(host: str) -> tuple[str, str] | None:
    """The host's login in the user's netrc file."""
    with suppress(OSError, netrc.NetrcParseError):
        file = Path(os.environ.get("NETRC", "~/.netrc")).expanduser()
        if entry := netrc.netrc(file).authenticators(host):
            login, account, password = entry
            return login or account, password
    return None


class _AsWritten(httpx.URL):
    """httpx drops `.` and `..` from a path and quotes some signs, which would break a signature."""

    def __init__(self, url: str) -> None:
        super().__init__(url)
        self._written = re.sub(r"^[^/]*//[^/?#]*/?|#.*", "", url)

    @property
    def raw_path(self) -> bytes:
        return quote(f"/{self._written}", safe=string.punctuation).encode()
