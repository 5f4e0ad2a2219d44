"""This module lists the roles of a log's columns, and asks about columns that are left over."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from recsys.errors import InputError
from recsys.ingest.columns import clues
from recsys.ingest.columns.names import (
    CATEGORY,
    ITEM,
    ORDERS,
    QUANTITY,
    RATING,
    TIME,
    TITLE,
    USER,
    has_other_subject,
    ids,
    matching_names,
    names,
    normalize,
)
from recsys.ingest.columns.shapes import check_shape
from recsys.ingest.columns.spec import UNUSED, ColumnSample, ColumnSpec, Positions, Role, named_by
from recsys.ingest.columns.suggestions import ask
from recsys.ingest.columns.table import ColumnKey, OptionColumn
from recsys.ingest.columns.times import BAD_TIME
from recsys.ingest.source import BY_SCORE, Condition, Source
from recsys.log import HOUR

ITEM_ROLES = ("category", "title")
"""The catalogue may hold these roles in place of the log."""
SCORE = Role(RATING, lambda column: len(column.numbers) > 0, names("note label grade"))
_LAST_WORDS = names("*productid *sku")
_ITEM = Role(
    (*ITEM, *names("itemids productids skus lineitemsku"), *_LAST_WORDS),
    ambiguous=names("items products"),
)
_VISITS = f"session visit {ORDERS}"
SESSIONS = ids(_VISITS) + names("session *sessionid")
_SESSION = Role(SESSIONS, clues.holds_sessions, names(f"{_VISITS} *session")[1:])
_POSITION = names("position pos rank slot itemposition displayposition listposition slateposition")
_CURRENCY = names(
    "currency currencycode devise wahrung moneda moeda valuta *currency *currencycode"
)
_QUESTIONS = {
    "user_id": (clues.may_be_the_user, "name the users", "to take each session for a user"),
    "timestamp": (clues.may_be_the_time, "hold the events' times", "to read the log without times"),
    "kind": (clues.may_be_types, "hold types of events", "if it does not"),
    "rating": (clues.may_be_the_outcome, "say which rows are likes", "if it does not"),
}
"""Each role has a test for a column without a role, and the two phrases of its question."""
_MOST_CANDIDATES = 500
_FILTER = "source.where"
_CLOCK = r"(?i)^\d\d?[:h]\d\d[\d:., ]*([ap]\.?m\.?)?( ?(Z|UTC|[+-][\d:]+))?$"


def log_columns(source: Source) -> ColumnSpec:
    """Specify the columns to take from a source's events."""
    listed = {
        normalize(word) for words in source.event_types.model_dump().values() for word in words
    }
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
        "step": Role(()),
        "position": Role((), lambda column: len(column.numbers) > 0, _POSITION),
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
    if value_columns(source):
        optional["currency"] = Role(_CURRENCY)
    given = source.columns.model_dump(exclude_none=True)
    return LogColumns(
        required={"item_id": _ITEM},
        optional=optional,
        named={role: name for role, name in given.items() if role not in ITEM_ROLES},
        hints=given,
        option_columns=[*filter_columns(source), *value_columns(source), *extra_columns(source)],
        flattens=True,
        source=source,
    )


def any_columns() -> ColumnSpec:
    """Specify a table to take whole. The usual names of a log's columns only find its header."""
    return replace(log_columns(Source(events="any")), whole=True)


def filter_columns(source: Source) -> list[OptionColumn]:
    """Give the column of each condition of `source.where`."""
    return named_by(_FILTER, (Condition.parse(text).column for text in source.where))


def value_columns(source: Source) -> list[OptionColumn]:
    """Give the columns whose product is an event's value, if `source.value` lists any."""
    listed = isinstance(source.value, list) and source.value != BY_SCORE
    return named_by("source.value", source.value if listed else [])


def extra_columns(source: Source) -> list[OptionColumn]:
    """Give the columns of the events that are kept only for the user's own models."""
    return named_by("source.extra_columns", source.extra_columns.events)


