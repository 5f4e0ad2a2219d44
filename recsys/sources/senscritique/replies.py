"""The shape of the site's replies. A field may be null where it is typed so, but never absent."""

from contextlib import suppress
from datetime import date
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, AwareDatetime, BaseModel, ConfigDict, Field, ValidationError
from pydantic.alias_generators import to_camel

from recsys.errors import RecsysError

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


class Shape(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, coerce_numbers_to_str=True)


class Review(Shape):
    body_text: Text | None


class Opinion(Shape):
    """What one member did with a product. The product's own `rating` is the community's mean."""

    rating: Annotated[float, Field(ge=0, le=10, strict=True)] | None
    date_done: AwareDatetime | None
    is_done: bool
    is_wished: bool
    is_reviewed: bool
    review: Review | None


class Genre(Shape):
    label: Text


class Product(Shape):
    id: Text
    title: Text | None
    original_title: Text | None
    universe: int
    year_of_production: int | None
    date_release: Annotated[str, Field(pattern=r"^-?\d{4}-\d\d-\d\d$")] | None
    genres_infos: list[Genre] | None
    opinion: Opinion | None = Field(alias="otherUserInfos")

    @property
    def category(self) -> str:
        return dict(enumerate(_UNIVERSES, start=1)).get(self.universe, "other")

    @property
    def genres(self) -> str | None:
        return "|".join(genre.label.replace("|", "/") for genre in self.genres_infos or ()) or None

    @property
    def released(self) -> str | None:
        """The release date, or else 1 January of the year of production, if a calendar has it."""
        for day in (self.date_release or "", f"{self.year_of_production or 0:04}-01-01"):
            with suppress(ValueError):
                return date.fromisoformat(day).isoformat()
        return None


class Page(Shape):
    total: int = Field(ge=0)
    products: list[Product | None] | None


class Settings(Shape):
    privacy_profile: bool = Field(strict=True)


class Profile(Shape):
    id: Text
    settings: Settings

    @property
    def is_private(self) -> bool:
        return self.settings.privacy_profile


class ProfilePage(Profile):
    collection: Page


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
