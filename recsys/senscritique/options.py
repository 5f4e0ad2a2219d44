"""The study's `scrape` section sets these options."""

import os
from typing import Annotated

from pydantic import (
    Field,
    HttpUrl,
    StringConstraints,
    ValidationError,
    field_serializer,
    field_validator,
)

from recsys.config.options import Location, Options
from recsys.config.redaction import redacted
from recsys.errors import InputError

ENDPOINT_VARIABLE = "RECSYS_SENSCRITIQUE_ENDPOINT"
_SITE = "https://apollo.senscritique.com/"

Username = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=100)]


class Scrape(Options):
    """What to collect from SensCritique, and how gently."""

    usernames: list[Username] = Field(min_length=1, max_length=100_000)
    """The members to start from. Those already in the folder are kept up to date too."""

    out: Location = Field("data/senscritique", validate_default=True)
    """The local folder to write, which is a source for an evaluation."""

    max_users: int = Field(0, ge=0, le=100_000)
    """Follow scouts until the folder has this many members. With 0, none is followed."""

    max_links: int = Field(600, ge=0, le=100_000)
    """The most scouts, and the most followers, to read for one member."""

    pause: float = Field(3, ge=0, le=600)
    """Seconds between requests."""

    max_wait: float = Field(7200, ge=0, le=86_400)
    """If the site asks for a longer wait than this many seconds, stop until a later run."""

    reread_days: float = Field(30, ge=0, le=3650)
    """Read a collection whole again after this many days, for edits that did not reorder it."""

    endpoint: str | None = None
    """The GraphQL address. If empty: $RECSYS_SENSCRITIQUE_ENDPOINT, or else the site's."""

    @field_validator("out")
    @classmethod
    def _is_local(cls, out: str) -> str:
        if "://" in out:
            raise ValueError("must be a local folder, not a URL")
        return out

    @field_serializer("endpoint", when_used="json-unless-none")
    def _without_secrets(self, endpoint: str) -> str:
        return redacted(endpoint)

    def address(self) -> str:
        """Return the address to which requests go."""
        address = self.endpoint or os.environ.get(ENDPOINT_VARIABLE, _SITE)
        try:
            return str(HttpUrl(address))
        except ValidationError:
            place = "scrape.endpoint" if self.endpoint else ENDPOINT_VARIABLE
            raise InputError(
                f"{place}: {redacted(address)!r} is not an http or https URL."
            ) from None
