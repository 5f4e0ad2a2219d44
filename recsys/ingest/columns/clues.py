"""What a column's name and values say about its role."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np

from recsys.ingest.columns.cells import NEGATIVE
from recsys.ingest.columns.kinds import USUAL, usual_kind
from recsys.ingest.columns.names import NOT_THE_EVENTS, PEOPLE, names, words
from recsys.ingest.columns.samples import ColumnSample


@dataclass(frozen=True)
class KnownColumns:
    roles: Mapping[str, ColumnSample]
    """The columns that have one."""
    unused: int
    """How many have none."""


_CIRCUMSTANCES = {
    *names(
        "price prix preis precio cost amount revenue sales spend total subtotal profit margin "
        "tax vat fee discount disc discounted coupon promo promotion sale currency payment "
        "shipping quantity qty size "
        "country region state city zip postcode locale language lang lat lon latitude longitude "
        "device platform os browser agent mobile desktop app version channel source medium "
        "campaign referrer utm page screen tab surface placement url query store shop site online "
        "gender sex male female age occupation income segment tier premium member subscriber "
        "logged new first repeat reordered returning verified gift brand seller vendor color "
        "colour genre genres category tags department year month week weekday weekend dow day "
        "hour minute season holiday duration seconds minutes dwell length position pos rank slot "
        "index unnamed step sequence seq line row variant group arm bucket split fold"
    )
}
"""Words for where, when, by whom and at what price something happened, and not for how it went."""
_IDS = names("id ids idx no nr num number code key uuid ref")
_STATES = names("status state type")
_TIME_WORDS = re.compile(
    r"time(?!nt)|date|epoch|hour|heure|hora|zeit|^(ts|dt|at|on|min(ute)?|sec(ond)?)$"
)
_TYPE_WORDS = re.compile(r"event|evt|(inter|re)?action|behaviou?r|activity")
_SCORE_WORDS = re.compile(r"rat(ing|ed)s?|scores?|stars?|vote[ds]?|thumbs?|feedback|pref(erence)?")
_OUTCOME_WORDS = re.compile(
    r"y|label|target|outcome|reward|response|result|success|rate|ratio|percent(age)?|pct|progress"
    r"|completion|relevan.*|satisf.*|interest.*|enjoy.*|opinion|sentiment|review|grade|marks?"
    r"|swipe|decision|verdict"
)
_SUCCESSES = re.compile(
    r"click(s|ed)?|like[ds]?|purchased?|bought|buy|conver(ted|sion)|recommended"
)
_UNDONE = re.compile(
    r"(refund|cancel|remov(?!er)|delet|chargeback|void|retour|rembours|annul|storn|devol).*"
    r"|return(s|ed)?"
)
_FAILURES = re.compile(
    rf"{_UNDONE.pattern}|hated?|hide|negative|bad|(dislik|unlik|unfav|unsav|skip|reject|declin"
    r"|dismiss|abandon|uninstall|impression|downvot|fail).*"
)
TAKINGS = re.compile(r"(revenue|salesvalue|sales|amount|total|spend)$")
PRICE = re.compile(r"(price|prix|preis|precio)$")
ADJUSTMENT = re.compile(r"disc|coupon|promo|tax|^vat|fee|ship|freight|refund")
"""These three are for headers in the form that `plain` gives."""
_PEOPLE = re.compile("|".join([*PEOPLE.split(), "cookie", "deviceid", "email", "login"]))
_MOST_TYPES = 50
_MOST_MARKS = 11


def is_of_something_else(header: str) -> bool:
    return bool(NOT_THE_EVENTS.search("".join(words(header))))


def names_a_time(header: str) -> bool:
    return any(map(_TIME_WORDS.search, words(header)))


def holds_times(column: ColumnSample) -> bool:
    return 2 * len(column.filled) > len(column.cells) and bool(column.times)


def holds_types(column: ColumnSample, listed: Collection[str] = ()) -> bool:
    said = ["".join(words(value)) for value in column.values[:1000]]
    return any(word in listed or usual_kind(word) is not None for word in said) or _fails(column)


def holds_sessions(column: ColumnSample) -> bool:
    """An `order` that counts from 0 or 1 may be a place in a list, and a `cart` a flag."""
    counts = column.words[-1] in ("order", "cart") and bool({0, 1} & set(column.numbers))
    others = counts or column.is_flag or holds_types(column) or column.mostly(r"^[\[{]")
    return bool(column.filled) and not others


def holds_quantities(column: ColumnSample) -> bool:
    """`qty_refunded` is another matter."""
    return bool(column.filled) and not any(map(_UNDONE.fullmatch, column.words))


def is_a_success(column: ColumnSample) -> bool:
    """A flag, such as `was_clicked`, of which 1 can only be a like."""
    rest = [word for word in column.words if word not in ("is", "has", "was", "did", "flag")]
    return column.is_flag and bool(_SUCCESSES.fullmatch(" ".join(rest)))


def may_be_the_user(column: ColumnSample, known: KnownColumns) -> bool:
    if {*column.words[-1:]} & {*_CIRCUMSTANCES, "type", "status"} or len(column.values) < 2:
        return False
    if _PEOPLE.search("".join(column.words)):
        return not column.is_flag
    item_of_its_own = column.follows(known.roles["item_id"]) and not column.words[-1].endswith(_IDS)
    other = _is_circumstance(column) or column.is_flag or may_be_the_time(column, known)
    return column.follows(known.roles["session_id"]) and not (other or item_of_its_own)


def may_be_the_time(column: ColumnSample, known: KnownColumns) -> bool:
    """A long number may as well be an id, so it needs the name of a time."""
    if is_of_something_else(column.header) or not column.times:
        return False
    return names_a_time(column.header) or not len(column.numbers)


def may_be_types(column: ColumnSample, known: KnownColumns) -> bool:
    """Beside a column of types, only one that tells of refunds and the like matters."""
    if len(column.values) > _MOST_TYPES or column.is_flag:
        return False
    if _is_circumstance(column) and not (column.words[-1] in _STATES and _fails(column)):
        return False
    if column.words[-1] in ("name", "title") and not _TYPE_WORDS.search(column.words[0]):
        return False
    if _fails(column) and not _PEOPLE.search("".join(column.words)):
        return True
    if "kind" in known.roles or len(column.values) < 2:
        return False
    actions = [value for value in column.values if USUAL.keys() & {*words(value), value.lower()}]
    named = any(map(_TYPE_WORDS.fullmatch, column.words)) and column.words[-1] not in _IDS
    repeats = len(column.values) < len(column.filled) and not column.times
    mostly_actions = 2 * len(actions) >= len(column.values)
    return mostly_actions or (named and repeats and not names_a_time(column.header))


def may_be_the_outcome(column: ColumnSample, known: KnownColumns) -> bool:
    """Its name says so or, where its name says nothing, it looks like a flag or a few stars.

    Where it is all that the log has to add, a mark of up to 100 is enough.
    """

    def says(pattern: re.Pattern[str]) -> bool:
        return any(map(pattern.fullmatch, column.words))

    if column.words[-1] in _IDS or (is_of_something_else(column.header) and not says(_SUCCESSES)):
        return False
    few = 1 < len(column.values) <= _MOST_MARKS
    if says(_SCORE_WORDS) and not names_a_time(column.header):
        return few or (len(column.values) > 1 and len(column.numbers) > 0)
    if _marks_some_rows(column) or _holds_refunds(column, known):
        return True
    ends_in_success = _SUCCESSES.fullmatch(column.words[-1].replace("purchase", ""))
    if (_is_circumstance(column) and not ends_in_success) or names_a_time(column.header):
        return False
    if not len(numbers := column.numbers):
        repeats = len(column.values) < len(column.filled)
        return few and repeats and bool(_OUTCOME_WORDS.fullmatch(column.words[-1]))
    if says(_FAILURES):
        return bool(numbers.any())
    if says(_SUCCESSES) or any(usual_kind(word) is not None for word in column.words):
        # A count of plays is a like unless it is 0.
        return numbers[0] <= 0 or (says(_OUTCOME_WORDS) and len(numbers) > 1)
    if len(numbers) < 2 or says(_OUTCOME_WORDS):
        return len(numbers) > 1
    few_steps = np.abs(numbers).max() <= 10 and not (numbers % 0.5).any()
    lone_mark = known.unused == 1 and np.abs(numbers).max() <= 100
    return "kind" not in known.roles and bool(few_steps or lone_mark)


def _marks_some_rows(column: ColumnSample) -> bool:
    """As `clicked_at` and `refund_amount` do, which are empty or 0 where that did not happen."""
    undone = any(map(_UNDONE.fullmatch, column.words))
    done = _SUCCESSES.fullmatch(column.words[0]) and not _is_circumstance(column)
    if not (undone or done) or not column.filled:
        return False
    zeros = undone and 0 in column.numbers and column.numbers.any()
    return bool(zeros) or len(column.filled) < 0.98 * len(column.cells)


def _holds_refunds(column: ColumnSample, known: KnownColumns) -> bool:
    """Negative takings among positive ones, where no quantity or type marks the returns."""
    name = "".join(column.words)
    money = (TAKINGS.search(name) or PRICE.search(name)) and not ADJUSTMENT.search(name)
    if not money or known.roles.keys() & {"quantity", "kind"}:
        return False
    some = any(re.search(NEGATIVE, value) for value in column.values)
    return some and not column.mostly(NEGATIVE)


def _is_circumstance(column: ColumnSample) -> bool:
    """Also where the words are run together, as in `unitprice` and `storeid`."""
    last = column.words[-1]
    ending = last.endswith(("price", "cost", "amount", "week"))
    return ending or not _CIRCUMSTANCES.isdisjoint([*column.words, last.removesuffix("id")])


def _fails(column: ColumnSample) -> bool:
    """Whether a short value tells of something that was undone or turned down."""
    said = [words(value) for value in column.values[:1000]]
    return any(_FAILURES.fullmatch(word) for some in said if len(some) <= 4 for word in some)
