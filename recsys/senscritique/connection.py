"""Polite HTTP: an honest name, a pause between requests, and waiting when the site asks."""

import time
from collections.abc import Callable
from contextlib import suppress
from email.utils import parsedate_to_datetime
from importlib.metadata import version
from typing import Any

import httpx

from recsys.errors import RecsysError, TransientError
from recsys.senscritique.options import Scrape
from recsys.senscritique.replies import ChangedApi
from recsys.senscritique.state import State

Say = Callable[[str], None]
_TRIES = 5
_RESUME = "What was collected is kept, and the next scrape goes on from here."


class RateLimited(RecsysError):
    """The site wants no more requests for now."""


class Unavailable(TransientError):
    """The site gives no usable answer."""

    def __init__(self, cause: str) -> None:
        super().__init__(f"SensCritique is not answering properly: {cause}. {_RESUME}")
        self.cause = cause


class SiteConnection:
    """Sends queries. The time before which none may be sent is stored, so it outlives a kill."""

    def __init__(self, http: httpx.Client, options: Scrape, state: State, say: Say) -> None:
        self.http, self.options, self.state, self.say = http, options, state, say
        self.address = options.address()
        self.agent = f"recsys-eval/{version('recsys-eval')} (evaluates recommenders; a robot)"
        self.requests = 0

    def post(self, query: str, variables: dict[str, Any]) -> dict[str, Any]:
        """The JSON object that answers a query, after as many tries as are polite."""
        for attempt in range(1, _TRIES + 1):
            self._wait()
            response, fault = self._send({"query": query, "variables": variables})
            if response is not None and (body := _answer(response)):
                self.state.hold_off(self.options.pause)
                return body
            self._back_off(response, attempt)
        if response is not None and response.status_code == httpx.codes.TOO_MANY_REQUESTS:
            raise RateLimited(f"SensCritique keeps limiting our rate. {_RESUME}")
        raise Unavailable(f"{fault}, {_TRIES} times")

    def _send(self, body: dict[str, Any]) -> tuple[httpx.Response | None, str]:
        """The response if any, and what to call it should it prove useless."""
        self.requests += 1
        try:
            response = self.http.post(self.address, json=body, headers={"User-Agent": self.agent})
        except httpx.RequestError as error:
            return None, f"{type(error).__name__} ({error})"
        return response, f"HTTP {response.status_code} with no data"

    def _back_off(self, response: httpx.Response | None, attempt: int) -> None:
        wait = self.options.pause * 2**attempt
        if response is not None:
            is_limited = response.status_code == httpx.codes.TOO_MANY_REQUESTS
            asked = _retry_after(response.headers.get("Retry-After", ""))
            wait = max(wait, asked) if asked is not None else wait * (10 if is_limited else 1)
        self.state.hold_off(wait)

    def _wait(self) -> None:
        wait = self.state.not_before() - time.time()
        if wait > self.options.pause:
            if wait > self.options.max_wait:
                raise RateLimited(
                    f"SensCritique must be left alone for {wait:,.0f} s more, which is over "
                    f"scrape.max_wait ({self.options.max_wait:,.0f} s). {_RESUME}"
                )
            until = time.strftime("%H:%M:%S", time.localtime(time.time() + wait))
            self.say(f"SensCritique is busy: waiting {wait:,.0f} s, until {until}.")
        time.sleep(max(wait, 0))


def _answer(response: httpx.Response) -> dict[str, Any] | None:
    """The response's JSON object, or None if another try may do better."""
    status = response.status_code
    if status in (httpx.codes.REQUEST_TIMEOUT, httpx.codes.TOO_MANY_REQUESTS) or status >= 500:
        return None
    if not response.is_success:
        raise ChangedApi(f"a query was refused with HTTP {status}, {response.text[:300]!r}")
    try:
        body = response.json()
    except (ValueError, RecursionError):
        return None
    if body and not isinstance(body, dict):
        raise ChangedApi("the reply is not a JSON object")
    return body or None


def _retry_after(header: str) -> float | None:
    """Seconds to wait, from a number of seconds or a date."""
    with suppress(ValueError):
        return min(float(header), 7 * 86_400)
    with suppress(ValueError):
        return min(parsedate_to_datetime(header).timestamp() - time.time(), 7 * 86_400)
    return None
