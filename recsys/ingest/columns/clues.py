"""This module judges from a column's name and values whether it can have a role.

The `holds_` functions confirm a column that has a role's name. The `may_be_` functions look at a
column that got no role. If one of them is true, the run stops and asks, since ignoring a column of
outcomes or refunds would give wrong numbers that look right.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np

from recsys.ingest.columns.cells import NEGATIVE
from recsys.ingest.columns.names import (
    ORDERS,
    PEOPLE,
    USUAL_TYPES,
    has_other_subject,
    names,
    usual_kind,
    words,
)
from recsys.ingest.columns.spec import ColumnSample
from recsys.ingest.columns.table import ColumnKey


@dataclass(frozen=True)
class AssignedColumns:
    """The columns that already have a role are the background against which another is judged."""

    roles: Mapping[ColumnKey, ColumnSample]
    """These columns have been chosen, by role."""
    left_over: int
    """This many columns have no role."""


_CONTEXT_WORDS = set(
    names(
        "price prix preis precio cost amount revenue sales spend total subtotal profit margin "
        "tax taxes taxable marketing "
        "vat fee discount disc discounted coupon promo promotion sale currency payment "
        "shipping quantity qty size "
        "country region state city zip postcode locale language lang lat lon latitude longitude "
        "device platform os browser agent mobile desktop app version channel source medium "
        "campaign referrer utm page screen tab surface placement url query store shop site online "
        "gender sex male female age occupation income segment tier premium member subscriber "
        "logged new first repeat reordered returning verified gift brand seller vendor color "
        "colour genre genres category tags department year month week weekday weekend dow day "
        "hour minute season holiday duration seconds minutes dwell length position pos rank slot "
        "days index unnamed step sequence seq line row variant group arm bucket split fold"
    )
)
"""These words say where, when, by whom or at what price a thing happened, not how it went."""
_IDS = names("id ids idx no nr num number code key uuid ref")
_STATES = names("status state type")
_TIME_WORDS = re.compile(
    r"time(?!nt)|date|epoch|hour|heure|hora|zeit|^(ts|dt|at|on|min(ute)?|sec(ond)?)$"
)
_TYPE_WORDS = re.compile(r"event|evt|(inter|re)?action|behaviou?r|activity")
_STEP_WORDS = re.compile(
    "pos(ition)?|step|seq(uence)?|order|rank|index|idx|hit|nth|timeframe|offset"
)
_SCORE_WORDS = re.compile(r"rat(ing|ed)s?|scores?|stars?|vote[ds]?|thumbs?|feedback|pref(erence)?")
_OUTCOME_WORDS = re.compile(
    r"y|label|target|outcome|reward|response|result|success|rate|ratio|percent(age)?|pct|progress"
    r"|completion|relevan.*|satisf.*|interest.*|enjoy.*|opinion|sentiment|review|grade|marks?"
    r"|swipe|decision|verdict"
)
_SUCCESS_WORDS = re.compile(
    r"click(s|ed)?|like[ds]?|purchased?|bought|buy|conver(ted|sion)|recommended"
)
_REFUND_WORDS = re.compile(
    r"(refund|cancel|remov(?!er)|delet|chargeback|void|retour|rembours|annul|storn|devol).*"
    r"|return(s|ed)?"
)
_FAILURE_WORDS = re.compile(
    rf"{_REFUND_WORDS.pattern}|hated?|hide|negative|bad|(dislik|unlik|unfav|unsav|skip|reject|declin"
    r"|dismiss|abandon|uninstall|impression|downvot|fail).*"
)
REVENUE = re.compile(r"(revenue|salesvalue|sales|amount|total|spend)$")
PRICE = re.compile(r"(price|prix|preis|precio)$")
ADJUSTMENT = re.compile(r"disc|coupon|promo|tax|^vat|fee|ship|freight|refund")
"""`REVENUE`, `PRICE` and `ADJUSTMENT` match normalized headers of amounts of money."""
_PEOPLE = re.compile("|".join([*PEOPLE.split(), "cookie", "deviceid", "email", "login"]))
_MOST_TYPES = 50
_MOST_SCORES = 11


def names_a_time(header: str) -> bool:
    return any(map(_TIME_WORDS.search, words(header)))


def holds_times(column: ColumnSample) -> bool:
    return 2 * len(column.filled) > len(column.cells) and bool(column.times)


def holds_types(column: ColumnSample, listed: Collection[str] = ()) -> bool:
    """Tell whether some value is a usual type of event, a failure, or one that the study lists."""
    said = ["".join(words(value)) for value in column.values[:1000]]
    known = any(word in listed or usual_kind(word) is not None for word in said)
    return known or _mentions_failure(column)


def holds_sessions(column: ColumnSample) -> bool:
    """Rule out an `order` that is a place in a list, a `cart` that is a flag, and the like."""
    counts = column.words[-1] in ("order", "cart") and bool({0, 1} & set(column.numbers))
    nested = column.is_list or column.mostly_matches(r"^[\[{]")
    others = counts or column.is_flag or holds_types(column) or nested
    return bool(column.filled) and not others


def holds_quantities(column: ColumnSample) -> bool:
    """Rule out an empty column, and one such as `qty_refunded`."""
    return bool(column.filled) and not any(map(_REFUND_WORDS.fullmatch, column.words))


def is_a_success(column: ColumnSample) -> bool:
    """Tell whether a column is a flag, such as `was_clicked`, in which 1 can only be a like."""
    rest = [word for word in column.words if word not in ("is", "has", "was", "did", "flag")]
    return column.is_flag and bool(_SUCCESS_WORDS.fullmatch(" ".join(rest)))


def counts_rows(column: ColumnSample, *keys: ColumnSample) -> bool:
    """Tell whether a column numbers the rows that agree in the `keys`, as an order's lines."""
    if not 1 < len(column.numbers) < len(column.filled) or (column.numbers % 1).any():
        return False
    groups = defaultdict(list)
    for cell, *key in zip(column.cells, *(key.cells for key in keys), strict=False):
        if cell.removesuffix(".0").isdecimal():
            groups[*key].append(int(cell.removesuffix(".0")))
    runs = [sorted(run) for run in groups.values() if len(run) > 1]
    counting = [run for run in runs if run == [*range(run[0], run[0] + len(run))]]
    return len(counting) > max(1, 0.9 * len(runs))


