"""The `source` section of a study says which log to read, and how to read it."""

import codecs
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import parse_qsl
from zoneinfo import ZoneInfo, available_timezones

from pydantic import AfterValidator, Field, ValidationInfo, field_validator, model_validator

from recsys.config.limits import TimeLimit
from recsys.config.options import Location, Options, base_folder, nearest
from recsys.config.redaction import redacted
from recsys.ingest.locations import DATA_SETS, LOCATION_OPTIONS
from recsys.store.keys import digest

_WORD_OPERATORS = "not starts with|starts with|not in|in"
_OPERATOR = rf"(==|!=|<=|>=|<|>|=)| ({_WORD_OPERATORS}) "
_CONDITION = re.compile(rf"(.+?)(?:{_OPERATOR})(.+)", re.DOTALL)
_QUOTED = re.compile(r"""(?<![^\s,(\[<>=])(["'`]).*?\1(?![^\s,)\]<>=!])""", re.DOTALL)
_JOINER = r"\s(?:and|or|&|\|)\s|&&|\|\||;\s"
_VALUE = re.compile(r"""\s*("[^"]*"|'[^']*'|[^,]+)""")


@dataclass(frozen=True)
class Condition:
    """A condition of `source.where` compares a column with values, and is never run as code.

    For example, `Country in UK, Eire` is `Condition("Country", "in", ("UK", "Eire"))`.
    """

    column: str
    operator: str
    values: tuple[str, ...]
    may_be_several: bool = False
    """A value has a word such as `and` outside quotes, as `Trinidad and Tobago` has."""

    @classmethod
    def parse(cls, text: str) -> Self:
        """Parse one condition, or raise a `ValueError` that explains the grammar."""
        text = text.strip()
        found = _CONDITION.fullmatch(_QUOTED.sub(lambda quoted: "_" * len(quoted[0]), text))
        if not found or re.search(rf"(?is)^[<>=]|(?:{_JOINER}).*(?:{_OPERATOR})", found[4]):
            raise ValueError(
                f'"{text}" is not one condition. Write a column, one of == != < <= > >= '
                f'{_WORD_OPERATORS.replace("|", ", ")}, and a value, as in "Quantity > 0"; '
                "list several conditions to require them all, and put a column or a value in "
                "quotes if it holds such a word."
            )
        operator, value = found[2] or found[3], text[found.start(4) :].strip()
        values = _VALUE.findall(value.strip("[]()")) if operator.endswith("in") else [value]
        operator = "==" if operator == "=" else operator
        joiner = _JOINER if operator.endswith("in") else rf"{_JOINER}|,\s"
        several = bool(re.search(joiner, found[4], re.IGNORECASE))
        return cls(_unquote(text[: found.end(1)]), operator, tuple(map(_unquote, values)), several)


def _unquote(text: str) -> str:
    return text.strip().strip("\"'`")


Unscored = Literal["interaction", "bookmark", "ignore"]
ScaleName = Literal["thumbs", "five", "ten", "hundred"]
BY_SCORE = ["rating"]
"""This setting of `value` makes an item worth its score."""
ALL_EVENTS = "all_events"
"""In `reshape`, this table has the rows of all the files that would otherwise be the events."""


def _known_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        close = nearest(name, sorted(available_timezones()))
        cure = close if close.startswith("Did") else 'Use a name such as "Europe/Paris".'
        raise ValueError(f'unknown time zone "{name}". {cure}') from None
    return name


def _known_encoding(name: str) -> str:
    try:
        b"a".decode(name, "ignore")
    except LookupError:
        raise ValueError(f'unknown encoding "{name}". Use a name such as "cp1252".') from None
    return codecs.lookup(name).name


def _known_date_format(pattern: str) -> str:
    if "%" not in pattern and pattern not in ("epoch", "excel"):
        raise ValueError('write a pattern such as "%d/%m/%Y %H:%M", or "epoch" or "excel"')
    return pattern


def _readable_condition(text: str) -> str:
    Condition.parse(text)
    return text


class ItemColumns(Options):
    """These options name the headers of the catalogue's columns."""

    item_id: str | None = None
    """The item."""
    category: str | None = None
    """The item's shelf, in the catalogue or in the log."""
    title: str | None = None
    """The item's name, in the catalogue or in the log."""
    genres: str | None = None
    """The item's genres, in the catalogue."""
    description: str | None = None
    """Free text about the item, in the catalogue."""
    release: str | None = None
    """The item's release date or year, in the catalogue."""
    available_from: str | None = None
    """When the item could first be recommended, in the catalogue."""
    available_until: str | None = None
    """When the item could no longer be recommended, in the catalogue."""


class UserColumns(Options):
    """This option names the header of the ids in the users' table."""

    user_id: str | None = None
    """The user."""


