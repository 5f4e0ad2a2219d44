"""Every source gives a `Log`, and every later stage reads it.

Ids are text only in the `users` and `items` tables. Everywhere else a user or an item is its row
number in that table, and a time is an int64 of nanoseconds since 1970 in UTC.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import Self

import numpy as np
import pandas as pd

from recsys.compute.grouping import ranges
from recsys.frames import STRING
from recsys.text import printable

HOUR = 3_600 * 10**9
DAY = 24 * HOUR
ALWAYS = np.iinfo(np.int64).min
"""This is the time of a link with no date, and the start of an availability with none."""
NEVER = np.iinfo(np.int64).max
WHOSE = "user:"
"""This begins the name of a column that limits a row of availability to some users."""
EXTRA = "extra:"
"""This begins the name of a column of the items that is kept only for the user's own models."""
GUEST_PREFIX = "guest:"
"""Where a guest's session stands for a user, its id starts with this."""
NEW_PERIOD = "30d"
NO_SESSION = NO_TYPE = -1
_OPTIONAL: tuple[str, ...] = ("session", "type", "value", "weight", "target", "extra", "purchase")
_OPTIONAL += ("position", "impression")
"""These are the columns of the events that a log may lack."""


def local_time(time: int, zone: str) -> pd.Timestamp:
    return pd.Timestamp(time, tz="UTC").tz_convert(zone)


def instants(times: pd.Series) -> pd.Series:
    """Turn nanoseconds into times in UTC, with NaT for `ALWAYS` and `NEVER`."""
    return times.mask(times == NEVER, ALWAYS).astype("datetime64[ns]").dt.tz_localize("UTC")


class Kind(IntEnum):
    """An event is a score, a score with text, a wish for later, or an interaction with no score."""

    REVIEW = 0
    CRITIC = 1
    BOOKMARK = 2
    INTERACTION = 3


@dataclass(frozen=True, eq=False)
class Returns:
    """There is an entry for each return and each purchase that it takes from, by purchase and time.

    If 4 mugs are bought, and 1 and later 3 come back, the two entries keep 0.75 and 0.
    """

    purchase: np.ndarray
    """This is the purchase's row among the events of the whole log, as int32."""
    time: np.ndarray
    """This is the time of the return, as int64."""
    kept: np.ndarray
    """The return leaves this share of what was left of the purchase, as float64."""

    def before(self, time: int) -> "Returns":
        return Returns(*(column[self.time < time] for column in vars(self).values()))