def is_an_order(header: str) -> bool:
    """Tell whether a column of sessions is named for purchases, and not for visits."""
    return bool(re.search("|".join(names(ORDERS)), "".join(words(header))))


def may_be_the_step(column: ColumnSample, assigned: AssignedColumns) -> bool:
    """Suspect a column that orders a visit's events where their times are all the same."""
    if column.header.startswith("__index_level_"):  # pandas saves a filtered frame's row numbers.
        return False
    visit = assigned.roles.get("session_id") or assigned.roles["user_id"]
    time, named = assigned.roles["timestamp"], any(map(_STEP_WORDS.fullmatch, column.words))
    is_visit = "session_id" in assigned.roles and not is_an_order(visit.header)
    if not (is_visit or (named and "session_id" not in assigned.roles)) or "line" in column.words:
        return False
    if _are_impressions(assigned) and column is assigned.roles.get("position"):
        return False
    if (moments := len({*zip(visit.cells, time.cells, strict=False)})) > 0.8 * len(time.filled):
        return False
    if named and is_visit:  # Steps that were no events leave gaps.
        distinct = len({*zip(visit.cells, time.cells, column.cells, strict=False)})
        return len(column.numbers) > 1 and distinct > max(moments, 0.95 * len(column.filled))
    return counts_rows(column, visit, time)


def _are_impressions(assigned: AssignedColumns) -> bool:
    """Tell whether a log has outcomes or showings, so that a position is a place in a list."""
    types = assigned.roles["kind"].values if "kind" in assigned.roles else []
    return "rating" in assigned.roles or bool(re.search("(?i)impress|shown", " ".join(types)))


def may_be_the_user(column: ColumnSample, assigned: AssignedColumns) -> bool:
    """Suspect a column that names people, or that keeps its value throughout each session."""
    if {*column.words[-1:]} & {*_CONTEXT_WORDS, "type", "status"} or len(column.values) < 2:
        return False
    if _PEOPLE.search("".join(column.words)):
        return not column.is_flag
    is_id = column.words[-1].endswith(_IDS)
    describes_the_item = column.depends_on(assigned.roles["item_id"]) and not is_id
    other = _is_context(column) or column.is_flag or may_be_the_time(column, assigned)
    return column.depends_on(assigned.roles["session_id"]) and not (other or describes_the_item)


def may_be_the_time(column: ColumnSample, assigned: AssignedColumns) -> bool:
    """Suspect a column of times. A long number may be an id, so it needs the name of a time."""
    if has_other_subject(column.header) or not column.times:
        return False
    return names_a_time(column.header) or not len(column.numbers)


