"""The roles of a log's columns, and the questions about columns that are left over."""

from collections.abc import Mapping, Sequence

import numpy as np

from recsys.errors import InputError
from recsys.ingest.columns import clues
from recsys.ingest.columns.names import (
    CATEGORY,
    ITEM,
    QUANTITY,
    RATING,
    TIME,
    TITLE,
    USER,
    ids,
    names,
    plain,
)
from recsys.ingest.columns.samples import CLOCK, ColumnSample
from recsys.ingest.columns.spec import ColumnSpec, Role, extra_columns
from recsys.ingest.columns.times import BAD_TIME
from recsys.ingest.columns.values import value_columns
from recsys.ingest.conditions import Condition
from recsys.ingest.source import Source
from recsys.log import HOUR

SHARED = ("category", "title")
"""The roles that the catalogue may hold in place of the log."""
SCORE = Role(RATING, lambda column: len(column.numbers) > 0, names("note label grade"))
_VISITS = "session visit basket invoice transaction order cart"
_SESSION = Role(
    ids(_VISITS) + names("session *sessionid"),
    clues.holds_sessions,
    names(f"{_VISITS} *session")[1:],
)
_QUESTIONS = {
    "user_id": (clues.may_be_the_user, "name the users", "to take each session for a user"),
    "timestamp": (clues.may_be_the_time, "hold the events' times", "to read the log without times"),
    "kind": (clues.may_be_types, "hold types of events", "if it does not"),
    "rating": (clues.may_be_the_outcome, "say which rows are likes", "if it does not"),
}
_MOST_DOUBTS = 500


def log_columns(source: Source) -> ColumnSpec:
    listed = {plain(word) for words in source.event_types.model_dump().values() for word in words}
    optional = {
        "user_id": Role(USER),
        "collected_at": Role(("collectedat",)),
        "timestamp": Role(TIME, clues.holds_times),
        "rating": SCORE,
        "kind": Role(
            names("kind eventtype interactiontype actiontype behaviortype eventname"),
            lambda column: clues.holds_types(column, listed),
            names("event action type interaction behavior behaviour activity"),
        ),
        "session_id": _SESSION,
        "text": Role(
            names("reviewtext text reviewbody"),
            lambda column: bool(column.filled) and not len(column.numbers),
            names("review critic comment"),
        ),
        "category": Role(CATEGORY),
        "title": Role((*TITLE, "productdescription", "itemdescription", "description")),
        "quantity": Role(
            QUANTITY,
            clues.holds_quantities,
            ("*quantity", "*qty", *(f"{name}*" for name in QUANTITY)),
        ),
    }
    given = source.columns.model_dump(exclude_none=True)
    others = {text: Condition.parse(text).column for text in source.where}
    others |= value_columns(source) | extra_columns(source.extra_columns.events)
    return LogColumns(
        required={"item_id": Role(ITEM)} | dict.fromkeys(others, Role()),
        optional=optional,
        named={role: name for role, name in given.items() if role not in SHARED} | others,
        hints=given,
    )


class LogColumns(ColumnSpec):
    """Adds what no column shows by itself."""

    def lacking(self, found: Mapping[str, int]) -> list[str]:
        nobody = not found.keys() & {"user_id", "session_id"}
        return ["user_id"] * nobody + super().lacking(found)

    def choose(self, columns: Sequence[ColumnSample], file: str) -> dict[str, int]:
        found = super().choose(columns, file)
        if "title" in found and "title" not in self.hints and not _is_the_items(found, columns):
            del found["title"]
        if "session_id" not in {*found, *self.named} and _is_a_session(columns[found["user_id"]]):
            found["session_id"] = found["user_id"]
        if "timestamp" in found:
            found |= _finer_time(found, columns, replaceable="timestamp" not in self.named)
        if not {"rating", "kind"} & {*found} and "rating" not in self.named:
            doubtful = _suspects("rating", found, columns)
            if len(doubtful) == 1 and clues.is_a_success(columns[doubtful[0]]):
                found["rating"] = doubtful[0]
        for role in _open_roles(found, columns):
            if role not in self.named:
                ask_about(role, found, columns, file)
        return dict(sorted(found.items(), key=lambda pair: pair[1]))


