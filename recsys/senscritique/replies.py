"""These classes describe the site's replies. A field may be null where typed so, but never absent.

One odd product must not stop a crawl, so `null_unreadable` blanks what cannot be read before a page
is validated. A whole page of odd products means that the API has changed.
"""

import re
from contextlib import suppress
from datetime import UTC, date, datetime
from typing import Annotated, Any, TypeVar
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError
from pydantic.alias_generators import to_camel

from recsys.errors import RecsysError

ZONE = "Europe/Paris"
_OPINION = "otherUserInfos"
_UNIVERSES = ["movie", "book", "game", "tvShow", "season", "comicBook", "musicAlbum", "musicTrack"]

# JSON can carry half of an emoji, which neither SQLite nor Parquet can store.
Text = Annotated[str, AfterValidator(lambda text: text.encode(errors="replace").decode())]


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


class ChangedApi(RecsysError):
    """The site refused a query, or answered it in a shape that we do not know."""

    def __init__(self, cause: str) -> None:
        super().__init__(
            f"SensCritique's unofficial API may have changed: {cause}. What was collected is kept. "
            "Try again later; if this lasts, look for a newer release of recsys."
        )
        self.cause = cause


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


S = TypeVar("S", bound=ReplyModel)


def read_user(shape: type[S], data: dict[str, Any], key: str = "user") -> S | None:
    """Validate the user in a reply's data. Return None if the site says that there is none."""
    if key not in data:
        raise ChangedApi(f'the reply has no "{key}"')
    try:
        return None if data[key] is None else shape.model_validate(data[key])
    except ValidationError as error:
        fault = error.errors()[0]
        place = ".".join(map(str, ["user", *fault["loc"]]))
        raise ChangedApi(f"{place}: {fault['msg'].lower()}") from None


def null_unreadable(data: dict[str, Any]) -> list[str]:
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