class LinkColumns(UserColumns):
    """These options name the headers of the links' columns."""

    scout_id: str | None = None
    """Whom the user follows, in the links."""


class AvailabilityColumns(Options):
    """These options name the headers of the columns of `source.availability`."""

    item_id: str | None = None
    """The item."""
    available_from: str | None = None
    """When the item could first be recommended."""
    available_until: str | None = None
    """When the item could no longer be recommended."""


class VectorColumns(Options):
    """This option names the header of the ids in `source.vectors`."""

    item_id: str | None = None
    """The item."""


class ExtraColumns(Options):
    """These options name columns that only your own models are given."""

    events: list[str] = Field(default=[], max_length=50)
    """In the log."""
    items: list[str] = Field(default=[], max_length=200)
    """In the catalogue."""


class Columns(ItemColumns, LinkColumns):
    """These name headers that are not recognised. "none" leaves a recognised column unused."""

    timestamp: str | None = None
    """When the event happened."""
    rating: str | None = None
    """The score that the user gave."""
    kind: str | None = None
    """The type of event, such as click or wishlist."""
    session_id: str | None = None
    """The visit, basket or order that the event is part of."""
    step: str | None = None
    """A number that puts events with the same time in order."""
    position: str | None = None
    """Where the item stood in its slate. A lower number is nearer the top."""
    text: str | None = None
    """The written review, which makes a score a critic."""
    quantity: str | None = None
    """How many were bought. A negative number marks a return."""
    currency: str | None = None
    """The currency of `source.value`, which must be the same in every row."""


class EventTypes(Options):
    """These lists say what the log's types mean, where they are not the usual words."""

    review: list[str] = Field(default=[])
    """Types that carry a score."""
    interaction: list[str] = Field(default=[])
    """Types that count as a like, such as a purchase."""
    bookmark: list[str] = Field(default=[])
    """Types that show a wish, such as adding to a list."""
    ignore: list[str] = Field(default=[])
    """Types to leave out. "*" stands for every type that is not listed here under another key."""


class Dialect(Options):
    """A dialect says how text files and workbooks are written. What is not set is detected."""

    encoding: Annotated[str, AfterValidator(_known_encoding)] | None = None
    """The text encoding, such as cp1251."""
    delimiter: str | None = Field(None, min_length=1, max_length=4)
    """What separates cells."""
    quote: str | None = Field(None, max_length=1)
    """What encloses a cell. Empty if cells are never quoted."""
    escape: str | None = Field(None, min_length=1, max_length=1)
    """What comes before a quote inside a cell, if quotes are not doubled."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark."""
    date_format: Annotated[str, AfterValidator(_known_date_format)] | None = None
    """How times are written: a pattern such as "%d/%m/%Y", or "epoch" or "excel" for numbers."""
    header: list[str] = Field(default=[])
    """The names of the columns, in order, if the events file has no header."""
    sheets: list[str] = Field(default=[])
    """The sheets of a workbook that hold the events."""