def ask_about(
    role: str, found: Mapping[str, int], columns: Sequence[ColumnSample], file: str
) -> None:
    """Stop if a column that has no role may well have this one."""
    if doubtful := _suspects(role, found, columns):
        _, what, otherwise = _QUESTIONS[role]
        listed = " or ".join(f'"{columns[at].header[:40]}"' for at in doubtful[:6])
        rival = f', in place of "{columns[found[role]].header}"' if role in found else ""
        choose = ", or choose rows with source.where" * (role in ("kind", "rating"))
        raise InputError(
            f"{file}: the column {listed} may {what}{rival}. Name the right one in "
            f"source.columns.{role}{choose}. Set source.columns.{role} to none {otherwise}."
        )


def _open_roles(found: Mapping[str, int], columns: Sequence[ColumnSample]) -> list[str]:
    """Where there are scores, they say what a like is, whatever the other columns hold."""
    roles = [] if "user_id" in found else ["user_id"]
    if not (_unused(found, columns) and _has_times(found, columns)):
        roles.append("timestamp")
    return roles if "rating" in found else [*roles, "kind", "rating"]


def _has_times(found: Mapping[str, int], columns: Sequence[ColumnSample]) -> bool:
    if "timestamp" not in found:
        return False
    return bool(columns[found["timestamp"]].times) or "collected_at" in found


def _unused(found: Mapping[str, int], columns: Sequence[ColumnSample]) -> list[int]:
    """A column that `source.value` or `source.extra_columns` names is still free for a role."""
    taken = {at for role, at in found.items() if not role.startswith("source.")}
    return [at for at, one in enumerate(columns) if at not in taken and one.words][:_MOST_DOUBTS]


def _suspects(role: str, found: Mapping[str, int], columns: Sequence[ColumnSample]) -> list[int]:
    """The study has said what its value and its extra columns are, short of a plain clue."""
    unused = [
        at
        for at in _unused(found, columns)
        if at not in found.values() or role == "kind" or clues.is_a_success(columns[at])
    ]
    known = clues.KnownColumns({name: columns[at] for name, at in found.items()}, len(unused))
    return [at for at in unused if _QUESTIONS[role][0](columns[at], known)]


def _is_the_items(found: Mapping[str, int], columns: Sequence[ColumnSample]) -> bool:
    """A review has a title too."""
    title = columns[found["title"]]
    may_be_a_reviews = "text" in found and len(title.words) <= 1
    return title.follows(columns[found["item_id"]]) and not may_be_a_reviews


def _is_a_session(column: ColumnSample) -> bool:
    return plain(column.header) in (*_SESSION.names, *_SESSION.vague)


def _finer_time(
    found: Mapping[str, int], columns: Sequence[ColumnSample], replaceable: bool
) -> dict[str, int]:
    """A log may keep the day in one column, and the time of day or the whole time in another."""
    day = columns[found["timestamp"]]
    others = [
        at for at in _unused(found, columns) if not clues.is_of_something_else(columns[at].header)
    ]
    if not others or not day.is_days:
        return {}
    whole = [at for at in others if replaceable and _is_within(columns[at], day)]
    if whole:
        return {"timestamp": max(whole, key=lambda at: len(columns[at].values))}
    clocks = [
        at for at in others if clues.names_a_time(columns[at].header) and columns[at].mostly(CLOCK)
    ]
    return {"clock": clocks[0]} if clocks else {}


def _is_within(column: ColumnSample, day: ColumnSample) -> bool:
    """Whether it holds instants of the same days, give or take a time zone."""
    if column.is_days:
        return False
    for days in day.times:
        for times in column.times:
            count = min(len(days), len(times))
            after = (times[:count] // HOUR - days[:count] // HOUR)[days[:count] > BAD_TIME]
            if np.mean((after >= -14) & (after < 24 + 14)) >= 0.95:
                return True
    return False
