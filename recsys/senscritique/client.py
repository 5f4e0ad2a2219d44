"""The client sends the site its GraphQL queries, politely, and checks the shape of each reply.

It gives an honest name, pauses between requests, and waits when the site asks it to. A doubtful
answer is asked for again before it is used.

A field of a reply may be null where it is typed so, but never absent. One odd product must not stop
a crawl, so `_null_unreadable` blanks what cannot be read before a page is validated. A whole page
of odd products means that the API has changed.
"""

import re
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, date, datetime
from email.utils import parsedate_to_datetime
from importlib.metadata import version
from typing import Annotated, Any, TypeVar
from zoneinfo import ZoneInfo

import httpx
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError
from pydantic.alias_generators import to_camel

from recsys.errors import RecsysError, TransientError
from recsys.senscritique.options import Scrape
from recsys.senscritique.state import ZONE, CrawlState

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
_OPINION = "otherUserInfos"
_UNIVERSES = ["movie", "book", "game", "tvShow", "season", "comicBook", "musicAlbum", "musicTrack"]

# JSON can carry half of an emoji, which neither SQLite nor Parquet can store.
Text = Annotated[str, AfterValidator(lambda text: text.encode(errors="replace").decode())]


class ChangedApi(RecsysError):
    """The site refused a query, or answered it in a shape that we do not know."""

    def __init__(self, cause: str) -> None:
        super().__init__(
            f"SensCritique's unofficial API may have changed: {cause}. What was collected is kept. "
            "Try again later; if this lasts, look for a newer release of recsys."
        )
        self.cause = cause


class RateLimited(RecsysError):
    """The site wants no more requests for now."""


class Unavailable(TransientError):
    """The site gives no usable answer."""

    def __init__(self, cause: str) -> None:
        super().__init__(f"SensCritique is not answering properly: {cause}. {_RESUME}")
        self.cause = cause


class ProfileWithdrawn(Exception):
    """The profile turned private or went while its collection was being read."""


def _declared_date(given: Any) -> datetime | None:
    """Parse a date that a member declared. A bare year or an impossible day gives None.

    A day with no time is taken in the site's time zone.
    """
    if given is None or given == "":
        return None
    if not re.match(r"[-+]?\d{4,6}(-|$)", text := str(given)):
        raise ValueError("it is not an ISO time")
    with suppress(ValueError):
        moment = datetime.fromisoformat(text)
        zone = moment.tzinfo or (UTC if ":" in text else ZoneInfo(ZONE))
        return moment.replace(tzinfo=zone) if 1900 <= moment.year < 2200 else None
    return None


class ReplyModel(BaseModel):
    """Every part of a reply derives from this class, which reads camelCase keys."""

    model_config = ConfigDict(alias_generator=to_camel, coerce_numbers_to_str=True)


class Review(ReplyModel):
    """A review holds the text that a member wrote about a product."""

    body_text: Text | None


class Opinion(ReplyModel):
    """An opinion is what one member did with a product: a score, a date, a wish or a review."""

    rating: Annotated[float, Field(ge=0, le=10, strict=True)] | None
    date_done: Annotated[datetime | None, BeforeValidator(_declared_date)]
    is_done: bool | None
    is_wished: bool | None
    is_reviewed: bool | None
    review: Review | None


class Genre(ReplyModel):
    """A genre has a label in French, such as `Drame`."""

    label: Text | None


class Product(ReplyModel):
    """A product is a work of any medium. Its own `rating`, the community's mean, is not read."""

    id: Text
    title: Text | None
    original_title: Text | None
    universe: int | None
    year_of_production: int | None
    date_release: str | None
    genres_infos: list[Genre | None] | None
    opinion: Opinion | None = Field(alias=_OPINION)

    @property
    def category(self) -> str | None:
        return dict(enumerate(_UNIVERSES, start=1)).get(self.universe or 0)

    @property
    def genres(self) -> str | None:
        labels = [genre.label for genre in self.genres_infos or () if genre and genre.label]
        return "|".join(label.replace("|", "/") for label in labels) or None

    @property
    def released(self) -> str | None:
        """Return the release date, or else 1 January of its year or of the year of production."""
        given = self.date_release or ""
        for day in (given[:10], f"{given[:4]}-01-01", f"{self.year_of_production or 0:04}-01-01"):
            with suppress(ValueError):
                return date.fromisoformat(day).isoformat()
        return None


class ProductPage(ReplyModel):
    """A page holds some of a collection's products, and the size of the whole collection."""

    total: int = Field(ge=0)
    products: list[Product | None] | None


class PrivacySettings(ReplyModel):
    """The settings say whether a member has made their profile private."""

    privacy_profile: bool | None = Field(strict=True)


class MemberProfile(ReplyModel):
    """A profile gives a member's id on the site, and their privacy settings."""

    id: Text
    settings: PrivacySettings | None

    @property
    def is_private(self) -> bool | None:
        """Return whether the profile is private, or None if the site does not say."""
        return self.settings.privacy_profile if self.settings else None

    @property
    def is_public(self) -> bool:
        return self.is_private is False