@dataclass(frozen=True, eq=False)
class Events:
    """Events are one array for each column, sorted by time, user id, item id, kind and score.

    An optional column that the log lacks reads as its default, and takes no memory. A log's
    purchases are as they were made, and `net` takes off the returns that are known at some time.
    """

    user: np.ndarray
    """This is each event's row in the table of users, as int32."""
    item: np.ndarray
    """This is each event's row in the table of items, as int32."""
    time: np.ndarray
    """This is each event's time, as int64. An undated event has the time when it was first
    collected. In a log with no times, every event has 0."""
    kind: np.ndarray
    """This is each event's `Kind`, as int8."""
    score: np.ndarray
    """This is each event's score, as float64. Bookmarks and interactions have NaN."""
    like: np.ndarray
    """This is the like index: true for each event that is a like, and false for a bookmark."""
    undated: np.ndarray
    """This is true for each event with no date in a log with times. It is never truth."""
    held_out: np.ndarray
    """This is true for each event that comes from the test file of a `given` split."""
    optional: dict[str, np.ndarray]
    """These are the optional columns that the log has, by name."""
    returns: Returns | None
    """The column `purchase` points to these returns. They are None if there are none to apply."""

    @classmethod
    def of(cls, returns: Returns | None = None, /, **columns: np.ndarray) -> Self:
        """Make events from their columns, of which the optional ones may be left out."""
        optional = {name: columns.pop(name) for name in _OPTIONAL if name in columns}
        return cls(**columns, optional=optional, returns=returns)

    @classmethod
    def join(cls, parts: list[Self]) -> Self:
        """Put several parts of one log one after the other."""
        names = dict.fromkeys(name for part in parts for name in part.columns())
        columns = {name: np.concatenate([getattr(p, name) for p in parts]) for name in names}
        return cls.of(parts[0].returns, **columns)

    def __len__(self) -> int:
        return len(self.user)

    def __getitem__(self, rows: slice | np.ndarray) -> Self:
        return self.of(self.returns, **{name: one[rows] for name, one in self.columns().items()})

    def columns(self) -> dict[str, np.ndarray]:
        """Give the columns that the log has, by name, as `of` takes them."""
        required = {
            name: column for name, column in vars(self).items() if isinstance(column, np.ndarray)
        }
        return required | self.optional

    def assign(self, **columns: np.ndarray) -> Self:
        """Give the same events with these columns added or replaced."""
        return self.of(self.returns, **self.columns() | columns)

    def without(self, name: str) -> Self:
        """Give the same events without this optional column."""
        return replace(self, optional={k: one for k, one in self.optional.items() if k != name})

    def has(self, name: str) -> bool:
        """Tell whether the log has this optional column."""
        return name in self.optional

    @property
    def session(self) -> np.ndarray:
        """This is the rank of each session's id as text among the log's, or `NO_SESSION`."""
        return self._column("session", np.int32(NO_SESSION))

    @property
    def type(self) -> np.ndarray:
        """This is the place of each event's type in `Log.event_types`, or `NO_TYPE`."""
        return self._column("type", np.int16(NO_TYPE))

    @property
    def value(self) -> np.ndarray:
        """This is what each event is worth, 0 or more. It is NaN in a log with no values."""
        return self._column("value", np.float64(np.nan))

    @property
    def weight(self) -> np.ndarray:
        """This is what a like of each event's type weighs for collaborative models."""
        return self._column("weight", np.float32(1))

    @property
    def target(self) -> np.ndarray:
        """This is true where an event's type can be truth, and hides its item from later lists."""
        return self._column("target", np.True_)

    @property
    def extra(self) -> np.ndarray:
        """This is each event's row of `Log.extras`, or -1."""
        return self._column("extra", np.int32(-1))

    @property
    def purchase(self) -> np.ndarray:
        """A purchase that is returned has its number in `returns`, and any other event has -1."""
        return self._column("purchase", np.int32(-1))

    @property
    def position(self) -> np.ndarray:
        """This is where each item stood in its slate, or NaN. No model is ever given it."""
        return self._column("position", np.float32(np.nan))

    @property
    def impression(self) -> np.ndarray:
        """This is true where an event is a showing, which never undoes an earlier like."""
        return self._column("impression", np.False_)

    def _column(self, name: str, default: np.generic) -> np.ndarray:
        return self.optional[name] if self.has(name) else np.broadcast_to(default, len(self))

    def count_before(self, time: int) -> int:
        return int(np.searchsorted(self.time, time))

    def between(self, start: int, end: int) -> Self:
        """Give the events in [start, end), without a copy."""
        return self[self.count_before(start) : self.count_before(end)]

    def net(self, time: int | np.ndarray = NEVER) -> Self:
        """Apply the returns from before a time, or from before each event's own, and drop the rest.

        A purchase keeps the share of its value that is left, and is left out if nothing is.
        """
        if self.returns is None:
            return self
        left, events = self.share_left(time), self.with_returns(None)
        events = events.assign(value=self.value * left) if self.has("value") else events
        return events if left.all() else events[left > 0]

    def standing(self, time: int) -> Self:
        """Leave out the purchases of which nothing is left at that time, and change no other."""
        return self if self.returns is None else self[self.returned_at >= time]

    def known_before(self, time: int) -> Self:
        """Give the events and the returns from before that time, with none of them applied."""
        events = self[: self.count_before(time)]
        return events.with_returns(self.returns.before(time)) if self.returns else events

    def with_returns(self, returns: Returns | None) -> Self:
        """Give the same events with only these of their returns."""
        if returns is None or not len(returns.time):
            return self.of(**{k: one for k, one in self.columns().items() if k != "purchase"})
        purchase = self.purchase.copy()
        rows = np.flatnonzero(purchase >= 0)
        purchase[rows[~np.isin(purchase[rows], returns.purchase)]] = -1
        return replace(self.assign(purchase=purchase), returns=returns)

    def share_left(self, time: int | np.ndarray) -> np.ndarray:
        """Give the share of each event that the returns from before that time leave."""
        left, (row, returns) = np.ones(len(self)), self._own_returns()
        known = returns.time < np.broadcast_to(time, len(self))[row]
        np.multiply.at(left, row[known], returns.kept[known])
        return left

    @property
    def returned_at(self) -> np.ndarray:
        """Each event has the time of the return that left nothing of it, or `NEVER`."""
        if self.returns is None:
            return np.broadcast_to(NEVER, len(self))
        times, (row, returns) = np.full(len(self), NEVER), self._own_returns()
        times[row[returns.kept == 0]] = returns.time[returns.kept == 0]
        return times

    def _own_returns(self) -> tuple[np.ndarray, Returns]:
        """Give the returns of these events, and the row of each one's purchase here."""
        assert self.returns is not None
        rows, table = np.flatnonzero(self.purchase >= 0), self.returns
        bounds = (
            np.searchsorted(table.purchase, self.purchase[rows], s) for s in ("left", "right")
        )
        owner, at = ranges(*bounds)
        return rows[owner], Returns(*(column[at] for column in vars(table).values()))

    @property
    def consumed(self) -> np.ndarray:
        """An event is consumed unless it is a bookmark."""
        return self.kind != Kind.BOOKMARK.value

    @property
    def targeted(self) -> Self:
        """These events are of the types that can be truth, and that hide an item."""
        return self[self.target] if self.has("target") else self

    def made_up_likes(self, user: np.ndarray, item: np.ndarray, time: int) -> Self:
        """Make likes that nobody gave, all at one time, with the highest score of these events."""
        best, count = np.fmax.reduce(self.score), len(user)
        return self.of(
            user=user.astype(np.int32),
            item=item.astype(np.int32),
            time=np.full(count, time, np.int64),
            kind=np.full(count, Kind.INTERACTION if np.isnan(best) else Kind.REVIEW, np.int8),
            score=np.full(count, best),
            like=np.ones(count, np.bool_),
            undated=np.zeros(count, np.bool_),
            held_out=np.zeros(count, np.bool_),
        )

    def plain_likes(self) -> Self:
        """Give the same events as likes, with only their users, items and times."""
        count = len(self)
        kind, score = np.full(count, Kind.INTERACTION, np.int8), np.full(count, np.nan)
        return replace(self, kind=kind, score=score, like=np.ones(count, np.bool_), optional={})