@dataclass(frozen=True, kw_only=True)
class LogColumns(ColumnSpec):
    """The specification of a log adds the rules that depend on several columns together."""

    source: Source

    def lacking(self, found: Positions) -> list[ColumnKey]:
        """Ask for a user too, unless there are sessions to stand for users."""
        nobody = not found.keys() & {"user_id", "session_id"}
        return ["user_id", *super().lacking(found)] if nobody else super().lacking(found)

    def choose(self, columns: Sequence[ColumnSample], file: str) -> Positions:
        """Choose by name, refine the title, session, time and score, and ask about what is left."""
        found = super().choose(columns, file)
        for role, is_doubtful in (("session_id", _has_gaps), ("item_id", _numbers_lines)):
            if role in found and role not in self.named and is_doubtful(found, columns):
                found[role] = self._next_best(role, found, columns)
        if "item_id" not in self.named:
            _refuse_a_rival_item(found, columns, file)
        if "title" in found and "title" not in self.hints and not _is_item_title(found, columns):
            del found["title"]
        if "session_id" not in {*found, *self.named} and _user_is_session(found, columns):
            found["session_id"] = found["user_id"]
        if "timestamp" in found:
            found |= _finer_time(found, columns, replaceable="timestamp" not in self.named)
        check_shape(found, columns, file, self.source)
        if not {"rating", "kind"} & {*found} and "rating" not in self.named:
            candidates = _candidates("rating", found, columns)
            if len(candidates) == 1 and clues.is_a_success(columns[candidates[0]]):
                found["rating"] = candidates[0]
        if "step" not in self.named and self.named.get("position", UNUSED) == UNUSED:
            _ask_about_steps(found, columns, file)
        for role in _roles_to_ask_about(found, columns):
            if role not in self.named:
                ask_about(role, found, columns, file)
        return dict(sorted(found.items(), key=lambda pair: pair[1]))

    def _next_best(self, role: str, found: Positions, columns: Sequence[ColumnSample]) -> int:
        """Give the column that would have a role if its own were not there, or else its own."""
        header = ["" if at == found[role] else one.header for at, one in enumerate(columns)]
        other = self.find(header, columns).get(role, found[role])
        return other if 2 * len(columns[other].filled) > len(columns[other].cells) else found[role]


def _has_gaps(found: Positions, columns: Sequence[ColumnSample]) -> bool:
    """Tell whether the sessions are orders' ids that many rows lack, as views do."""
    session = columns[found["session_id"]]
    lacking = sum(cell in ("", "(not set)") for cell in session.cells)
    return clues.is_an_order(session.header) and 10 * lacking > len(session.cells)


def _numbers_lines(found: Positions, columns: Sequence[ColumnSample]) -> bool:
    """Tell whether the item's column, such as `Item No`, counts each order's lines from 0 or 1."""
    item = columns[found["item_id"]]
    from_start = "session_id" in found and (item.numbers[:1] <= 1).any()
    return bool(from_start) and clues.counts_rows(item, columns[found["session_id"]])


def _refuse_a_rival_item(found: Positions, columns: Sequence[ColumnSample], file: str) -> None:
    """Stop if the item is known only by its last words, as `Parent SKU` is, and so is another."""
    item = columns[found["item_id"]].header
    if not {*matching_names(item)} & ({*_ITEM.names, *_ITEM.ambiguous} - {*_LAST_WORDS}):
        for at in _unused(found, columns):
            if {*matching_names(columns[at].header)} & {*_LAST_WORDS}:
                raise InputError(
                    f'{file}: either "{item}" or "{columns[at].header}" could be the item. Name '
                    "the right one in source.columns.item_id."
                )


def ask_about(role: str, found: Positions, columns: Sequence[ColumnSample], file: str) -> None:
    """Stop if a column that has no role may well have this one."""
    if candidates := _candidates(role, found, columns):
        _, what, otherwise = _QUESTIONS[role]
        listed = " or ".join(f'"{columns[at].header[:40]}"' for at in candidates[:6])
        rival = f', in place of "{columns[found[role]].header}"' if role in found else ""
        choose = ", or choose rows with source.where" * (role in ("kind", "rating"))
        raise InputError(
            f"{file}: the column {listed} may {what}{rival}. Name the right one in "
            f"source.columns.{role}{choose}. Set source.columns.{role} to none {otherwise}."
        )