class Source(Dialect):
    """A source says where the log is, and how to read it."""

    events: str | None = None
    """A file, a folder, a glob, a URL or the name of a public data set."""
    items: Location | None = None
    """The catalogue, if it is not in the events' folder."""
    users: Location | None = None
    """The users' attributes, if they are not in the events' folder."""
    links: Location | None = None
    """Who follows whom, if that is not in the events' folder."""
    availability: Location | None = None
    """Rows that say when an item can be shown, and to which users."""
    vectors: Location | None = None
    """Your own vector for each item, which `content` and `lookalike` use in place of its text."""
    reshape: str | None = None
    """A DuckDB query that makes the events from the files, each a table under its file's name."""
    as_is: list[str] = Field(default=[])
    """Columns that are right as they are, though they seem to need `reshape`."""
    query: str | None = None
    """A SQL query that gives the events, instead of a file."""
    items_query: str | None = None
    """A SQL query that gives the catalogue."""
    users_query: str | None = None
    """A SQL query that gives the users' attributes."""
    database_env: str = Field("RECSYS_DATABASE_URL", pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")
    """The name of the environment variable that holds the database's URL."""
    columns: Columns = Field(default_factory=Columns)
    """The headers of columns that are not recognised."""
    items_columns: ItemColumns = Field(default_factory=ItemColumns)
    """Headers that are not recognised, in the catalogue alone."""
    users_columns: UserColumns = Field(default_factory=UserColumns)
    """Headers that are not recognised, in the users' attributes alone."""
    links_columns: LinkColumns = Field(default_factory=LinkColumns)
    """Headers that are not recognised, in the links alone."""
    availability_columns: AvailabilityColumns = Field(default_factory=AvailabilityColumns)
    """Headers that are not recognised, in the table of availability alone."""
    vectors_columns: VectorColumns = Field(default_factory=VectorColumns)
    """Headers that are not recognised, in the table of vectors alone."""
    extra_columns: ExtraColumns = Field(default_factory=ExtraColumns)
    """Other columns to give your own models."""
    timezone: Annotated[str, AfterValidator(_known_zone)] | None = None
    """The zone of times that name none, and of pivot dates. Empty: UTC, or a scraped site's."""
    event_types: EventTypes = Field(default_factory=EventTypes)
    """What the values of the log's type column mean."""
    value: list[str] | dict[str, Annotated[float, Field(ge=0, le=1e15)]] = Field(default=[])
    """What an event is worth: a column, columns to multiply, `rating`, or a number by type."""
    duplicates: Literal["drop", "add"] | None = None
    """Whether equal rows within one file count once, or add up as a row for each unit sold does."""
    weights: dict[str, Annotated[float, Field(gt=0, le=1e6)]] = Field(default={})
    """What a like of each type weighs for collaborative models. A type not listed weighs 1."""
    where: list[Annotated[str, AfterValidator(_readable_condition)]] = Field(default=[])
    """Conditions that a row must meet to be kept, such as "Quantity > 0"."""
    exclude_items: list[str] = Field(default=[])
    """Ids of items to leave out, such as postage."""
    sample: float = Field(1.0, gt=0, le=1)
    """The share of users to keep, each with all their events, for a log that is too large."""
    guest_ids: list[str] = Field(default=["NULL", "\\N"])
    """User ids that stand for nobody, as an empty cell does."""
    session_gap: TimeLimit = "30m"
    """Where no session is named, a pause of this length starts a user's next one."""
    scale: ScaleName | None = None
    """The scale of the scores. By default the scores decide."""
    zero_score: Literal["score"] | Unscored | None = None
    """What a score of 0 is: the lowest score, or an unscored event of some kind."""
    no_score: Unscored | None = None
    """What a row with an empty score is, in a log with scores. By default it is rejected."""
    max_rejected: float = Field(0.02, ge=0, le=1)
    """The share of unusable rows above which the run stops."""
    stale_after_days: int = Field(2, ge=0, le=100_000)
    """Warn if the last event is older than this. 0, for a log that is not live, never warns."""

    @property
    def zone(self) -> str:
        return self.timezone or "UTC"

    def public(self) -> Self:
        """Return the source as it may be shown or stored, without the secrets of its URLs."""
        places = {name: getattr(self, name) for name in LOCATION_OPTIONS}
        return self.model_copy(update={name: at and redacted(at) for name, at in places.items()})

    @model_validator(mode="before")
    @classmethod
    def _from_location(cls, given: Any) -> Any:
        return {"events": given} if isinstance(given, str) else given

    @field_validator(
        "as_is", "where", "exclude_items", "guest_ids", "sheets", "value", mode="before"
    )
    @classmethod
    def _one_or_many(cls, given: Any) -> Any:
        return [given] if isinstance(given, str | int) else given

    @field_validator("events")
    @classmethod
    def _absolute(cls, text: str | None, info: ValidationInfo) -> str | None:
        if not text or "://" in text:
            return text or None
        path = base_folder(info) / Path(text).expanduser()
        return text if text in DATA_SETS and not path.exists() else str(path)

    @model_validator(mode="after")
    def _one_origin_each(self) -> Self:
        if bool(self.events) == bool(self.query):
            raise ValueError("give either events (a file, folder, URL or data set) or query (SQL)")
        if (self.items and self.items_query) or (self.users and self.users_query):
            raise ValueError("give items and users as a file or as a query, not as both")
        return self


_SIGNING = re.compile(
    r"x-(amz|goog)-.*|.*(token|key|key-?pair-?id|access(key)?id|secret|password|sig|signature)"
    r"|auth|policy|exp|expires|hmac|nonce"
    r"|s[eiprstv]|s(ip|pr|rt|dd)|sk([estv]|oid|tid)",  # Azure's shared access signatures
    re.IGNORECASE,
)


def origin(source: Source) -> str:
    """Return a digest that tells which log a source is, from one night to the next.

    The digest follows a URL's query and a query's database, but not their credentials. Not all
    credentials can be recognised, so it is recorded only with the workspace's key.
    """
    place = source.events or os.environ.get(source.database_env, "")
    if "://" not in place:
        return digest(place, source.query)
    address, _, query = place.partition("?")
    asked = [pair for pair in parse_qsl(query, True) if not _SIGNING.fullmatch(pair[0])]
    return digest(re.sub("(?<=://)[^/]*@", "", address), sorted(asked), source.query)