class ProfilePage(MemberProfile):
    """Each page of a collection comes with the profile, which may have turned private."""

    collection: ProductPage


class Contact(ReplyModel):
    """A contact is a member who is named among another's scouts or followers."""

    username: Text


class ContactPage(ReplyModel):
    """This page holds some scouts or followers. `members` is null if they are withheld."""

    members: list[Contact | None] | None


Reply = TypeVar("Reply", bound=ReplyModel)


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
        return _read_user(MemberProfile, self._data(_PROFILE, username=username))

    def profiles(self, usernames: list[str]) -> dict[str, MemberProfile | None]:
        """Fetch up to a page's worth of profiles in one request."""
        keys = {f"u{number}": name for number, name in enumerate(usernames)}
        variables = ", ".join(f"${key}: String!" for key in keys)
        fields = " ".join(f"{key}: user(username: ${key}) {{ {_WHO} }}" for key in keys)
        data = self._data(f"query Profiles({variables}) {{ {fields} }}", **keys)
        return {name: _read_user(MemberProfile, data, key) for key, name in keys.items()}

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
        user = _read_user(ContactPage, data)
        if user is None or user.members is None:
            return None
        return [member.username if member else None for member in user.members]

    def _page(self, username: str, action: str, offset: int) -> ProductPage:
        where = {"username": username, "action": action, "limit": PAGE_SIZE, "offset": offset}
        data = self._data(_COLLECTION, **where)
        mended = _null_unreadable(data)
        user = _read_user(ProfilePage, data)
        if user is None or not user.is_public:
            raise ProfileWithdrawn
        for line in mended:
            self.say(f"{username!r}: {line}")
        return user.collection

    def _data(self, query: str, **variables: Any) -> dict[str, Any]:
        """Return the `data` of a query's reply. A reply that has errors is asked for once more."""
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
        request = {"query": query, "variables": variables}
        for attempt in range(1, _TRIES + 1):
            self._wait()
            self.requests += 1
            wait, is_limited = self.options.pause * 2**attempt, False
            try:
                response = self.http.post(self.address, json=request)
            except httpx.RequestError as error:
                fault = f"{type(error).__name__} ({error})"
            else:
                if body := _json_body(response):
                    self.state.hold_off(self.options.pause)
                    return body
                fault = f"HTTP {response.status_code} with no data"
                is_limited = response.status_code == httpx.codes.TOO_MANY_REQUESTS
                asked = _retry_after(response.headers.get("Retry-After", ""))
                wait = max(wait, asked) if asked is not None else wait * (10 if is_limited else 1)
            self.state.hold_off(wait)
        if is_limited:
            raise RateLimited(f"SensCritique keeps limiting our rate. {_RESUME}")
        raise Unavailable(f"{fault}, {_TRIES} times")

    def _wait(self) -> None:
        """Sleep until the next request is allowed, or stop if that is too far off."""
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


def _read_user(shape: type[Reply], data: dict[str, Any], key: str = "user") -> Reply | None:
    """Validate the user in a reply's data. Return None if the site says that there is none."""
    if key not in data:
        raise ChangedApi(f'the reply has no "{key}"')
    try:
        return None if data[key] is None else shape.model_validate(data[key])
    except ValidationError as error:
        fault = error.errors()[0]
        place = ".".join(map(str, ["user", *fault["loc"]]))
        raise ChangedApi(f"{place}: {fault['msg'].lower()}") from None


def _null_unreadable(data: dict[str, Any]) -> list[str]:
    """Null what cannot be read in a collection's reply, and return a sentence on each fault."""
    try:
        products = data["user"]["collection"]["products"]
        faults = {at: _faults(product) for at, product in enumerate(products) if product}
    except (KeyError, TypeError):
        return []
    if len(faults) > 1 and all(faults.values()):
        return []
    said = []
    for at, fields in faults.items():
        for field in fields:
            _null(products, at, field)
            outcome = "counts as unknown" if products[at] else "its entry is passed over"
            said.append(f"a product's {'.'.join(field) or 'shape'} is unreadable, and {outcome}.")
    return list(dict.fromkeys(said))


def _faults(product: Any) -> list[tuple[str, ...]]:
    """List the fields of the product, and of the member's opinion of it, that cannot be read."""
    try:
        Product.model_validate(product)
    except ValidationError as error:
        places = (tuple(map(str, fault["loc"])) for fault in error.errors())
        return [place[: 2 if place[:1] == (_OPINION,) else 1] for place in places]
    return []


def _null(products: list[Any], at: int, field: tuple[str, ...]) -> None:
    # Without its score, a dislike would be read as a like.
    if not products[at] or field in ((), ("id",), (_OPINION,), (_OPINION, "rating")):
        products[at] = None
    else:
        holder = products[at][_OPINION] if len(field) == 2 else products[at]
        holder[field[-1]] = None