def _ask_about_steps(found: Positions, columns: Sequence[ColumnSample], file: str) -> None:
    """Stop if an unused column, or one that is taken for a slate's positions, may order events."""
    if "timestamp" not in found or "clock" in found:
        return
    assigned = clues.AssignedColumns({key: columns[at] for key, at in found.items()}, 0)
    for at in _unused({key: at for key, at in found.items() if key != "position"}, columns):
        if clues.may_be_the_step(columns[at], assigned):
            header = columns[at].header.strip()
            finding = f'{file}: the column "{header}" may order events that have the same time.'
            otherwise = "Set source.columns.step to none if they are simultaneous."
            raise ask(finding, "columns.step", header, otherwise)


def _roles_to_ask_about(found: Positions, columns: Sequence[ColumnSample]) -> list[str]:
    """List the roles still in doubt. Scores say what a like is, whatever other columns hold."""
    roles = [] if "user_id" in found else ["user_id"]
    if not (_unused(found, columns) and _has_times(found, columns)):
        roles.append("timestamp")
    return roles if "rating" in found else [*roles, "kind", "rating"]


def _has_times(found: Positions, columns: Sequence[ColumnSample]) -> bool:
    """Tell whether the column of times holds some, or the times of collection stand in for it."""
    if "timestamp" not in found:
        return False
    return bool(columns[found["timestamp"]].times) or "collected_at" in found


def _unused(found: Positions, columns: Sequence[ColumnSample]) -> list[int]:
    """List the columns without a role. A filter explains its column, and other options do not."""
    taken = {at for key, at in found.items() if isinstance(key, str) or key.option == _FILTER}
    unused = [at for at, column in enumerate(columns) if at not in taken and column.words]
    return unused[:_MOST_CANDIDATES]


def _candidates(role: str, found: Positions, columns: Sequence[ColumnSample]) -> list[int]:
    """List the unused columns that may have a role.

    A column that `source.value` or `source.extra_columns` names counts only for the types, or if it
    is plainly a flag of success.
    """
    unused = [
        at
        for at in _unused(found, columns)
        if at not in found.values() or role == "kind" or clues.is_a_success(columns[at])
    ]
    assigned = clues.AssignedColumns({key: columns[at] for key, at in found.items()}, len(unused))
    may_have_role, _, _ = _QUESTIONS[role]
    return [at for at in unused if may_have_role(columns[at], assigned)]


def _is_item_title(found: Positions, columns: Sequence[ColumnSample]) -> bool:
    """Tell an item's title, which is the same on all its rows, from the title of a review."""
    title = columns[found["title"]]
    may_be_a_reviews = "text" in found and len(title.words) <= 1
    return title.depends_on(columns[found["item_id"]]) and not may_be_a_reviews


def _user_is_session(found: Positions, columns: Sequence[ColumnSample]) -> bool:
    """Tell whether the column that the study names as the user has the name of a session."""
    return normalize(columns[found["user_id"]].header) in (*_SESSION.names, *_SESSION.ambiguous)


def _finer_time(found: Positions, columns: Sequence[ColumnSample], replaceable: bool) -> Positions:
    """If the times are whole days, look for the whole time or the time of day in another column."""
    day = columns[found["timestamp"]]
    others = [at for at in _unused(found, columns) if not has_other_subject(columns[at].header)]
    if not others or not day.is_days:
        return {}
    whole = [at for at in others if replaceable and _is_within(columns[at], day)]
    if whole:
        return {"timestamp": max(whole, key=lambda at: len(columns[at].values))}
    for at in others:
        if clues.names_a_time(columns[at].header) and columns[at].mostly_matches(_CLOCK):
            return {"clock": at}
    return {}


def _is_within(column: ColumnSample, day: ColumnSample) -> bool:
    """Tell whether a column holds instants of the same days, give or take a time zone."""
    if column.is_days:
        return False
    for days in day.times:
        for times in column.times:
            count = min(len(days), len(times))
            after = (times[:count] // HOUR - days[:count] // HOUR)[days[:count] > BAD_TIME]
            if np.mean((after >= -14) & (after < 24 + 14)) >= 0.95:
                return True
    return False