def no_availability() -> pd.DataFrame:
    return pd.DataFrame(columns=["item", "start", "end"], dtype=np.int64).astype({"item": np.int32})


def no_releases() -> pd.DataFrame:
    return pd.DataFrame(columns=["item", "time"], dtype=np.int64).astype({"item": np.int32})


@dataclass(frozen=True)
class PoolRule:
    """The items of a pool meet each of these conditions that is set."""

    new: str | None
    """They are new within this period before the pivot."""
    categories: tuple[str, ...]
    item_ids: tuple[str, ...] | None


@dataclass(frozen=True, eq=False)
class Log:
    """A log holds the events, the tables of users, items and links, and how they were read."""

    events: Events
    users: pd.DataFrame
    """The table has `user_id` and any attributes of everyone who is named anywhere, sorted by id as
    text."""
    items: pd.DataFrame
    """The table has every item that is named anywhere, sorted by id as text, with these columns:

    - `item_id`, `title`, `text`, and `genres` joined by `|`: text, "" where unknown
    - `category`: text, never empty
    - `release`: a date with no zone, or NaT
    - any that begin with `EXTRA`: text
    """
    links: pd.DataFrame
    """The table says who follows whom: `user` and `scout` (int32), and `time` (first seen, or
    `ALWAYS`)."""
    timezone: str = "UTC"
    timed: bool = True
    """This is false if the source has no times at all."""
    notes: Sequence[str] = ()
    """The library said this while it read the log: the row balance, the choices and any
    warnings."""
    availability: pd.DataFrame = field(default_factory=no_availability)
    """`item` (int32) can be had from `start` (or `ALWAYS`) up to `end` (or `NEVER`). An item may
    have several rows, of which any suffices; one with no row has no limit. A column that
    begins with `WHOSE` names an attribute that a user must have, or is ""."""
    releases: pd.DataFrame = field(default_factory=no_releases)
    """`item` (int32) is surely out from `time` on: for a bare year, from the end of it."""
    catalogued: pd.DataFrame = field(default_factory=pd.DataFrame)
    """The events help to fill some columns of `items`. Here they are as the catalogue alone has
    them."""
    lists_released: bool = False
    """The catalogue also holds the released items that nobody has had."""
    extras: pd.DataFrame = field(default_factory=pd.DataFrame)
    """The study asks for other columns of the events. This table has their distinct rows, as
    text."""
    session_gap: int = HOUR // 2
    """Where no session is named, a pause of this length starts a user's next one."""
    anonymous: bool = False
    """The source has sessions and no users, so each session is a user."""
    sample: float = 1.0
    """The log holds this share of the source's users."""
    event_types: Sequence[str] = ()
    """The types of event have these names, in lower case and sorted."""
    graded: bool = False
    """An item is worth its latest score, and not the sum of its likes' values."""
    vectors: np.ndarray | None = None
    """Items × numbers, as float32, from `source.vectors`. An item with no vector has zeros."""
    new_period: str = NEW_PERIOD
    """For `recall_new`, an item is new if it had no event until this long before the pivot."""
    pool: PoolRule | None = None
    """Lists and truth hold only the items that meet this rule."""
    launches: np.ndarray | None = None
    """A log whose dates have been cut or moved keeps each item's `launch_times` here."""

    def __repr__(self) -> str:
        counts = (
            f"{len(self.events):,} events, {len(self.users):,} users, {len(self.items):,} items"
        )
        if self.timed and len(self.events):
            first, last = (local_time(self.events.time[at], self.timezone) for at in (0, -1))
            counts += f", {first:%Y-%m-%d} to {last:%Y-%m-%d}"
        return "\n  ".join([f"Log of {counts}", *map(printable, self.notes)])

    @property
    def guests(self) -> np.ndarray:
        """This marks the users who are only a guest's session. The shape is (users,)."""
        return self.users.user_id.str.startswith(GUEST_PREFIX).to_numpy(bool)

    def frame(self, events: Events) -> pd.DataFrame:
        """Give some of the log's events as a frame, with their own ids."""
        frame = readable(events, self.users, self.items, self.timed, self.event_types)
        return with_extras(frame, self.extras_of(events))

    def extras_of(self, events: Events) -> pd.DataFrame:
        rows = events.extra if len(self.extras) else events.extra[:0]
        return self.extras.reindex(rows).reset_index(drop=True)


