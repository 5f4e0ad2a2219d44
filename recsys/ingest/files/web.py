"""This module requests a file over HTTP, from the address exactly as it is written."""

import gzip
import logging
import os
import re
import ssl
import string
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from contextvars import ContextVar
from netrc import NetrcParseError
from pathlib import Path
from urllib.parse import quote, urljoin

import httpx

TIMEOUT_SECONDS = 60

# These loggers write whole addresses and headers, and so passwords and signatures.
_requesting = ContextVar("requesting", default=False)
for _name in ("httpx", "httpcore.http11"):
    logging.getLogger(_name).addFilter(lambda _: not _requesting.get())


class StatusError(Exception):
    """The server answered with an unsuccessful status. Unlike httpx's error, it holds no URL."""

    def __init__(self, status: int) -> None:
        self.status = status


@contextmanager
def stream(method: str, url: str) -> Iterator[httpx.Response]:
    """Yield the successful response at the end of any redirects, with its body still unread."""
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
    """Return the file's ETag, or "" if there is none or HEAD is refused, as for a signed URL."""
    with suppress(httpx.HTTPError, StatusError, FileNotFoundError), stream("HEAD", url) as response:
        return response.headers.get("ETag", "")
    return ""


def decoded(response: httpx.Response) -> Iterator[bytes]:
    """Yield the body, without the compression that the server added."""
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
    """Send the requests that httpx builds for redirects, which carry no login to another server.

    `follow_redirects=True` would rewrite a signed address, and read a redirect's body of any size.
    """
    request = client.build_request(method, url)
    for _ in range(client.max_redirects):
        request.url = _AsWritten(request.url, url)
        has_login = request.url.userinfo or "Authorization" in request.headers
        response = client.send(request, stream=True, auth=None if has_login else _netrc())
        if not response.next_request:
            return response
        response.close()
        request, url = response.next_request, urljoin(url, response.headers["Location"])
    raise httpx.TooManyRedirects("")


def _netrc() -> httpx.Auth | None:
    with suppress(OSError, NetrcParseError):
        return httpx.NetRCAuth(str(Path(os.environ.get("NETRC", "~/.netrc")).expanduser()))
    return None


class _AsWritten(httpx.URL):
    """This URL keeps its path and query as written, since normalising them breaks a signature."""

    def __init__(self, parsed: httpx.URL, written: str) -> None:
        super().__init__(parsed)
        self._written = re.sub(r"^[^/]*//[^/?#]*/?|#.*", "", written)

    @property
    def raw_path(self) -> bytes:
        return quote(f"/{self._written}", safe=string.punctuation).encode()