def may_be_types(column: ColumnSample, assigned: AssignedColumns) -> bool:
    """Suspect a column of actions. If the log has types already, suspect only refunds and such."""
    if len(column.values) > _MOST_TYPES or column.is_flag:
        return False
    if _is_context(column) and not (column.words[-1] in _STATES and _mentions_failure(column)):
        return False
    if column.words[-1] in ("name", "title") and not _TYPE_WORDS.search(column.words[0]):
        return False
    if _mentions_failure(column) and not _PEOPLE.search("".join(column.words)):
        return True
    if "kind" in assigned.roles or len(column.values) < 2:
        return False
    actions = [
        value for value in column.values if USUAL_TYPES.keys() & {*words(value), value.lower()}
    ]
    named = any(map(_TYPE_WORDS.fullmatch, column.words)) and column.words[-1] not in _IDS
    repeats = len(column.values) < len(column.filled) and not column.times
    mostly_actions = 2 * len(actions) >= len(column.values)
    return mostly_actions or (named and repeats and not names_a_time(column.header))


def may_be_the_outcome(column: ColumnSample, assigned: AssignedColumns) -> bool:
    """Suspect a column that looks like an outcome, unless it only numbers each order's lines."""
    if not _looks_like_an_outcome(column, assigned):
        return False
    keys = ["session_id"] if "session_id" in assigned.roles else ["user_id", "timestamp"]
    named = any(
        _SCORE_WORDS.fullmatch(one) or _OUTCOME_WORDS.fullmatch(one) for one in column.words
    )
    if named or column.is_flag or not assigned.roles.keys() >= {*keys}:
        return True
    return not counts_rows(column, *(assigned.roles[key] for key in keys))


def _looks_like_an_outcome(column: ColumnSample, assigned: AssignedColumns) -> bool:
    """Tell whether a column's name suggests an outcome, or it looks like a flag or a few stars.

    If it is the only column without a role, any numbers of up to 100 are enough.
    """

    def says(pattern: re.Pattern[str]) -> bool:
        return any(map(pattern.fullmatch, column.words))

    if column.words[-1] in _IDS or (has_other_subject(column.header) and not says(_SUCCESS_WORDS)):
        return False
    few = 1 < len(column.values) <= _MOST_SCORES
    if says(_SCORE_WORDS) and not names_a_time(column.header):
        return few or (len(column.values) > 1 and len(column.numbers) > 0)
    if _marks_some_rows(column) or _holds_refunds(column, assigned):
        return True
    ends_in_success = _SUCCESS_WORDS.fullmatch(column.words[-1].replace("purchase", ""))
    if (_is_context(column) and not ends_in_success) or names_a_time(column.header):
        return False
    if not len(numbers := column.numbers):
        repeats = len(column.values) < len(column.filled)
        return few and repeats and bool(_OUTCOME_WORDS.fullmatch(column.words[-1]))
    if says(_FAILURE_WORDS):
        return bool(numbers.any())
    if says(_SUCCESS_WORDS) or any(usual_kind(word) is not None for word in column.words):
        # A count of plays is a like unless it is 0.
        return numbers[0] <= 0 or (says(_OUTCOME_WORDS) and len(numbers) > 1)
    if len(numbers) < 2 or says(_OUTCOME_WORDS):
        return len(numbers) > 1
    few_steps = np.abs(numbers).max() <= 10 and not (numbers % 0.5).any()
    lone_mark = assigned.left_over == 1 and np.abs(numbers).max() <= 100
    return "kind" not in assigned.roles and bool(few_steps or lone_mark)


def _marks_some_rows(column: ColumnSample) -> bool:
    """Find columns such as `clicked_at` or `refund_amount`, which are empty or 0 in some rows."""
    undone = any(map(_REFUND_WORDS.fullmatch, column.words))
    done = _SUCCESS_WORDS.fullmatch(column.words[0]) and not _is_context(column)
    if not (undone or done) or not column.filled:
        return False
    zeros = undone and 0 in column.numbers and column.numbers.any()
    return bool(zeros) or len(column.filled) < 0.98 * len(column.cells)


def _holds_refunds(column: ColumnSample, assigned: AssignedColumns) -> bool:
    """Find negative amounts among positive ones, where no quantity or type marks the returns."""
    name = "".join(column.words)
    money = (REVENUE.search(name) or PRICE.search(name)) and not ADJUSTMENT.search(name)
    if not money or assigned.roles.keys() & {"quantity", "kind"}:
        return False
    some = any(re.search(NEGATIVE, value) for value in column.values)
    return some and not column.mostly_matches(NEGATIVE)


def _is_context(column: ColumnSample) -> bool:
    """Look for a word of context in the header, also as in `unitprice` or `storeid`."""
    last = column.words[-1]
    ending = last.endswith(("price", "cost", "amount", "week"))
    return ending or not _CONTEXT_WORDS.isdisjoint([*column.words, last.removesuffix("id")])


def _mentions_failure(column: ColumnSample) -> bool:
    """Tell whether a short value speaks of something that was undone or turned down."""
    said = [words(value) for value in column.values[:1000]]
    return any(_FAILURE_WORDS.fullmatch(word) for some in said if len(some) <= 4 for word in some)
