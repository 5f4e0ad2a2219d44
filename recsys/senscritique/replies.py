"""The shape of the site's replies. A field may be null where it is typed so, but never absent."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime
from typing import Annotated, Any, TypeVar
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError
from pydantic.alias_generators import to_camel

from recsys.errors import RecsysError

ZONE = "Europe/Paris"
_UNIVERSES = ["movie", "book", "game", "tvShow", "season", "comicBook", "musicAlbum", "musicTrack"]

# JSON can carry half of an emoji, which neither SQLite nor Parquet can store.
Text = Annotated[str, AfterValidator(lambda text: text.encode(errors="replace").decode())]


def _declared(given: Any) -> datetime | None:
    """A bare year, or a day that no calendar has, is no date. A bare day is the site's own."""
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


class Shape(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, coerce_numbers_to_str=True)


class Review(Shape):
    body_text: Text | None


class Opinion(Shape):
    """What one member did with a product. The product's own `rating` is the community's mean."""

    rating: Annotated[float, Field(ge=0, le=10, strict=True)] | None
    date_done: Annotated[datetime | None, BeforeValidator(_declared)]
    is_done: bool | None
    is_wished: bool | None
    is_reviewed: bool | None
    review: Review | None


class Genre(Shape):
    label: Text | None


class Product(Shape):
    id: Text
    title: Text | None
    original_title: Text | None
    universe: int | None
    year_of_production: int | None
    date_release: str | None
    genres_infos: list[Genre | None] | None
    opinion: Opinion | None = Field(alias="otherUserInfos")

    @property
    def category(self) -> str | None:
        return dict(enumerate(_UNIVERSES, start=1)).get(self.universe or 0)

    @property
    def genres(self) -> str | None:
        labels = [genre.label for genre in self.genres_infos or () if genre and genre.label]
        return "|".join(label.replace("|", "/") for label in labels) or None

    @property
    def released(self) -> str | None:
        """The release date, or else 1 January of its year or of the year of production."""
        given = self.date_release or ""
        for day in (given[:10], f"{given[:4]}-01-01", f"{self.year_of_production or 0:04}-01-01"):
            with suppress(ValueError):
                return date.fromisoformat(day).isoformat()
        return None


class ProductPage(Shape):
    total: int = Field(ge=0)
    products: list[Product | None] | None


class Settings(Shape):
    privacy_profile: bool | None = Field(strict=True)


class Profile(Shape):
    id: Text
    settings: Settings | None

    @property
    def is_private(self) -> bool | None:
        """None if the site does not say."""
        return self.settings.privacy_profile if self.settings else None

    @property
    def is_public(self) -> bool:
        return self.is_private is False


class ProfilePage(Profile):
    collection: ProductPage


class Member(Shape):
    username: Text


class Contacts(Shape):
    members: list[Member | None] | None


S = TypeVar("S", bound=Shape)


def read_user(shape: type[S], data: dict[str, Any], key: str = "user") -> S | None:
    """The user in a reply's data, or None if the site says that there is none."""
    if key not in data:
        raise ChangedApi(f'the reply has no "{key}"')
    try:
        return None if data[key] is None else shape.model_validate(data[key])
    except ValidationError as error:
        fault = error.errors()[0]
        place = ".".join(map(str, ["user", *fault["loc"]]))
        raise ChangedApi(f"{place}: {fault['msg'].lower()}") from None