def with_extras(frame: pd.DataFrame, extras: pd.DataFrame | None = None) -> pd.DataFrame:
    """Add the columns that the study asks for, under their own headers unless those are taken."""
    if extras is not None and len(extras.columns):
        frame = frame.join(extras.add_prefix(EXTRA))
    bare = {name: name.removeprefix(EXTRA) for name in frame if name.startswith(EXTRA)}
    return frame.rename(columns={name: one for name, one in bare.items() if one not in frame})


def readable(
    events: Events, users: pd.DataFrame, items: pd.DataFrame, timed: bool, types: Sequence[str] = ()
) -> pd.DataFrame:
    """Give events with their own ids, times in UTC, and the names of their kinds and types."""
    frame = pd.DataFrame(
        {
            "user_id": users.user_id.array.take(events.user),
            "item_id": items.item_id.array.take(events.item),
            "timestamp": pd.to_datetime(events.time, unit="ns", utc=True),
            "kind": pd.Categorical.from_codes(events.kind, [kind.name.lower() for kind in Kind]),
            "rating": events.score,
            "like": events.like,
        }
    )
    if events.has("type") and not {*types} <= {*frame.kind.cat.categories}:
        # As categories, they would tell a model of types that first occur after its pivot.
        frame["type"] = pd.array([*types], STRING).take(events.type, allow_fill=True)
    if events.has("value"):
        frame["value"] = events.value
    return frame if timed else frame.drop(columns="timestamp")
