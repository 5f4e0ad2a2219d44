"""The client sends the site its GraphQL queries, politely.

It gives an honest name, pauses between requests, and waits when the site asks it to. A doubtful
answer is asked for again before it is used.
"""

import time
from collections.abc import Callable
from contextlib import suppress
from email.utils import parsedate_to_datetime
from importlib.metadata import version
from typing import Any

import httpx

from recsys.errors import RecsysError, TransientError
from recsys.senscritique.options import Scrape
from recsys.senscritique.replies import (
    ChangedApi,
    ContactPage,
    MemberProfile,
    ProductPage,
    ProfilePage,
    null_unreadable,
    read_user,
)
from recsys.senscritique.state import CrawlState

Say = Callable[[str], None]
"""A function of this type shows the user a line of progress."""
_TRIES = 5
_RESUME = "What was collected is kept, and the next scrape goes on from here."
PAGE_SIZE = 30
_WHO = "id settings { privacyProfile }"
_PROFILE = f"query Profile($username: String!) {{ user(username: $username) {{ {_WHO} }} }}"
_COLLECTION = """query Collection(
  $username: String!, $action: ProductAction, $limit: Int, $offset: Int
) {
  user(username: $username) {
    id settings { privacyProfile }
    collection(action: $action, order: LAST_ACTION_DESC, limit: $limit, offset: $offset) {
      total
      products {
        id title originalTitle universe yearOfProduction dateRelease genresInfos { label }
        otherUserInfos(username: $username) {
          rating dateDone isDone isWished isReviewed review { id bodyText }
        }
      }
    }
  }
}"""
_CONTACTS = """query Contacts($username: String!, $limit: Int!, $offset: Int!) {
  user(username: $username) { members: %s(limit: $limit, offset: $offset) { username } }
}"""


class RateLimited(RecsysError):
    """The site wants no more requests for now."""


class Unavailable(TransientError):
    """The site gives no usable answer."""

    def __init__(self, cause: str) -> None:
        super().__init__(f"SensCritique is not answering properly: {cause}. {_RESUME}")
        self.cause = cause


class ProfileWithdrawn(Exception):
    """The profile turned private or went while its collection was being read."""


class SiteClient:
    """The client has one method for each query, and counts the `requests` that it sends."""

    def __init__(self, http: httpx.Client, options: Scrape, state: CrawlState, say: Say) -> None:
        self.http, self.options, self.state, self.say = http, options, state, say
        self.address = options.address()
        agent = f"recsys-backtest/{version('recsys-backtest')} (evaluates recommenders; a robot)"
        self.http.headers["User-Agent"] = agent
        self.requests = 0

    def profile(self, username: str) -> MemberProfile | None:
        """Fetch a member's profile, or None if there is no such member."""
        return read_user(MemberProfile, self._data(_PROFILE, username=username))

    def profiles(self, usernames: list[str]) -> dict[str, MemberProfile | None]:
        """Fetch up to a page's worth of profiles in one request."""
        keys = {f"u{number}": name for number, name in enumerate(usernames)}
        variables = ", ".join(f"${key}: String!" for key in keys)
        fields = " ".join(f"{key}: user(username: ${key}) {{ {_WHO} }}" for key in keys)
        data = self._data(f"query Profiles({variables}) {{ {fields} }}", **keys)
        return {name: read_user(MemberProfile, data, key) for key, name in keys.items()}

    def page(self, username: str, action: str, offset: int) -> ProductPage:
        """Fetch part of a collection, the latest action first."""
        page = self._page(username, action, offset)
        if not page.products and offset < page.total:
            page = self._page(username, action, offset)
        if page.products is None and offset < page.total:
            raise ChangedApi(f"user.collection.products is null, and its total is {page.total}")
        return page

    def contacts(self, username: str, relation: str, offset: int) -> list[str | None] | None:
        """Fetch part of a member's `scouts` or `followers`, or None if the list is withheld."""
        data = self._data(_CONTACTS % relation, username=username, limit=PAGE_SIZE, offset=offset)
        user = read_user(ContactPage, data)
        if user is None or user.members is None:
            return None
        return [member.username if member else None for member in user.members]

    def _page(self, username: str, action: str, offset: int) -> ProductPage:
        where = {"username": username, "action": action, "limit": PAGE_SIZE, "offset": offset}
        data = self._data(_COLLECTION, **where)
        mended = null_unreadable(data)
        user = read_user(ProfilePage, data)
        if user is None or not user.is_public:
            raise ProfileWithdrawn
        for line in mended:
            self.say(f"{username!r}: {line}")
        return user.collection

    def _data(self, query: str, **variables: Any) -> dict[str, Any]:
        body = self._post(query, variables)
        if body.get("errors"):
            body = self._post(query, variables)
        if body.get("errors") and not _blank_failed_products(body):
            raise Unavailable(f"it reports {repr(body['errors'])[:300]}")
        if not isinstance(body.get("data"), dict):
            raise ChangedApi('the reply has no "data"')
        return body["data"]

    def _post(self, query: str, variables: dict[str, Any]) -> dict[str, Any]:
        """Return the JSON object that answers a query, after as many tries as are polite."""
        for attempt in range(1, _TRIES + 1):
            self._wait()
            response, fault = self._send({"query": query, "variables": variables})
            if response is not None and (body := _json_body(response)):
                self.state.hold_off(self.options.pause)
                return body
            self._back_off(response, attempt)
        if response is not None and response.status_code == httpx.codes.TOO_MANY_REQUESTS:
            raise RateLimited(f"SensCritique keeps limiting our rate. {_RESUME}")
        raise Unavailable(f"{fault}, {_TRIES} times")

    def _send(self, body: dict[str, Any]) -> tuple[httpx.Response | None, str]:
        """Return the response, if any, and words for the fault in case it proves useless."""
        self.requests += 1
        try:
            response = self.http.post(self.address, json=body)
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


def _blank_failed_products(body: dict[str, Any]) -> bool:
    """Null each product in which a field failed, lest a failed score be read as no score.

    Returns whether that accounts for every error.
    """
    try:
        for error in body["errors"]:
            if error["path"][:3] != ["user", "collection", "products"]:
                return False
            body["data"]["user"]["collection"]["products"][error["path"][3]] = None
    except (LookupError, TypeError):
        return False
    return True


def _json_body(response: httpx.Response) -> dict[str, Any] | None:
    """Return the response's JSON object, or None if another try may do better."""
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
    """Return the seconds to wait, from a header that holds seconds or a date."""
    with suppress(ValueError):
        return min(float(header), 7 * 86_400)
    with suppress(ValueError):
        return min(parsedate_to_datetime(header).timestamp() - time.time(), 7 * 86_400)
    return None
